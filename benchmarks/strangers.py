"""Texts that are out of scope: a router for 50 of Banking77's labels, after `calibrate`.

    python benchmarks/strangers.py

The other 27 labels are the near strangers, and `out-of-scope-far.txt` has the far ones. The model
is built once, on one core, and is cached. Each draw calibrates it on other rows of the training
file, with its exits and at full depth, and scores both on the test file.
"""

import random
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from common import CACHE, DATA, save
from public_data import DATA_SETS, Rows, labelled

import alberti

KNOWN_LABELS, TRAINING_ROWS, CALIBRATION_ROWS, DRAWS, TARGET = 50, 3000, 1500, 3, 0.95
STRANGERS = {"a third are strangers": 0.35, "a tenth are strangers": 0.1}
# The first far strangers helped to choose the method, so only the others are reported.
FAR = (DATA / "banking77/out-of-scope-far.txt").read_text().splitlines()[100:]


def training_split() -> tuple[Rows, Rows]:
    """The rows that train the model, and all the others."""
    rows, chance = labelled(DATA_SETS["banking77"].train), random.Random(0)
    known = set(chance.sample(sorted({label for _, label in rows}), KNOWN_LABELS))
    chance.shuffle(rows)
    train = [row for row in rows if row[1] in known][:TRAINING_ROWS]
    used = set(train)
    return train, [row for row in rows if row not in used]


def mixed(rows: Rows, labels: Sequence[str], share: float, seed: int) -> Rows:
    """Shuffled, with that share of strangers."""
    chance = random.Random(seed)
    known, others = ([row for row in rows if (row[1] in labels) == side] for side in (True, False))
    count = min(len(others), round(len(known) * share / (1 - share)))
    rows = known + chance.sample(others, count)
    return chance.sample(rows, len(rows))


def measured(model: alberti.Predictor, rows: Rows) -> dict[str, float]:
    clock = time.process_time()
    answers = model.predict([text for text, _ in rows])
    seconds = time.process_time() - clock
    pairs = [(a.label, label) for a, (_, label) in zip(answers, rows, strict=True)]
    given = [own == label for own, label in pairs if own]
    return {
        "precision": fmean(given),
        "coverage": len(given) / len(rows),
        "far_turned_away": fmean(answer.label is None for answer in model.predict(FAR)),
        "texts_per_core_second": len(rows) / seconds,
    }


def calibrated(folder: Path, rows: Rows, test: Rows, **options: Any) -> dict[str, float]:
    with TemporaryDirectory() as work:
        output = Path(work, "router")
        alberti.calibrate(folder, rows, output, target_precision=TARGET, threads=1, **options)
        return measured(alberti.load(output, threads=1), test)


def sureness(folder: Path, near: Sequence[str]) -> dict[str, dict[str, float]]:
    """The mean score that strangers get before `calibrate`, with the exits and without."""
    models = {"with exits": {}, "at full depth": {"exit_threshold": 1}}
    return {
        name: {
            kind: fmean(a.score for a in alberti.load(folder, threads=1, **options).predict(texts))
            for kind, texts in {"near": near, "far": FAR}.items()
        }
        for name, options in models.items()
    }


def main() -> None:
    (train, others), folder = training_split(), CACHE / "build-strangers"
    if not (folder / "config.json").exists():
        alberti.build(train, folder, threads=1, time_budget="25m", resume=True)
    model = alberti.load(folder, threads=1)
    everything = labelled(DATA_SETS["banking77"].scored)
    near = [text for text, label in everything if label not in model.labels]
    save("strangers", {"mean score of strangers": sureness(folder, near)})
    for name, share in STRANGERS.items():
        test = mixed(everything, model.labels, share, 0)
        draws = [mixed(others, model.labels, share, n)[:CALIBRATION_ROWS] for n in range(DRAWS)]
        found = {
            "calibrated": [calibrated(folder, rows, test) for rows in draws],
            "at full depth": [calibrated(folder, rows, test, exit_threshold=1) for rows in draws],
            "as built": [measured(model, test)],
        }
        means = {
            setting: {figure: fmean(own[figure] for own in each) for figure in each[0]}
            for setting, each in found.items()
        }
        save("strangers", {name: means})


if __name__ == "__main__":
    main()
