"""Texts that are out of scope: a router for 50 of Banking77's labels, after `calibrate`.

The other 27 labels are the near strangers, and `out-of-scope-far.txt` has the far ones. Each draw
calibrates the router on other rows of the training file, and scores it on the test file.
"""

import random
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import alberti

from harness.cache import trained
from harness.data import BANKING77, Rows, labelled
from harness.paths import DATA
from harness.scoring import mean_depth
from suites.headline import our_models

KNOWN_LABELS, TRAINING_ROWS, CALIBRATION_ROWS, DRAWS, TARGET = 50, 3000, 1500, 3, 0.95
STRANGERS = {"a tenth": 0.1, "a third": 0.35}
SURE = (0.5, 0.8, 0.9)
DEVELOPMENT_STRANGERS = 100  # The first far ones helped to choose the method, and are not scored.


def training_split() -> tuple[Rows, Rows]:
    """The rows that train the model, and all the others."""
    rows, chance = labelled(BANKING77.train), random.Random(0)
    known = set(chance.sample(sorted({label for _, label in rows}), KNOWN_LABELS))
    chance.shuffle(rows)
    train = [row for row in rows if row[1] in known][:TRAINING_ROWS]
    used = set(train)
    return train, [row for row in rows if row not in used]


def router() -> Path:
    return trained("build-strangers", alberti.build, training_split()[0], time_budget="25m")


def far_strangers() -> list[str]:
    lines = (DATA / "banking77/out-of-scope-far.txt").read_text().splitlines()
    return lines[DEVELOPMENT_STRANGERS:]


def mixed(rows: Rows, labels: Sequence[str], share: float, seed: int) -> Rows:
    """Shuffled, with that share of strangers."""
    chance = random.Random(seed)
    known, others = ([row for row in rows if (row[1] in labels) == side] for side in (True, False))
    count = min(len(others), round(len(known) * share / (1 - share)))
    rows = known + chance.sample(others, count)
    return chance.sample(rows, len(rows))


def measured(folder: Path, rows: Rows) -> dict[str, float]:
    model = alberti.load(folder, threads=1)
    answers = model.predict([text for text, _ in rows])
    right = [a.label == label for a, (_, label) in zip(answers, rows, strict=True) if a.label]
    return {
        "precision": fmean(right),
        "coverage": len(right) / len(rows),
        "far_turned_away": fmean(answer.label is None for answer in model.predict(far_strangers())),
        "mean_depth": mean_depth(model, answers),
    }


def calibrated(draws: list[Rows], test: Rows, **options: Any) -> dict[str, float]:
    """The means of the draws."""
    found = []
    for rows in draws:
        with TemporaryDirectory() as work:
            output = Path(work, "router")
            alberti.calibrate(router(), rows, output, target_precision=TARGET, threads=1, **options)
            found.append(measured(output, test))
    return {figure: fmean(own[figure] for own in found) for figure in found[0]}


def with_strangers(share: float) -> dict[str, Any]:
    labels, (_, others) = alberti.load(router()).labels, training_split()
    test = mixed(labelled(BANKING77.scored), labels, share, 0)
    draws = [mixed(others, labels, share, seed)[:CALIBRATION_ROWS] for seed in range(DRAWS)]
    return {
        "as built": measured(router(), test),
        "calibrated": calibrated(draws, test),
        "at full depth": calibrated(draws, test, exit_threshold=1),
    }


def score() -> dict[str, Any]:
    return {name: with_strangers(share) for name, share in STRANGERS.items()}


def sureness(folder: Path, texts: list[str]) -> dict[str, Any]:
    """The top scores of the model as built and at full depth: their mean, and how many are high."""
    found = {}
    for name, threshold in {"as built": None, "at full depth": 1}.items():
        answers = alberti.load(folder, threads=1, exit_threshold=threshold).predict(texts)
        over = {f"over {level}": fmean(a.score > level for a in answers) for level in SURE}
        found[name] = {"mean": fmean(answer.score for answer in answers)} | over
    return found


def score_sureness() -> dict[str, Any]:
    labels = alberti.load(router()).labels
    near = [text for text, label in labelled(BANKING77.scored) if label not in labels]
    two_classes, _ = our_models("films")["with unlabelled text"]
    return {
        "The router, near strangers": sureness(router(), near),
        "The router, far strangers": sureness(router(), far_strangers()),
        "Films, far strangers": sureness(two_classes, far_strangers()),
    }


PARTS = {"train:router": router, "score:router": score, "score:sureness": score_sureness}
