"""The figures of pretraining, of long texts, and of the design studies."""

from typing import Any

from report.markdown import number, points, table
from report.reading import Reader

FROM_NOTHING = {
    "english": ("English, 20 minutes", "SST-2, two epochs"),
    "chinese": ("Chinese, 8 minutes", "ChnSentiCorp, one epoch"),
}
ORDER_HEADS = {
    "albert": "albert-base-v2, with an SOP head trained for 60 steps",
    "bert": "bert-base-uncased, with its own NSP head",
}
WAYS = {
    "full": "Full attention, up to 1,024 tokens",
    "sparse": "Sparse",
    "block": "Block",
    "distilled block": "Block, distilled from the full model for an epoch instead",
    "windows": "Windows of 512",
    "cut to 128": "Cut to 128",
}


def pretraining_speed(read: Reader) -> str:
    rows = [
        [preset, *map(number, own.values()), number(own["alberti"] / own["transformers"])]
        for preset, own in read("research", "time:pretraining").items()
    ]
    peaks = [
        f"{number(own['megabytes'])} MB on {number(own['corpus_megabytes'])} MB of text"
        for own in read("research", "score:pretraining-memory")
    ]
    return (
        f"{table(['Preset', 'Tokens a second', 'transformers', 'Ratio'], rows)}\n\nA run of one "
        f"step, training its tokenizer included, peaks at {', and '.join(peaks)}."
    )


def from_nothing(read: Reader) -> str:
    def losses(own: dict[str, Any]) -> list[str]:
        return [f"{own['steps']:,}", *(number(own[k]["mlm_loss"], 2) for k in ("model", "unigram"))]

    rows = [
        [title, *losses(own), task, *map(points, own["tuned"].values())]
        for name, (title, task) in FROM_NOTHING.items()
        if (own := read("research", f"score:{name}"))
    ]
    rows += [
        [f"English, `--init {init}`", *losses(own), "", "", ""]
        for init, own in read("research", "score:priming").items()
    ]
    header = ["", "Steps", "MLM loss", "Unigram's", "Tuned on", "Accuracy", "From a random start"]
    return table(header, rows)


def adapting(read: Reader) -> str:
    own = read("research", "score:adapting")
    rows = [
        [key.title(), number(own[loss]["mlm_loss"], 2), ", ".join(map(points, own["tuned"][key]))]
        for key, loss in {"base": "base", "adapted": "model"}.items()
    ]
    return table(["", "MLM loss", "Accuracy, with each seed"], rows)


def sentence_order(read: Reader) -> str:
    found = read("research", "score:order")
    rows = [[ORDER_HEADS[name], *map(points, own.values())] for name, own in found.items()]
    return table(["", "Sentence order (SOP)", "Next sentence (NSP)"], rows)


def attention(read: Reader) -> str:
    found = read("research", "time:attention")
    rows = [
        [
            name.capitalize(),
            *map(number, (*own["milliseconds"].values(), *own["megabytes"].values())),
        ]
        for name, own in found.items()
    ]
    first = next(iter(found.values()))
    lengths = [f"ms at {int(length):,}" for length in first["milliseconds"]]
    return table(["Tokens", *lengths, *(f"MB at {int(n):,}" for n in first["megabytes"])], rows)


def long_articles(read: Reader) -> str:
    found = read("research", "score:bbc")
    rows = [[title, *map(points, found[way].values())] for way, title in WAYS.items()]
    return table(["", "Accuracy", "Agreement with full attention"], rows)


def embedding_study(read: Reader) -> str:
    rows = [
        [
            *(own["variant"], f"{own['parameters'] / 1e6:.1f}M", number(own["mlm_loss"], 2)),
            f"{own['paper']}, at {own['paper_size']}",
        ]
        for own in read("research", "score:embedding")
    ]
    return table(["E", "Parameters", "MLM loss", "The paper"], rows)


def sizes_study(read: Reader) -> str:
    found = {own["variant"]: own for own in read("research", "time:sizes")}
    rates = ("inference_tokens_per_second", "training_tokens_per_second")
    rows = [
        [
            *(name, f"{own['parameters'] / 1e6:.1f}M", number(own["flops_per_token"] / 1e6, 0)),
            *(number(own[rate], 0) for rate in rates),
            *(number(own[rates[1]] / found["bert-large"][rates[1]]), number(own["paper"])),
        ]
        for name, own in found.items()
    ]
    header = ["Preset", "Parameters", "MFLOPs a token", "Inference, tokens/s", "Training, tokens/s"]
    return table([*header, "Times BERT-large", "The paper"], rows)


BLOCKS = (pretraining_speed, from_nothing, adapting, sentence_order, attention, long_articles)
BLOCKS += (embedding_study, sizes_study)
