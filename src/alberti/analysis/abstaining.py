"""Trading coverage for precision: a model answers only where its score reaches a threshold.

Coverage is the share of all rows that get an answer, and precision the share of those answers that
are right. A row whose label the model lacks is out of scope, and any answer to it is wrong.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np

from alberti.data import Example
from alberti.errors import UsageError
from alberti.tasks import Task
from alberti.tasks.metrics import Z_95, wilson_interval

CURVE_POINTS = 20


@dataclass(frozen=True)
class Curve:
    """Every distinct score, from the highest down, with counts of the rows that reach it."""

    scores: np.ndarray
    answered: np.ndarray
    right: np.ndarray
    rows: int

    @classmethod
    def of(cls, scores: np.ndarray, right: np.ndarray, rows: int) -> Self:
        """From each answer's score, and whether it is right. `rows` counts unanswered ones too."""
        negated, level, sizes = np.unique(-scores, return_inverse=True, return_counts=True)
        return cls(-negated, sizes.cumsum(), np.bincount(level, right).cumsum(), rows)

    def at(self, min_score: float) -> dict[str, Any]:
        reached = int(np.count_nonzero(self.scores >= min_score))
        answered = int(self.answered[reached - 1]) if reached else 0
        right = int(self.right[reached - 1]) if reached else 0
        return {
            "min_score": min_score,
            "coverage": answered / self.rows,
            "precision": right / answered if answered else None,
            "precision_interval": list(wilson_interval(right, answered)),
            "answered": answered,
        }

    def assured(self) -> np.ndarray:
        """At each score, the lower end of the precision's interval."""
        counts = zip(self.right.tolist(), self.answered.tolist(), strict=True)
        return np.array([wilson_interval(right, answered)[0] for right, answered in counts])

    def threshold(self, target: float) -> float | None:
        """The lowest one that assures this precision, and so leaves a margin for new rows."""
        passing = np.flatnonzero(self.assured() >= target)
        return self._short_threshold(passing[-1]) if len(passing) else None

    def points(self, chosen: float | None) -> list[dict[str, Any]]:
        """Even steps of coverage, from the least, with the chosen threshold among them."""
        steps = self.answered[-1:] * np.arange(1, CURVE_POINTS + 1)[:, None] / CURVE_POINTS
        levels = set(np.searchsorted(self.answered, steps.ravel()).tolist())
        thresholds = [*map(self._short_threshold, levels), *([] if chosen is None else [chosen])]
        by_count = {point["answered"]: point for point in map(self.at, thresholds)}
        return [by_count[count] for count in sorted(by_count) if count]

    def _short_threshold(self, level: int) -> float:
        """A number of few digits that the same rows reach, so that it can be copied by hand."""
        score = float(self.scores[level])
        below = self.scores[level + 1] if level + 1 < len(self.scores) else -1
        shortened = (math.floor(score * 10**digits) / 10**digits for digits in range(3, 16))
        return next((short for short in shortened if below < short <= score), score)


def check_abstains(task: Task) -> None:
    if not task.abstains:
        raise UsageError(
            f"--min-score and --target-precision do not apply to the task {task.name}. They are "
            "for a model with one scored answer: classify, choice or qa."
        )


def answer_curve(task: Task, examples: Sequence[Example], answers: Sequence[Any]) -> Curve:
    """`task` must know the examples' labels."""
    # A question that the model finds unanswerable has no answer at any threshold.
    given = [(e, a) for e, a in zip(examples, answers, strict=True) if task.decision(a) is not None]
    scores = np.array([answer.score for _, answer in given], np.float64)
    return Curve.of(scores, np.array([task.is_right(*row) for row in given], bool), len(examples))


def out_of_scope(
    examples: Sequence[Example], answers: Sequence[Any], known: Sequence[bool], min_score: float
) -> dict[str, Any]:
    """How the threshold treats the rows whose label is not `known`, beside the others."""
    answered, inside = np.array([a.score >= min_score for a in answers]), np.array(known)
    return {
        "labels": sorted({str(example.label) for example in compress(examples, ~inside)}),
        "examples": int((~inside).sum()),
        "rejected": float((~answered[~inside]).mean()),
        "in_scope_coverage": float(answered[inside].mean()),
    }


def why_unreachable(curve: Curve, target: float) -> str:
    """For a target that no threshold assures."""
    best = math.floor(1000 * curve.assured().max(initial=0)) / 1000
    needed = math.ceil(Z_95**2 * target / (1 - target))
    return (
        f"No threshold assures a precision of {target:g} on these {curve.rows:,} rows: the most "
        f"that they assure is {best:g}. Even with no mistake it takes {needed:,} answers. "
        "Give a lower --target-precision, or more rows."
    )
