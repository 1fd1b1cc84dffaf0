"""A scorer's student learns in the units of the labels, and then answers in its teacher's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from alberti.checkpoint import Checkpoint
from alberti.data import Example
from alberti.tasks import Task, metrics
from alberti.tasks.regress import numbers
from alberti.training.heads.scaling import exit_layers
from alberti.training.linear import Linear
from alberti.training.teacher.interface import TeacherOutput

LEAST_CORRELATION = 0.1  # With a slope near zero, the way back would magnify the student's errors.


@dataclass(frozen=True)
class Units:
    """The change of units `factor * outputs + shift`. The default changes nothing."""

    factor: float = 1.0
    shift: float = 0.0

    @classmethod
    def of_labels(
        cls, task: Task, labelled: Sequence[Example], taught: Sequence[TeacherOutput]
    ) -> Self:
        """For a scorer, the line that best predicts the rows' labels from the teacher's outputs.

        A reranker gives logits where its labels are grades. Taught both as they are, a student
        would answer with a blend that is neither.
        """
        rows = [(row, own) for row, (own, _) in zip(labelled, taught, strict=False) if own.size]
        if task.loss_kind != "squared" or not rows:
            return cls()
        labels = numbers([row for row, _ in rows])
        values = np.array([task.logits(own)[0] for _, own in rows], float)
        if not (labels.std() and values.std()):
            return cls()
        correlation = max(LEAST_CORRELATION, metrics.pearson(labels, values))
        factor = float(correlation * labels.std() / values.std())
        return cls(factor, float(labels.mean() - factor * values.mean()))

    def __call__(self, outputs: np.ndarray) -> np.ndarray:
        return outputs if self == Units() else self.factor * outputs + self.shift

    def inverse(self) -> "Units":
        return Units(1 / self.factor, -self.shift / self.factor)

    def applied_to(self, model: Checkpoint) -> Checkpoint:
        """The model with this change folded into whichever output layers it has."""
        weights = dict(model.weights)
        for layer in exit_layers(model.config):
            if f"{layer}.weight" in weights and self != Units():
                weights |= Linear.of(weights, layer).scaled(self.factor, self.shift).tensors(layer)
        return replace(model, weights=weights)
