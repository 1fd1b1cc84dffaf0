"""Trading coverage for precision: a model answers only where its score reaches a threshold.

Coverage is the share of all rows that get an answer, and precision the share of those answers that
are right. A row whose label the model lacks is out of scope, and any answer to it is wrong.
"""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from statistics import fmean
from typing import Any, Self

import numpy as np

from alberti.data import Example
from alberti.errors import UsageError
from alberti.tasks import Task
from alberti.tasks.labels import LISTED, label_numbers
from alberti.tasks.metrics import Z_95, wilson_interval

log = logging.getLogger("alberti")

CURVE_POINTS = 20

Draws = Sequence[Sequence[int]]  # the rows of each independent draw, as `clusters` gives them


@dataclass(frozen=True)
class Curve:
    """Every distinct score, from the highest down, with counts of the rows that reach it."""

    scores: np.ndarray
    answered: np.ndarray
    right: np.ndarray
    rows: int
    design_effect: float  # how many of these rows count as one independent row

    @classmethod
    def of(cls, scores: np.ndarray, right: np.ndarray, rows: int, draws: Draws = ()) -> Self:
        """The curve of these scores and their correctness. `rows` counts unanswered ones too."""
        negated, level, sizes = np.unique(-scores, return_inverse=True, return_counts=True)
        hits = np.bincount(level, right).cumsum()
        return cls(-negated, sizes.cumsum(), hits, rows, _design_effect(draws))

    def at(self, min_score: float) -> dict[str, Any]:
        reached = int(np.count_nonzero(self.scores >= min_score))
        answered = int(self.answered[reached - 1]) if reached else 0
        right = int(self.right[reached - 1]) if reached else 0
        return {
            "min_score": min_score,
            "coverage": answered / self.rows,
            **_precision(right, answered, self.design_effect),
        }

    def assured(self) -> np.ndarray:
        """At each score, the lower end of the precision's interval."""
        counts = np.stack([self.right, self.answered], 1) / self.design_effect
        return np.array(
            [wilson_interval(right, answered)[0] for right, answered in counts.tolist()]
        )

    def threshold(self, target: float) -> float | None:
        """The lowest threshold at which the precision's whole interval reaches the target."""
        passing = np.flatnonzero(self.assured() >= target)
        return self._short_threshold(passing[-1]) if len(passing) else None

    def rows_needed(self, target: float) -> int | None:
        """How many rows like these would assure the target; None if no threshold is above it."""
        precision = self.right / self.answered
        if not (above := precision > target).any():
            return None
        shares = self.answered[above] / self.rows / self.design_effect
        return math.ceil((answers_needed(target, precision[above]) / shares).min())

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


def answer_curve(
    task: Task, examples: Sequence[Example], answers: Sequence[Any], draws: Draws
) -> Curve:
    """The curve of precision against coverage. `task` must know the examples' labels."""
    # A question that the model finds unanswerable has no answer at any threshold.
    given = [(e, a) for e, a in zip(examples, answers, strict=True) if task.decision(a) is not None]
    scores = np.array([answer.score for _, answer in given], np.float64)
    right = np.array([task.is_right(*row) for row in given], bool)
    return Curve.of(scores, right, len(examples), draws)


def decisions(
    task: Task, examples: Sequence[Example], answers: Sequence[Any], passed: Iterable[Any]
) -> list[frozenset[Any]]:
    """What each row is answered with: nothing, unless it `passed` its threshold.

    A right answer is spelled as the truth is, since a question may have several.
    """
    found = (
        task.truth(example) if task.is_right(example, answer) else task.decision(answer)
        for example, answer in zip(examples, answers, strict=True)
    )
    return [_as_set(own if passes else None) for own, passes in zip(found, passed, strict=True)]


def truths(task: Task, examples: Sequence[Example]) -> list[frozenset[Any]]:
    """What each row should be answered with."""
    return [_as_set(task.truth(example)) for example in examples]


def measured(
    task: Task,
    examples: Sequence[Example],
    given: Sequence[frozenset[Any]],
    known: Sequence[bool],
    draws: Draws,
) -> dict[str, Any]:
    """The precision over all labels given, and the coverage: the share of rows that got any."""
    right = sum(len(own & truth) for own, truth in zip(given, truths(task, examples), strict=True))
    answered = [*map(bool, given)]
    found = _precision(right, sum(map(len, given)), _design_effect(draws))
    return {"coverage": fmean(answered), **found, **out_of_scope(task, examples, answered, known)}


def in_scope(task: Task, examples: Sequence[Example]) -> list[bool]:
    """For each row, false if it has labels and the model knows none of them."""
    if not task.classifies:
        return [True] * len(examples)
    known = label_numbers(task.labels).keys()
    return [not names or not known.isdisjoint(names) for names in map(task.label_names, examples)]


def out_of_scope(
    task: Task, examples: Sequence[Example], answered: Sequence[bool], known: Sequence[bool]
) -> dict[str, Any]:
    """How the rows whose labels are not `known` were treated, if there are any."""
    if all(known):
        return {}
    is_answered, inside = np.array(answered), np.array(known)
    strangers = list(compress(examples, ~inside))
    labels = sorted({name for row in strangers for name in task.label_names(row)})
    log.info(
        f"{len(strangers):,} rows count as out of scope, since the model lacks their labels: "
        f"{', '.join(map(repr, labels[:LISTED]))}."
    )
    found = {
        "labels": labels,
        "examples": len(strangers),
        "rejected": float((~is_answered[~inside]).mean()),
        "in_scope_coverage": float(is_answered[inside].mean()),
    }
    return {"out_of_scope": found}


def answers_needed(target: float, precision: Any = 1.0) -> Any:
    """How many answers of this precision put the whole of its interval above the target."""
    return np.ceil(Z_95**2 * target * (1 - target) / (precision - target) ** 2)


def why_unreachable(curve: Curve, target: float) -> str:
    """An error message, with advice, for a target precision that no threshold assures."""
    best = math.floor(1000 * curve.assured().max(initial=0)) / 1000
    problem = (
        f"No threshold assures a precision of {target:g} on these {curve.rows:,} rows: the most "
        f"that they assure is {best:g}. Even with no mistake it takes "
        f"{answers_needed(target):,.0f} answers"
    )
    if (rows := curve.rows_needed(target)) is None:
        return (
            f"{problem}, and even the surest answers here are wrong too often. Give a lower "
            "--target-precision, or train the model on more rows."
        )
    return (
        f"{problem}, which at this model's rate needs at least {rows:,} rows. Give more rows, or "
        "a lower --target-precision."
    )


def describe_coverage(found: Mapping[str, Any]) -> str:
    """What a threshold was measured to do, as the end of a sentence."""
    if found["precision"] is None:
        return "the model answers no row."
    low, high = found["precision_interval"]
    words = (
        f"the model answers {found['coverage']:.1%} of the rows, and {found['precision']:.1%} of "
        f"those answers are right (95% interval {low:.1%} to {high:.1%})."
    )
    if outside := found.get("out_of_scope"):
        words += (
            f" It rejects {outside['rejected']:.1%} of the {outside['examples']:,} rows that are "
            f"out of scope, and answers {outside['in_scope_coverage']:.1%} of the others."
        )
    return words


def _as_set(decision: Any) -> frozenset[Any]:
    return decision if isinstance(decision, frozenset) else frozenset({decision} - {None})


def _design_effect(draws: Draws) -> float:
    """Kish's design effect, taking the rows of one draw to be right or wrong together."""
    return sum(len(rows) ** 2 for rows in draws) / sum(map(len, draws)) if draws else 1.0


def _precision(right: int, answered: int, design_effect: float) -> dict[str, Any]:
    return {
        "precision": right / answered if answered else None,
        "precision_interval": list(
            wilson_interval(right / design_effect, answered / design_effect)
        ),
        "answered": answered,
    }
