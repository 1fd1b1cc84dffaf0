"""The thresholds that assure a precision on some rows: one for all labels, or one for each.

Texts that are out of scope resemble a few of a model's labels, and the model is as sure of them as
of those labels' own texts. One threshold then has to be so high that little is answered. With a
threshold for each class, only those few are held back.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from alberti.analysis import abstaining
from alberti.analysis.abstaining import Curve
from alberti.analysis.resampling import clusters
from alberti.data import Example, LabelKind
from alberti.tasks import Task
from alberti.tasks.calibration import sigmoid
from alberti.tasks.labels import LISTED, label_numbers

NEVER = 1.0  # the threshold of a label that is not to be given
# One threshold holds better on new out-of-scope text, so a class gets its own only if that
# answers this many times as many rows.
WORTHWHILE = 1.1
FOLDS, NEWTON_STEPS = 10, 25
OFFSET_VARIANCE = 4.0  # see `_offsets`
# Without it, a class that no out-of-scope row resembled would be given however low its score.
LOWEST_OF_A_CLASS = 0.5


@dataclass(frozen=True)
class Thresholds:
    """The thresholds found: `min_score` or `min_scores`, or else the `problem` if none will do."""

    given: list[frozenset[Any]]  # what each row is answered with
    min_score: float | None = None
    min_scores: tuple[float, ...] = ()
    problem: str | None = None
    withheld: dict[str, int] = field(default_factory=dict)  # labels never given, with their rows

    @property
    def answered(self) -> int:
        return sum(map(len, self.given))


@dataclass(frozen=True)
class ThresholdSearch:
    """Finds thresholds that reach the `target` precision on a fixed set of labelled rows."""

    task: Task  # It knows the model's labels, and after them those that only the rows have.
    labels: Sequence[str]  # the model's
    examples: Sequence[Example]
    draws: list[list[int]]  # the rows that are independent of the others
    target: float

    @classmethod
    def of(cls, task: Task, examples: Sequence[Example], target: float) -> Self:
        whole = task.with_labels([name for row in examples for name in task.label_names(row)])
        return cls(whole, task.labels, examples, clusters(whole, examples), target)

    def __call__(self, answers: Sequence[Any]) -> Thresholds:
        """Find the thresholds for `answers` that were given with a `min_score` of 0."""
        if self.task.label_kind == LabelKind.SET:
            return self._for_sets(answers)
        curve = abstaining.answer_curve(self.task, self.examples, answers, self.draws)
        curves, found = [curve], Thresholds([])
        if (min_score := curve.threshold(self.target)) is not None:
            passed = [answer.score >= min_score for answer in answers]
            given = abstaining.decisions(self.task, self.examples, answers, passed)
            found = Thresholds(given, min_score)
        if self.task.label_kind == LabelKind.CLASS:
            curve, each = self._by_class(answers)
            curves.append(curve)
            found = each if each.answered > WORTHWHILE * found.answered else found
        if found.answered:
            return found
        nearest = min(curves, key=lambda own: own.rows_needed(self.target) or math.inf)
        return Thresholds([], problem=abstaining.why_unreachable(nearest, self.target))

    def scores_for(self, chance: float, answers: Sequence[Any]) -> tuple[float, ...]:
        """For each label, the score at which answers like these have this chance of being right."""
        offsets = np.zeros(len(self.labels))
        if self.task.label_kind == LabelKind.CLASS:
            scores, classes, right = self._outcomes(answers)
            offsets = _offsets(_log_odds(scores), classes, right, len(self.labels))
        return tuple(sigmoid(_log_odds(np.array(chance)) - offsets).round(6).tolist())

    def _outcomes(self, answers: Sequence[Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each answer's score, the number of its class, and whether it is right."""
        numbers = label_numbers(self.labels)
        return (
            np.array([answer.score for answer in answers]),
            np.array([numbers[answer.label] for answer in answers]),
            np.array([*map(self.task.is_right, self.examples, answers)]),
        )

    def _by_class(self, answers: Sequence[Any]) -> tuple[Curve, Thresholds]:
        """One threshold on the chance that an answer is right, given its score and its class.

        A row's chance comes from the other folds, so the measured precision is not inflated.
        """
        scores, classes, right = self._outcomes(answers)
        odds, count = _log_odds(scores), len(self.labels)
        chances = np.empty(len(answers))
        for fold in range(FOLDS):
            held = np.zeros(len(answers), bool)
            held[[row for rows in self.draws[fold::FOLDS] for row in rows]] = True
            offsets = _offsets(odds[~held], classes[~held], right[~held], count)
            chances[held] = sigmoid(odds[held] + offsets[classes[held]])
        eligible = scores >= LOWEST_OF_A_CLASS
        curve = Curve.of(chances[eligible], right[eligible], len(answers), self.draws)
        if (least := curve.threshold(self.target)) is None:
            return curve, Thresholds([])
        limits = tuple(max(LOWEST_OF_A_CLASS, own) for own in self.scores_for(least, answers))
        passed = eligible & (chances >= least)
        given = abstaining.decisions(self.task, self.examples, answers, passed)
        return curve, Thresholds(given, min_scores=limits)

    def _for_sets(self, answers: Sequence[Any]) -> Thresholds:
        """Each label is held to the target on its own."""
        truths = abstaining.truths(self.task, self.examples)
        by_row = [{entry.label: entry.score for entry in answer.labels} for answer in answers]
        limits, withheld = {}, {}
        for label in self.labels:
            scores = np.array([own[label] for own in by_row])
            present = np.array([label in truth for truth in truths])
            limit = Curve.of(scores, present, len(answers), self.draws).threshold(self.target)
            limits[label] = NEVER if limit is None else limit
            if limit is None:
                withheld[label] = int(present.sum())
        given = [frozenset(k for k, score in own.items() if score >= limits[k]) for own in by_row]
        found = Thresholds(given, min_scores=tuple(limits.values()), withheld=withheld)
        if len(withheld) < len(limits):
            return found
        return replace(found, given=[], problem=why_withheld(withheld, self.target))


def why_withheld(rows_by_label: dict[str, int], target: float) -> str:
    named = [f"{label!r} ({rows:,})" for label, rows in rows_by_label.items()]
    listed = ", ".join(named[:LISTED])
    if len(named) > LISTED:
        listed += f" and {len(named) - LISTED:,} more"
    return (
        f"No threshold assures a precision of {target:g} for these labels, with their rows: "
        f"{listed}. Even with no mistake a label needs {abstaining.answers_needed(target):,.0f} "
        "rows. Give more rows, or a lower --target-precision."
    )


def _log_odds(scores: np.ndarray) -> np.ndarray:
    scores = scores.clip(1e-12, 1 - 1e-12)
    return np.log(scores / (1 - scores))


def _offsets(odds: np.ndarray, classes: np.ndarray, right: np.ndarray, count: int) -> np.ndarray:
    """`[count]`: a logistic regression in which `sigmoid(odds + offsets[classes])` is `right`.

    The offsets are drawn towards a common value, which a class with few rows stays near.
    """
    common, own = 0.0, np.zeros(count)
    for _ in range(NEWTON_STEPS):
        chances = sigmoid(odds + common + own[classes])
        errors = np.bincount(classes, right - chances, count) - own / OFFSET_VARIANCE
        weights = np.bincount(classes, chances * (1 - chances), count) + 1 / OFFSET_VARIANCE
        own = own + (errors / weights).clip(-1, 1)
        common, own = common + own.mean(), own - own.mean()
    return common + own
