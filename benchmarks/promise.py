"""How often `compress` keeps its promise, by resampling the cached outputs of its SST-2 student.

    python benchmarks/promise.py

The population is the rows that neither model was trained on: dev, and those that `fit` held out.
Each draw takes some with replacement, builds the ladder of thresholds from them, and climbs it.
The promise is kept if what passes loses at most a point on the whole population, or nothing passes.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from common import CACHE, DATA, save
from compression import teacher_of, teachers_answers

import alberti
from alberti import checkpoint
from alberti.analysis.resampling import RESAMPLES
from alberti.compression import verdict
from alberti.compression.candidates import exit_logits
from alberti.compression.thresholds import ExitOutputs, exits_taken, threshold_ladder
from alberti.data import ReadOptions
from alberti.data.holdout import fingerprint

DRAWS, ALLOWED, SHORT = 400, 0.01, 0.03


def population() -> tuple[ExitOutputs, np.ndarray, np.ndarray]:
    """The student's outputs at every exit, each row's class, and whether the teacher is right."""
    teacher = alberti.load(teacher_of("sst2"))
    task, held = teacher.task, checkpoint.read_split(teacher.folder).valid
    train, dev = (
        task.read(DATA / f"sst2/{n}.tsv", ReadOptions()).examples for n in ("train", "dev")
    )
    unseen = [row for row in train if fingerprint(row) in held]
    answers = teachers_answers("sst2", teacher, dev) + teachers_answers(
        "sst2-held", teacher, unseen
    )
    rows, student = [*dev, *unseen], checkpoint.read(CACHE / "sst2-fast")
    logits, familiar = exit_logits(student, task.encode(rows, student.tokenizer), threads=1)
    classes = np.array([task.labels.index(row.label) for row in rows])
    right = np.array([*map(task.is_right, rows, answers)])
    return ExitOutputs(logits, familiar, multilabel=False), classes, right


def draws(
    outputs: ExitOutputs, classes: np.ndarray, teacher: np.ndarray, rows: int
) -> dict[str, Any]:
    generator, everyone = np.random.default_rng(0), np.arange(len(classes))
    right, confidences = outputs.logits.argmax(2) == classes, outputs.confidences()
    resamples = generator.integers(rows, size=(RESAMPLES, rows))

    def score(drawn: np.ndarray) -> verdict.Score:
        return verdict.Score(drawn.mean(), drawn[resamples].mean(1), rows)

    drops, passes = [], []
    for drawn in generator.integers(len(classes), size=(DRAWS, rows)):
        own = replace(outputs, logits=outputs.logits[:, drawn], familiar=outputs.familiar[drawn])
        depths = [exits_taken(confidences, thresholds) for thresholds in threshold_ladder(own)]
        scores = (score(right[each, everyone][drawn]) for each in depths)
        if count := sum(
            step.passed for step in verdict.climb(score(teacher[drawn]), scores, ALLOWED)
        ):
            drops.append(teacher.mean() - right[depths[count - 1], everyone].mean())
            passes.append(depths[count - 1].mean())
    return {
        "kept": 1 - np.sum(np.array(drops) > ALLOWED) / DRAWS,
        "student chosen": len(drops) / DRAWS,
        "median passes": float(np.median(passes)) if passes else None,
    }


if __name__ == "__main__":
    outputs, classes, teacher = population()
    shortfalls = teacher.mean() - (outputs.logits.argmax(2) == classes).mean(1)
    cut = int(np.abs(shortfalls - SHORT).argmin())
    for name, depth in {"good": len(shortfalls) - 1, "short": cut}.items():
        student = replace(outputs, logits=outputs.logits[: depth + 1])
        found = {f"{n} rows": draws(student, classes, teacher, n) for n in (50, 150, 350, 700)}
        save("promise", {name: {"layers": depth, "drop": shortfalls[depth], **found}})
