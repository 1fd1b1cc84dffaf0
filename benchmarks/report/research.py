"""The figures of pretraining, of long texts, and of the design studies."""

from typing import Any

from report.markdown import bullets, number, points, table
from report.reading import Reader

FROM_NOTHING = {
    "english": ("English, 20 minutes", "SST-2, two epochs"),
    "chinese": ("Chinese, 8 minutes", "ChnSentiCorp, one epoch"),
}
PATTERNS, PRECISIONS = ("full", "block", "sparse"), ("fp32", "int8")
WAYS = {
    "full": "Full",
    "sparse": "Sparse",
    "block": "Block",
    "distilled block": "Block, distilled",
    "windows": "Windows of 512",
    "cut to 128": "Cut to 128",
}


def pretraining_cost(read: Reader) -> str:
    rates = [
        f"{number(own['alberti'])} against {number(own['transformers'])} on {preset}"
        for preset, own in read("research", "time:pretraining").items()
    ]
    peaks = [
        f"{number(own['megabytes'])} MB on {number(own['corpus_megabytes'])} MB of text"
        for own in read("research", "score:pretraining-memory")
    ]
    return (
        "**Cost.** Alberti's tokens a second, against transformers', are "
        f"{', and '.join(rates)}. Both take whole steps in fp32 on the same examples of up to 128 "
        "tokens, in batches of 32 and 4. transformers gets fused AdamW and batches that are ready. "
        f"A run of one step, training its tokenizer included, peaks at {', and '.join(peaks)}."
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
    before, after = (" and ".join(map(points, own["tuned"][key])) for key in ("base", "adapted"))
    return (
        f"**Adapting.** {own['steps']} steps on Banking77's training text lower albert-base-v2's "
        f"MLM loss from {own['base']['mlm_loss']:.2f} to {own['model']['mlm_loss']:.2f}. Tuned on "
        f"10 rows a label for three epochs, two seeds then score {after} on a third of the test "
        f"file, against {before}."
    )


def sentence_order(read: Reader) -> str:
    albert, bert = map(read("research", "score:order").get, ("albert", "bert"))
    return (
        "**The paper's table 5**, on 400 held-out pairs of each kind. With a head trained on "
        f"sentence order for 60 steps, albert-base-v2 scores {points(albert['sop'])} on order and "
        f"{points(albert['nsp'])} on the next sentence. With its own head, bert-base-uncased "
        f"scores {points(bert['sop'])} and {points(bert['nsp'])}."
    )


def pretraining_findings(read: Reader) -> str:
    return bullets(adapting(read), sentence_order(read), pretraining_cost(read))


def attention(read: Reader) -> str:
    found = read("research", "time:attention")
    units = {"milliseconds": "ms", "megabytes": "MB"}
    columns = [(figure, length) for figure in units for length in found["full, fp32"][figure]]

    def cell(pattern: str, figure: str, length: str) -> str:
        return " / ".join(number(found[f"{pattern}, {p}"][figure][length]) for p in PRECISIONS)

    rows = [[own.title(), *(cell(own, *column) for column in columns)] for own in PATTERNS]
    titles = [f"{units[figure]} at {int(length):,}" for figure, length in columns]
    return table([" / ".join(PRECISIONS), *titles], rows)


def long_articles(read: Reader) -> str:
    found = read("research", "score:bbc")
    figures = {"accuracy": "Accuracy", "agreement": "Agreement with full attention"}
    rows = [[title, *(points(found[way][key]) for way in WAYS)] for key, title in figures.items()]
    return table(["", *WAYS.values()], rows)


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


BLOCKS = (from_nothing, pretraining_findings, attention, long_articles)
BLOCKS += (embedding_study, sizes_study)
