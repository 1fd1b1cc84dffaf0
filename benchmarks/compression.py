"""What `compress` gains, on dev data that it never saw, against the teacher's stock ONNX export.

    python benchmarks/compression.py [--time-budget 45m] [RUN ...]

The teachers are those of `accuracy.py`. The search times models, so it needs a quiet machine.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import peers
from accuracy import RUNS
from common import CACHE, DATA, THREADS, save, tuned

import alberti
from alberti.data import Example, ReadOptions

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SEARCHES: dict[str, tuple[str, dict[str, Any]]] = {
    "sst2": ("sst2", {"max_drop": 1}),
    "sst2-2": ("sst2", {"max_drop": 2, "student": MINILM}),
    "banking77": ("banking77", {"max_drop": 1}),
    "wnut17": ("wnut17", {"max_drop": 1}),
    "squad1": ("squad1", {"max_drop": 1}),
}
TIMED_TOKENS = 30_000
REPORTED = ("model", "megabytes", "drop", "measured_drop", "interval", "verdict", "frontier")


def as_input(example: Example) -> Any:
    return example.text if example.pair is None else (example.text, example.pair)


def levers(fast: Path) -> dict[str, alberti.Predictor]:
    """The same weights, with one lever after another."""
    saved = alberti.load(fast, threads=THREADS)
    dials: dict[str, dict[str, float]] = {}
    no_exits = {"exit_threshold": 1.0} if saved.config.exit_threshold else {}
    if saved.config.keep < 1:
        dials["without token dropping or exits"] = no_exits | {"keep_tokens": 1}
    if no_exits:
        dials["without exits"] = no_exits
    models = {name: alberti.load(fast, threads=THREADS, **own) for name, own in dials.items()}
    return models | {"compressed": saved}


def minilm(source: str, practice: list[Any], dev: list[Example]) -> tuple[peers.Peer, dict]:
    """The rival, tuned and in stock int8."""
    folder = CACHE / f"{source}-minilm"
    tuned(folder.name, DATA / RUNS[source].train, base=MINILM, epochs=2, lr=5e-5)
    peer, labels = peers.in_stock_int8(folder, practice), alberti.load(folder).labels
    guesses = np.argmax(peer([*map(as_input, dev)]), 1)
    right = [labels[guess] == example.label for guess, example in zip(guesses, dev, strict=True)]
    files = peers.export(folder, "eager").with_suffix(".int8.onnx"), folder / "tokenizer.json"
    return peer, {"score": np.mean(right), "megabytes": sum(f.stat().st_size for f in files) / 1e6}


def measure(name: str, budget: str) -> dict[str, Any]:
    source, goal = SEARCHES[name]
    run, teacher, fast = RUNS[source], CACHE / source, CACHE / f"{name}-{budget}-fast"
    tuned(source, DATA / run.train, **run.settings)
    options = goal | {"metric": run.metric, "time_budget": budget, "threads": THREADS}
    report = alberti.compress(teacher, DATA / run.train, fast, resume=True, **options)

    original, models = alberti.load(teacher), levers(fast)
    train, dev = (original.task.read(DATA / part, ReadOptions()).examples for part in run[:2])
    sizes = np.array([item.size for item in original.encode(dev)])
    timed = np.argsort(sizes, kind="stable")[:: -(-sizes.sum() // TIMED_TOKENS)]
    count = 96 if sizes.mean() < 100 else 24
    practice = peers.practice([*map(as_input, train)], len(timed), count)
    runtimes: dict[str, peers.Runtime] = {**peers.stock(teacher, practice)}
    score = alberti.evaluate(original, DATA / run.scored)[run.metric]
    rows = {label: {"score": score} for label in runtimes}
    for label, model in models.items():
        runtimes[label] = model.predict
        rows[label] = {"score": alberti.evaluate(model, DATA / run.scored)[run.metric]}
    if source == "sst2":
        runtimes["MiniLM, stock int8"], rows["MiniLM, stock int8"] = minilm(source, practice, dev)
    speeds, _ = peers.race(runtimes, [as_input(dev[row]) for row in timed], count // 6)
    for label, own in speeds.items():
        rows[label] |= own | {f"{k}_ratio": v / speeds["onnx export"][k] for k, v in own.items()}
    return {"runtimes": rows, "report": {key: report[key] for key in REPORTED}}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", default=list(SEARCHES))
    parser.add_argument("--time-budget", default="45m")
    arguments = parser.parse_args()
    for name in arguments.runs:
        budget = arguments.time_budget
        save("compression", {f"{name}, {budget}": measure(name, budget)})
