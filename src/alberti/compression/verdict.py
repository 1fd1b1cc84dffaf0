"""Whether a faster model keeps the teacher's score, judged by labels on the same rows.

A model's settings are tried in a fixed order from safe to bold, until one fails. So luck cannot
pick a winner from among many, and every held-out row can serve the verdict.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from alberti.analysis.resampling import Score, resampled_scores
from alberti.data import Example
from alberti.tasks import Item, Task

# Margins, in standard errors. See `margin`.
FIRST_MARGIN, STEP_MARGIN, GUARD_MARGIN = 0.4, 1.28, 1.645
GUARDED_EXCESS = 0.02


def margin(teacher: Score, safest: Score, setting: Score) -> float:
    """What is added to a setting's measured drop before it is held against the budget.

    A model's safest setting is tested once, and seldom lies just at the limit, so it gets a small
    margin. With few rows that grows, until a model that is 2 points past the limit would pass one
    time in twenty. Bolder settings are tried until one reaches the limit, so what they lose against
    the safest is bounded at 90%.

    With 700 rows and 7% of disagreements, the standard error is 1 point and the first margin 0.4.
    A setting that changes 2% of the safest one's answers adds 1.28 x 0.53 = 0.7 to that.
    """
    error = teacher.standard_error(safest)
    first = max(FIRST_MARGIN * error, GUARD_MARGIN * error - GUARDED_EXCESS)
    return first if setting is safest else first + STEP_MARGIN * safest.standard_error(setting)


class Step(NamedTuple):
    score: Score
    margin: float
    passed: bool


def climb(teacher: Score, settings: Iterable[Score], allowed: float) -> Iterator[Step]:
    """Each setting in turn, up to the first that fails."""
    safest = None
    for setting in settings:
        safest = safest or setting
        own = margin(teacher, safest, setting)
        step = Step(setting, own, teacher.value - setting.value + own <= allowed)
        yield step
        if not step.passed:
            return


def rounding_passes(teacher: Score, rounded: Score, allowed: float) -> bool:
    """The teacher in plain int8 has the benefit of the doubt: rounding tips ties either way."""
    return teacher.value - rounded.value - teacher.standard_error(rounded) <= allowed


def rows_to_confirm(rows: int, interval: tuple[float, float], allowed: float) -> int | None:
    """How many rows would narrow the interval enough, if the measured drop stayed as it is."""
    drop, spread = (interval[0] + interval[1]) / 2, (interval[1] - interval[0]) / 2
    if (room := allowed - drop) <= allowed / 20:  # so near the limit, it would take millions
        return None
    # Even with no disagreement, the interval reaches 3 / rows: the rule of three.
    if spread <= 3.001 / rows:
        return math.ceil(3 / room)
    return math.ceil(max(3 / room, rows * (spread / room) ** 2))


@dataclass(frozen=True)
class Evaluator:
    """Scores models on the same labelled rows."""

    task: Task
    examples: Sequence[Example]

    def answers(self, items: Sequence[Item], outputs: Sequence[np.ndarray]) -> list[Any]:
        """Where a task fits thresholds to rows, each half of these gets the other half's."""
        return self.task.fair_answers(self.examples, items, outputs)

    def score(self, answers: Sequence[Any]) -> Score:
        return resampled_scores(self.task, self.examples, answers)[str(self.task.metric)]
