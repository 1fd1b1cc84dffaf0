"""What `fit` reaches with few labels, within a time budget, and on ALBERT's harder benchmarks.

    python benchmarks/fitting.py [PART ...]

Validation rows come out of the training file. The scored file is read only at the end, so it
chooses nothing. An interrupted part resumes. Those with a time budget need their cores to
themselves, and `squad2` takes hours.
"""

import random
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from accuracy import RUNS, scored
from common import CACHE, DATA, RIVALS, run_parts, tuned
from sklearn.linear_model import LogisticRegressionCV

import alberti
from alberti.checkpoint import read_description
from alberti.data import ReadOptions, read_labelled

DRAWS, ROWS_PER_LABEL = 3, 10
BANKING_TEST = DATA / "banking77/test.csv"
DECISIONS = ("kept", "base_layers", "why_this_base", "folds_run", "score_interval", "retries")

Rows = list[tuple[str, str]]


def labelled(path: Path) -> Rows:
    return [(row.text, str(row.label)) for row in read_labelled(path, ReadOptions()).examples]


def few_banking_rows(draw: int) -> Rows:
    by_label = defaultdict(list)
    for row in labelled(DATA / "banking77/train.csv"):
        by_label[row[1]].append(row)
    chance = random.Random(draw)
    return [row for rows in by_label.values() for row in chance.sample(rows, ROWS_PER_LABEL)]


def how_it_went(name: str, record: dict[str, Any]) -> dict[str, Any]:
    model, training = read_description(CACHE / name), record["training"]
    return {
        "base": model.history["settings"]["base"],
        "passes": len(model.config.passes),
        "minutes": training["seconds"] / 60,
        "core_minutes": record["core_seconds"] / 60,
        "steps": training["steps"],
        "own_estimate": record["scores"][model.history["settings"]["metric"]],
    } | {key: training[key] for key in DECISIONS if key in training}


def few_shot(name: str, **settings: Any) -> dict[str, Any]:
    draws = []
    for draw in range(DRAWS):
        record = tuned(folder := f"{name}-{draw}", few_banking_rows(draw), **settings)
        accuracy = alberti.evaluate(CACHE / folder, BANKING_TEST)["accuracy"]
        draws.append({"accuracy": accuracy} | how_it_went(folder, record))
    return {"accuracy": statistics.mean(draw["accuracy"] for draw in draws), "draws": draws}


def frozen_minilm() -> list[float]:
    """Its sentence vectors with logistic regression, whose C is chosen by cross-validation."""
    model = alberti.load(RIVALS["minilm"])

    def features(rows: Rows) -> tuple[np.ndarray, list[str]]:
        texts, labels = zip(*rows, strict=True)
        return np.array([answer.embedding for answer in model.predict(texts)]), list(labels)

    test = features(labelled(BANKING_TEST))
    solver = LogisticRegressionCV(Cs=[1, 10, 100, 1000], max_iter=300, scoring="accuracy")
    return [solver.fit(*features(few_banking_rows(draw))).score(*test) for draw in range(DRAWS)]


def whole(name: str, data: str, **settings: Any) -> dict[str, Any]:
    """On all of a training file of `accuracy.py`, and scored on all of its other file."""
    record = tuned(name, DATA / RUNS[data].train, **settings)
    return scored(alberti.load(CACHE / name), data, sampled=False) | how_it_went(name, record)


def banking77_few_auto() -> dict[str, Any]:
    found, rival = few_shot("fit-few-auto", base="auto", time_budget="5m"), frozen_minilm()
    return found | {"frozen_minilm": statistics.mean(rival), "frozen_minilm_draws": rival}


def banking77_few_albert() -> dict[str, Any]:
    return few_shot("fit-few-albert")


def banking77_albert() -> dict[str, Any]:
    return whole("fit-banking77-albert", "banking77")


def banking77_auto() -> dict[str, Any]:
    return whole("fit-banking77-auto", "banking77", base="auto", time_budget="10m")


def sst2_auto() -> dict[str, Any]:
    return whole("fit-sst2-auto", "sst2", base="auto", time_budget="10m")


def goemotions_auto() -> dict[str, Any]:
    settings = {"base": "auto", "time_budget": "20m", "metric": "micro_f1"}
    return whole("fit-goemotions-auto", "goemotions", **settings)


def squad2() -> dict[str, Any]:
    settings = {"batch_size": 8, "lr": 3e-5}
    tuned("fit-squad1", DATA / RUNS["squad1"].train, epochs=1, **settings)
    return whole("fit-squad2", "squad2", base=CACHE / "fit-squad1", epochs=2, **settings)


def race() -> dict[str, Any]:
    found = whole("fit-race", "race", batch_size=4, lr=1.5e-5, max_length=320, time_budget="45m")
    if not (small := CACHE / "fit-race-int8").exists():
        # Its score is the result, whatever its agreement.
        alberti.quantize(CACHE / "fit-race", DATA / RUNS["race"].train, small, min_agreement=0)
    return found | {"int8": scored(alberti.load(small), "race", sampled=False)}


def albert_exits() -> dict[str, Any]:
    """What training an exit after every pass costs ALBERT's last one, over three seeds."""

    def accuracy(share: float, seed: int) -> float:
        name = f"fit-sst2-exits-{share}-{seed}"
        tuned(name, DATA / RUNS["sst2"].train, epochs=1, exit_share=share, seed=seed)
        return alberti.evaluate(CACHE / name, DATA / RUNS["sst2"].scored)["accuracy"]

    return {f"share {share}": [accuracy(share, seed) for seed in range(3)] for share in (0.0, 0.5)}


if __name__ == "__main__":
    run_parts(
        "fitting",
        banking77_few_auto,
        banking77_few_albert,
        banking77_albert,
        banking77_auto,
        sst2_auto,
        goemotions_auto,
        squad2,
        race,
        albert_exits,
    )
