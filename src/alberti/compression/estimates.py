"""How much of the teacher's score a faster model loses, and how sure that is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from alberti.data import Example
from alberti.tasks import Task

# Where two models disagree, the teacher is not always right. Before any label is seen, a quarter
# of a disagreement is taken to be loss, with the weight of 20 observed ones.
PRIOR_HARM, PRIOR_ROWS = 0.25, 20
CHOOSING_ROWS = 60  # the best of many settings owes much to luck, so it is trusted less
ROUNDING_HARM = 0.05  # int8 alone tips near ties, which go either way
RESAMPLES = 200
SHOWN_LABELS = 5


@dataclass(frozen=True)
class Comparison:
    """Two models' answers to the same rows. Those past the `examples` have no labels."""

    task: Task
    examples: Sequence[Example]
    teacher: Sequence[Any]
    student: Sequence[Any]
    only_rounded: bool = False  # whether the student is the teacher in int8

    def score(self, answers: Sequence[Any], rows: Sequence[int] | None = None) -> float:
        rows = range(len(self.examples)) if rows is None else rows
        found = self.task.score([self.examples[i] for i in rows], [answers[i] for i in rows])
        return found[str(self.task.metric)]

    def measured(self, rows: Sequence[int] | None = None) -> float:
        return self.score(self.teacher, rows) - self.score(self.student, rows)

    def steadied(self, *, choosing: bool = False) -> float:
        """The disagreement, from all rows, times the share that is harm, from labelled rows.

        On a few hundred rows the measured drop is mostly luck; agreement is far steadier.
        """
        count = len(self.examples)
        differing = count * (1 - self.task.agreement(self.teacher[:count], self.student[:count]))
        apart = self._disagreement(count)
        harmed = self.measured() * (differing / apart if apart else count)  # of those rows
        prior = ROUNDING_HARM if self.only_rounded else PRIOR_HARM
        weight = CHOOSING_ROWS if choosing else PRIOR_ROWS
        harm = (harmed + prior * weight) / (differing + weight)
        return harm * (self._disagreement(len(self.teacher)) if self.teacher[count:] else apart)

    def _disagreement(self, count: int) -> float:
        """On the first rows, in the metric's units.

        Few rows hold an entity or a rare label, so a few changed rows can cost many points of F1.
        """
        task, teacher, student = self.task, self.teacher[:count], self.student[:count]
        by_row, metric = 1 - task.agreement(teacher, student), str(task.metric)
        if metric == "accuracy" or not task.answers_are_labels:
            return by_row
        truth = [task.labelled(Example(""), answer) for answer in teacher]
        return max(by_row, task.score(truth, teacher)[metric] - task.score(truth, student)[metric])

    def is_within(self, allowed: float) -> bool:
        """Both drops must be, unless rows are so few that one of them is worth all that."""
        coarse = allowed * len(self.examples) < 1
        return max(self.steadied(), 0 if coarse else self.measured()) <= allowed + 1e-9

    def interval(self) -> tuple[float, float]:
        """95% of the measured drop, by resampling rows in pairs. It owes nothing to the prior."""
        count, drop = len(self.examples), self.measured()
        draws = np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
        spread = 1.96 * float(np.std([self.measured(rows) for rows in draws.tolist()]))
        spread = max(spread, 3 / count)  # rows that all agree still leave this much room
        return drop - spread, drop + spread

    def lost_recall(self) -> list[dict[str, Any]]:
        """The labels that lost most, if the task has labels."""
        count = len(self.examples)
        before, after = (
            {
                row["label"]: row
                for row in self.task.score(self.examples, side[:count]).get("labels", ())
            }
            for side in (self.teacher, self.student)
        )
        rows = [
            {
                "label": label,
                "teacher": row["recall"],
                "now": after[label]["recall"],
                "rows": row["support"],
            }
            for label, row in before.items()
            if label in after and after[label]["recall"] < row["recall"]
        ]
        return sorted(rows, key=lambda row: row["now"] - row["teacher"])[:SHOWN_LABELS]


def rows_to_confirm(rows: int, interval: tuple[float, float], allowed: float) -> int | None:
    """How many rows would narrow the interval enough, if the measured drop stayed as it is."""
    drop, spread = (interval[0] + interval[1]) / 2, (interval[1] - interval[0]) / 2
    if (room := allowed - drop) <= allowed / 20:  # so near the limit, it would take millions
        return None
    return math.ceil(max(3 / room, rows * (spread / room) ** 2 * (spread > 3.001 / rows)))
