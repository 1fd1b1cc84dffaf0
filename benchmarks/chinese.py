"""Two Chinese tasks with `--base auto`, each beside a simple rival. Interrupted runs resume.

python benchmarks/chinese.py [sentiment] [compressed] [pairs]
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from common import CACHE, DATA, run_parts, tuned

import alberti
from alberti import checkpoint

BUDGETS = {"chnsenticorp": "15m", "lcqmc": "3m", "compress": "6m"}
HELD_OUT = 5  # one pair in this many

Rows = list[dict[str, Any]]


def fit(name: str, rows: Rows, **settings: Any) -> dict[str, Any]:
    return tuned(name, rows, base="auto", time_budget=BUDGETS[name], **settings)


def with_interval(scores: Sequence[float]) -> dict[str, Any]:
    """The mean of the rows' scores, and its 95% bootstrap interval."""
    means = np.random.default_rng(0).choice(scores, (2000, len(scores))).mean(1)
    interval = np.quantile(means, [0.025, 0.975]).tolist()
    return {"score": float(np.mean(scores)), "interval": interval, "rows": len(scores)}


def accuracy(labels: Sequence[str], rows: Rows) -> dict[str, Any]:
    return with_interval([label == row["label"] for label, row in zip(labels, rows, strict=True)])


def model_accuracy(name: str, rows: Rows) -> dict[str, Any]:
    answers = alberti.load(CACHE / name).predict(rows)
    return accuracy([answer.label for answer in answers], rows)


def table(name: str, columns: Sequence[str]) -> Rows:
    lines = (DATA / "zh" / name).read_text(encoding="utf-8").strip("\n").split("\n")
    return [dict(zip(columns, line.split("\t"), strict=True)) for line in lines]


def reviews() -> tuple[Rows, Rows]:
    """The training rows, and the dev rows that are not among them."""
    train, dev = (
        table(f"chnsenticorp/{part}.tsv", ("label", "text"))[1:] for part in ("train", "dev")
    )
    seen = {row["text"] for row in train}
    return train, [row for row in dev if row["text"] not in seen]


def sentiment() -> dict[str, Any]:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    train, dev = reviews()
    record = fit("chnsenticorp", train)
    rival = make_pipeline(TfidfVectorizer(analyzer="char", ngram_range=(1, 2)), LinearSVC())
    rival.fit([row["text"] for row in train], [row["label"] for row in train])
    return {
        "model": model_accuracy("chnsenticorp", dev),
        "bag of words": accuracy(rival.predict([row["text"] for row in dev]), dev),
        "core_seconds": record["core_seconds"],
    }


def compressed() -> dict[str, Any]:
    train, dev = reviews()
    fit("chnsenticorp", train)
    folder = CACHE / "chnsenticorp-small"
    budget = BUDGETS["compress"]
    found = alberti.compress(CACHE / "chnsenticorp", train, folder, time_budget=budget, resume=True)
    return {
        "teacher": model_accuracy("chnsenticorp", dev),
        "model": model_accuracy(folder.name, dev),
        "megabytes": checkpoint.megabytes(folder),
        "speedup": found["speedup"],
    }


def overlap(first: str, second: str) -> float:
    """The share of their characters that two texts have in common."""
    return len(set(first) & set(second)) / len(set(first) | set(second))


def pairs() -> dict[str, Any]:
    rows = table("lcqmc/dev.txt", ("sentence1", "sentence2", "label"))
    held = rows[::HELD_OUT]
    apart = {row[side] for row in held for side in ("sentence1", "sentence2")}
    train = [row for row in rows if apart.isdisjoint((row["sentence1"], row["sentence2"]))]
    fit("lcqmc", train)

    def by_overlap(some: Rows, threshold: float) -> list[str]:
        return [str(int(overlap(r["sentence1"], r["sentence2"]) >= threshold)) for r in some]

    def rows_right(threshold: float) -> int:
        return int(np.sum(np.equal(by_overlap(train, threshold), [r["label"] for r in train])))

    rival = by_overlap(held, max(np.linspace(0, 1, 51), key=rows_right))
    return {"model": model_accuracy("lcqmc", held), "character overlap": accuracy(rival, held)}


if __name__ == "__main__":
    run_parts("chinese", sentiment, compressed, pairs)
