"""What `pretrain` costs and gives.

    python benchmarks/pretraining.py [PART ...]

The parts are speed, preparation, priming, english, chinese, adapting and order. `speed`, `english`
and `chinese` depend on the clock, so they need a quiet machine. The first three take a few minutes
each, and the others up to half an hour.
"""

import random
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from common import BASE, BERT, CACHE, DATA, THREADS, command_peak, run_parts, sst2, tuned
from public_data import labelled

import alberti
from alberti import checkpoint
from alberti.corpus.documents import content_key, corpus_files, documents
from alberti.corpus.store import open_store
from alberti.data import ReadOptions
from alberti.machine import cpu_count

CORPUS, ZH, STORES = DATA / "corpus", DATA / "zh", CACHE / "corpora"
BATCHES = {"tiny": (32, 10), "base": (4, 3)}  # examples in a step, and steps
LENGTH, SHOTS, SEEDS = 128, 10, 2


def pretrained(name: str, corpus: Any, **settings: Any) -> Any:
    return alberti.pretrain(corpus, CACHE / name, cache=str(STORES), resume=True, **settings)


def random_start(name: str, corpus: Any, **settings: Any) -> Path:
    """The same shape and tokenizer, with weights that have learned nothing."""
    plain = settings | {"init": "plain"}
    return pretrained(f"{name}-random", corpus, max_steps=1, lr=1e-12, **plain).output


def accuracy(name: str, base: Any, train: Any, scored: Any, **settings: Any) -> Any:
    try:
        tuned(name, train, base=base, **settings)
    except alberti.CheckFailed as failure:  # a result too
        return str(failure)
    return alberti.evaluate(CACHE / name, scored)["accuracy"]


def held_out(result: Any) -> dict[str, Any]:
    return {"steps": result.training["steps"], "model": result.scores, **result.baselines}


def step_speeds(preset: str) -> dict[str, float]:
    """Whole steps, by turns, on the same examples. Ours draws them as it goes; theirs are ready."""
    import torch
    import transformers

    from alberti.pretraining.objective import MaskedOrder
    from alberti.training.loop.cluster import Cluster
    from alberti.training.loop.schedule import batch_at
    from alberti.training.loop.stepper import Stepper
    from alberti.training.settings import LoopSettings

    (batch, steps), cpu, files = BATCHES[preset], torch.device("cpu"), corpus_files([CORPUS])
    words = {"tokenizer": BASE} if preset == "base" else {}
    folder = random_start(preset, CORPUS, preset=preset, batch_size=1, **words)
    start, reading = checkpoint.read(folder), ReadOptions()
    texts = documents(files, reading)
    store = open_store(STORES, content_key(files, reading), texts, start.tokenizer)
    settings = LoopSettings(batch_size=batch, max_length=LENGTH)
    objective = MaskedOrder(start, store, settings, cpu, sentence_loss="sop", optimizer="adamw")
    ours = Stepper(objective, Cluster(cpu), settings, precision="fp32", max_batch_tokens=2048)
    model = transformers.AlbertForPreTraining.from_pretrained(folder).train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    torch.set_num_threads(THREADS)

    def theirs(inputs: dict[str, torch.Tensor]) -> None:
        optimizer.zero_grad()
        model(**inputs).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    def padded(drawn: list[Any]) -> dict[str, torch.Tensor]:
        shape = len(drawn), max(len(example.tokens.ids) for example in drawn)
        ids, mask, segments, labels = (torch.full(shape, fill) for fill in (0, 0, 0, -100))
        for row, (tokens, hidden, _) in enumerate(drawn):
            ids[row, : len(tokens.ids)], mask[row, : len(tokens.ids)] = torch.tensor(tokens.ids), 1
            segments[row, tokens.second :] = 1
            labels[row, tokens.reads[1:]] = torch.tensor(hidden)
        order = torch.tensor([-100 if e.label is None else e.label for e in drawn])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": segments}
        return inputs | {"labels": labels, "sentence_order_label": order}

    def draw(rows: list[int], step: int) -> list[Any]:
        return [objective.draw(row, step) for row in rows]

    spent: dict[str, float] = defaultdict(float)
    tokens = 0
    for step in range(steps + 1):  # the first warms up
        rows = batch_at(step, len(objective.sizes), batch, 0)
        inputs = padded(draw(rows, step))
        tokens += int(inputs["attention_mask"].sum()) * bool(step)
        for name, run in {
            "alberti": partial(ours.step, rows, step, 1e-4),
            "transformers": partial(theirs, inputs),
            "data": partial(draw, rows, step),
        }.items():
            clock = time.perf_counter()
            run()
            spent[name] += (time.perf_counter() - clock) * bool(step)
    return {
        **{name: tokens / spent[name] for name in ("alberti", "transformers")},
        "ratio": spent["transformers"] / spent["alberti"],
        "share_for_data": spent["data"] / spent["alberti"],
    }


def speed() -> dict[str, Any]:
    return {preset: step_speeds(preset) for preset in BATCHES}


def preparation() -> dict[str, Any]:
    """Peak MB of a whole run of one small step, training its tokenizer included."""
    texts = [*map("\n".join, documents(corpus_files([CORPUS]), ReadOptions()))]
    found = {}
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "corpus.txt")
            with path.open("w", encoding="utf-8") as file:
                file.writelines(f"Copy {n}. {text}\n\n" for n in range(copies) for text in texts)
            options = ("--max-steps", 1, "--batch-size", 1, "--cache", folder)
            _, peak = command_peak("pretrain", path, "-o", Path(folder, "model"), *options)
            found[f"{copies}x"] = {"corpus_megabytes": path.stat().st_size / 1e6, "megabytes": peak}
    return found


def priming() -> dict[str, Any]:
    return {
        init: held_out(pretrained(f"start-{init}", CORPUS, init=init, max_steps=100))
        for init in ("plain", "primed")
    }


def from_nothing(
    name: str, corpus: Any, train: Any, scored: Any, *, budget: str, epochs: int
) -> dict[str, Any]:
    result = pretrained(name, corpus, epochs=1000, time_budget=budget)
    starts = {"pretrained": result.output, "random": random_start(name, corpus)}
    tuning = {"max_length": LENGTH, "truncate": True, "epochs": epochs}
    return held_out(result) | {
        "threads": cpu_count(),
        "tuned": {
            k: accuracy(f"{name}-{k}-tuned", v, train, scored, **tuning) for k, v in starts.items()
        },
    }


def english() -> dict[str, Any]:
    return from_nothing(
        "english", CORPUS, sst2("train.tsv"), sst2("dev.tsv"), budget="20m", epochs=2
    )


def chinese() -> dict[str, Any]:
    train, dev = (labelled(ZH / f"chnsenticorp/{part}.tsv") for part in ("train", "dev"))
    seen = dict(train)
    reviews = CACHE / "chnsenticorp.txt"
    reviews.write_text("\n\n".join(seen), encoding="utf-8")
    corpus, unseen = (
        [ZH / "wikipedia_paragraphs.txt", reviews],
        [r for r in dev if r[0] not in seen],
    )
    return from_nothing("chinese", corpus, train, unseen, budget="8m", epochs=1)


def adapting() -> dict[str, Any]:
    train, test = (labelled(DATA / f"banking77/{part}.csv") for part in ("train", "test"))
    text, test = DATA / "banking77/train.csv", test[::3]
    result = pretrained("banking", text, base=BASE, max_steps=250, batch_size=16)
    by_label = defaultdict(list)
    for row in random.Random(0).sample(train, len(train)):
        by_label[row[1]].append(row)
    few = [row for rows in by_label.values() for row in rows[:SHOTS]]
    return held_out(result) | {
        "tuned": {
            name: [
                accuracy(f"few-{name}-{s}", base, few, test, seed=s, epochs=3) for s in range(SEEDS)
            ]
            for name, base in {"base": BASE, "adapted": result.output}.items()
        }
    }


def order() -> dict[str, Any]:
    """The paper's table 5. BERT takes one step at no rate, so its head is scored as it came."""
    shape = {"batch_size": 8, "max_length": LENGTH}
    albert = pretrained("order-albert", CORPUS, base=BASE, max_steps=60, **shape)
    bert = pretrained(
        "order-bert", CORPUS, base=BERT, max_steps=1, lr=1e-12, sentence_loss="nsp", **shape
    )
    return {
        "albert-base-v2": pair_scores(albert.output),
        "bert-base-uncased": pair_scores(bert.output),
    }


def pair_scores(folder: Path, count: int = 400) -> dict[str, float]:
    """On held-out pairs, which differ with the tokenizer."""
    from alberti.corpus.pairs import Pairs
    from alberti.tasks import Item

    model, files, reading = (
        alberti.load(folder, task="order"),
        corpus_files([CORPUS]),
        ReadOptions(),
    )
    store = open_store(
        STORES, content_key(files, reading), documents(files, reading), model.tokenizer
    )
    source, chance, found = Pairs(store.valid, LENGTH), random.Random(0), {}
    for kind in ("sop", "nsp"):
        drawn = (source.draw(chance.randrange(source.count), kind, chance) for _ in range(count))
        pairs = [pair for pair in drawn if pair.label is not None]
        outputs = model.run([Item([model.tokenizer.join(p.first, p.second)]) for p in pairs])
        right = [rows.argmax() == p.label for (rows, _), p in zip(outputs, pairs, strict=True)]
        found[kind] = sum(right) / len(right)
    return found


if __name__ == "__main__":
    run_parts("pretraining", speed, preparation, priming, english, chinese, adapting, order)
