"""What `fit` reaches with few labels, within a time budget, and on ALBERT's harder benchmarks.

    python benchmarks/fitting.py [PART ...]

Validation rows come out of the training file. The scored file is read only at the end, so it
chooses nothing. An interrupted part resumes. Those with a time budget need their cores to
themselves. `race` takes two hours, and `squad2` three.
"""

import random
import statistics
from collections import defaultdict
from typing import Any

import numpy as np
from common import CACHE, RIVALS, run_parts, tuned
from public_data import DATA_SETS, Rows, labelled, scored
from sklearn.linear_model import LogisticRegressionCV

import alberti
from alberti.checkpoint import read_description

DRAWS, ROWS_PER_LABEL = 3, 10
BANKING = DATA_SETS["banking77"]
DECISIONS = ("kept", "base_layers", "why_this_base", "folds_run", "score_interval", "retries")


def few_banking_rows(draw: int) -> Rows:
    by_label = defaultdict(list)
    for row in labelled(BANKING.train):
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
        accuracy = alberti.evaluate(CACHE / folder, BANKING.scored)["accuracy"]
        draws.append({"accuracy": accuracy} | how_it_went(folder, record))
    return {"accuracy": statistics.mean(draw["accuracy"] for draw in draws), "draws": draws}


def frozen_minilm() -> list[float]:
    """Its sentence vectors with logistic regression, whose C is chosen by cross-validation."""
    model = alberti.load(RIVALS["minilm"])

    def features(rows: Rows) -> tuple[np.ndarray, list[str]]:
        texts, labels = zip(*rows, strict=True)
        return np.array([answer.embedding for answer in model.predict(texts)]), list(labels)

    test = features(labelled(BANKING.scored))
    solver = LogisticRegressionCV(Cs=[1, 10, 100, 1000], max_iter=300, scoring="accuracy")
    return [solver.fit(*features(few_banking_rows(draw))).score(*test) for draw in range(DRAWS)]


def whole(name: str, data: str, **settings: Any) -> dict[str, Any]:
    """On all of a training file, and scored on all of its other file."""
    record = tuned(name, DATA_SETS[data].train, **settings)
    return scored(alberti.load(CACHE / name), DATA_SETS[data]) | how_it_went(name, record)


def banking77_few_auto() -> dict[str, Any]:
    found, rival = few_shot("fit-few-auto", base="auto", time_budget="5m"), frozen_minilm()
    return found | {"frozen_minilm": statistics.mean(rival), "frozen_minilm_draws": rival}


def banking77_few_albert() -> dict[str, Any]:
    return few_shot("fit-few-albert")


def added_label(name: str, **settings: Any) -> dict[str, Any]:
    """Accuracy on 20 of Banking77's labels, before and after a model of them learns one more."""

    def only(rows: Rows, labels: list[str]) -> Rows:
        return [row for row in rows if row[1] in labels]

    rows, test = few_banking_rows(0), labelled(BANKING.scored)
    new, *old = random.Random(0).sample(sorted({label for _, label in rows}), 21)
    first, second = f"{name}-20-labels", f"{name}-21-labels"
    tuned(first, only(rows, old), **settings)
    record = tuned(second, only(rows, [*old, new]), base=CACHE / first)
    cases = {"before": (first, old), "after": (second, old), "new_label": (second, [new])}
    return {"kept": record["training"]["kept"]} | {
        case: alberti.evaluate(CACHE / folder, only(test, labels))["accuracy"]
        for case, (folder, labels) in cases.items()
    }


def added_label_minilm() -> dict[str, Any]:
    return added_label("fit-minilm", base=RIVALS["minilm"])


def added_label_albert() -> dict[str, Any]:
    return added_label("fit-albert")


def banking77_albert() -> dict[str, Any]:
    return whole("fit-banking77-albert", "banking77")


def squad2() -> dict[str, Any]:
    settings = {"batch_size": 8, "lr": 3e-5}
    tuned("fit-squad1", DATA_SETS["squad1"].train, epochs=1, **settings)
    return whole("fit-squad2", "squad2", base=CACHE / "fit-squad1", epochs=3, **settings)


def race() -> dict[str, Any]:
    found = whole("fit-race", "race", batch_size=4, lr=1.5e-5, max_length=320, time_budget="110m")
    if not (small := CACHE / "fit-race-int8").exists():
        # Its score is the result, whatever its agreement.
        alberti.quantize(CACHE / "fit-race", DATA_SETS["race"].train, small, min_agreement=0)
    return found | {"int8": scored(alberti.load(small), DATA_SETS["race"])}


def albert_exits() -> dict[str, Any]:
    """What training an exit after every pass costs ALBERT's last one.

    It chooses a default, so it is scored on other rows of Banking77's training file.
    """

    def accuracy(share: float, draw: int) -> float:
        name = f"fit-exits-{share}-{draw}"
        rows = random.Random(draw).sample(labelled(BANKING.train), 3000)
        tuned(name, rows[:2000], epochs=2, exit_share=share, seed=draw)
        return alberti.evaluate(CACHE / name, rows[2000:])["accuracy"]

    return {f"share {share}": [accuracy(share, n) for n in range(DRAWS)] for share in (0.0, 0.5)}


if __name__ == "__main__":
    run_parts(
        "fitting",
        banking77_few_auto,
        banking77_few_albert,
        added_label_minilm,
        added_label_albert,
        banking77_albert,
        squad2,
        race,
        albert_exits,
    )
