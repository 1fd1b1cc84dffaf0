"""The README's table: the main job beside stock ALBERT and what a user might pick instead.

    python benchmarks/headline.py [models] [sst2] [banking77]

`models` trains within time budgets, so it needs its cores to itself. The other two time every
model by turns, and need a quiet machine.
"""

import pickle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import peers
from common import CACHE, RIVALS, TEACHER, THREADS, run_parts, tuned, tuned_rival
from public_data import DATA_SETS, Rows, labelled
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import alberti
from alberti import checkpoint

FIT_BUDGET, COMPRESS_BUDGET = "10m", "3m"
TIMED_TEXTS, PARTS = 900, 3
STOCK = "stock ALBERT"


class Entrant(NamedTuple):
    runtime: peers.Runtime
    accuracy: float
    megabytes: float


def main_job(data: str) -> tuple[Path, dict[str, Any]]:
    """`fit --base auto`, then `compress`: the folder and the report."""
    name, train = f"fit-{data}-auto", DATA_SETS[data].train
    tuned(name, train, base="auto", time_budget=FIT_BUDGET)
    fast = CACHE / f"{name}-fast"
    goal = {"time_budget": COMPRESS_BUDGET, "metric": "accuracy"}
    return fast, alberti.compress(CACHE / name, train, fast, resume=True, **goal)


def models() -> dict[str, Any]:
    for name in RIVALS:
        tuned_rival(name)
    shown = ("model", "examples", "drop", "interval", "verdict", "exits")
    reports = {data: main_job(data)[1] for data in ("sst2", "banking77")}
    return {data: {key: report[key] for key in shown} for data, report in reports.items()}


def accuracy(guesses: Any, rows: Rows) -> float:
    return float(np.mean([guess == label for guess, (_, label) in zip(guesses, rows, strict=True)]))


def ours(folder: Path, scored: Rows, **options: Any) -> Entrant:
    model = alberti.load(folder, threads=THREADS, **options)
    guesses = [answer.label for answer in model.predict([text for text, _ in scored])]
    return Entrant(model.predict, accuracy(guesses, scored), checkpoint.megabytes(folder))


def exported(folder: Path, peer: peers.Peer, graph: Path, scored: Rows) -> Entrant:
    labels = alberti.info(folder)["labels"]
    guesses = [labels[logits.argmax()] for logits in peer([text for text, _ in scored])]
    size = graph.stat().st_size + (folder / "tokenizer.json").stat().st_size
    return Entrant(peer, accuracy(guesses, scored), size / 1e6)


def bag_of_words(train: Rows, scored: Rows) -> Entrant:
    """scikit-learn's usual pipeline, on the whole training file."""
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LinearSVC())
    model.fit(*map(list, zip(*train, strict=True)))
    guesses = model.predict([text for text, _ in scored])
    return Entrant(model.predict, accuracy(guesses, scored), len(pickle.dumps(model)) / 1e6)


def table(data: str, albert: Path, encoders: dict[str, Path]) -> dict[str, Any]:
    """Accuracy is on the whole scored file, and speed on an even sample of its lengths."""
    train, scored = map(labelled, DATA_SETS[data].files)
    texts = sorted((text for text, _ in scored), key=len)[:: max(1, len(scored) // TIMED_TEXTS)]
    practice = peers.practice([text for text, _ in train], len(texts), 72)
    fast, stock = main_job(data)[0], peers.stock_export(albert, practice)
    entrants = {
        STOCK: exported(albert, stock, peers.export(albert, "eager"), scored),
        "alberti": ours(fast, scored),
        "alberti, ONNX Runtime engine": ours(fast, scored, engine="onnx"),
        "bag of words": bag_of_words(train, scored),
    }
    for name, folder in encoders.items():
        peer = peers.in_stock_int8(folder, practice)
        graph = peers.export(folder, "eager").with_suffix(".int8.onnx")
        entrants[f"{name}, stock int8"] = exported(folder, peer, graph, scored)
    runtimes = {name: entrant.runtime for name, entrant in entrants.items()}
    speeds = peers.with_ratios(peers.race(runtimes, texts, 48, PARTS)[0], STOCK)
    return {
        name: speeds[name] | {"accuracy": entrant.accuracy, "megabytes": entrant.megabytes}
        for name, entrant in entrants.items()
    }


def sst2() -> dict[str, Any]:
    return table("sst2", TEACHER, {name: tuned_rival(name) for name in RIVALS})


def banking77() -> dict[str, Any]:
    tuned("fit-banking77-albert", DATA_SETS["banking77"].train)
    return table("banking77", CACHE / "fit-banking77-albert", {})


if __name__ == "__main__":
    run_parts("headline", models, sst2, banking77)
