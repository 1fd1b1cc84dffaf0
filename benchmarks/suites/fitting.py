"""What `fit` reaches with ALBERT, given hours; and how much its result depends on the seed."""

import random
from pathlib import Path
from typing import Any

import alberti

from harness import data
from harness.cache import history, trained
from harness.scoring import scored
from suites import for_each

SEEDS, FEW_ROWS = 10, 300


def banking77() -> Path:
    return trained("fit-banking77-albert", alberti.fit, data.BANKING77.train)


def race() -> Path:
    settings = {"batch_size": 4, "lr": 1.5e-5, "max_length": 320, "time_budget": "110m"}
    return trained("fit-race", alberti.fit, data.RACE.train, **settings)


def squad2() -> Path:
    settings = {"batch_size": 8, "lr": 3e-5}
    first = trained("fit-squad1", alberti.fit, data.SQUAD1.train, epochs=1, **settings)
    return trained("fit-squad2", alberti.fit, data.SQUAD2.train, base=first, epochs=3, **settings)


RUNS = {
    "banking77": (banking77, data.BANKING77),
    "race": (race, data.RACE),
    "squad2": (squad2, data.SQUAD2),
}


def train(name: str) -> Path:
    return RUNS[name][0]()


def score(name: str) -> dict[str, Any]:
    training = history(train(name))["training"]
    return scored(train(name), RUNS[name][1]) | {key: training[key] for key in ("steps", "seconds")}


def seeded_models() -> list[Path]:
    rows = random.Random(0).sample(data.labelled(data.SST2.train), FEW_ROWS)
    return [trained(f"stability-{seed}", alberti.fit, rows, seed=seed) for seed in range(SEEDS)]


def stability() -> dict[str, Any]:
    folders = seeded_models()
    return {
        "accuracy": [alberti.evaluate(f, data.SST2.scored, threads=1)["accuracy"] for f in folders],
        "collapses": sum(history(folder)["training"]["retries"] for folder in folders),
    }


PARTS = for_each(RUNS, train=train, score=score)
PARTS |= {"train:seeds": seeded_models, "score:seeds": stability}
