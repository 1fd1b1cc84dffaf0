"""From labelled examples to what a model learns, and to its calibration afterwards."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from alberti.data import Dataset, Example
from alberti.errors import UsageError
from alberti.tasks.parts.answering import Answering, Item

LossKind = Literal["softmax", "sigmoid", "squared", "token", "span", "choice", "cosine"]


class Target(NamedTuple):
    values: np.ndarray  # as the task's kind of loss reads them
    weight: float = 1.0  # its share in the batch's mean loss

    def weighed(self, by_class: np.ndarray) -> "Target":
        """This target with its class's weight. `values` is a class's number, or probabilities."""
        weight = by_class @ self.values if self.values.ndim else by_class[self.values]
        return Target(self.values, float(weight))


class OutputScale(NamedTuple):
    """A new head trains as `scale * output + shift`, which is folded into it when it is saved."""

    shift: np.ndarray | float = 0.0  # [C]
    scale: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Supervision(Answering):
    """What training needs of a task."""

    loss_kind: ClassVar[LossKind]
    keeps_head: ClassVar[bool] = True  # whether a base's head for the same labels is a good start
    fits_decisions: ClassVar[bool] = False  # whether calibration can change an answer
    transfers: ClassVar[bool] = False  # whether a model tuned on other data can do it as it is
    trains_exits: ClassVar[bool] = True  # whether a pruned model learns exits while it is tuned
    is_slow_to_score: ClassVar[bool] = False  # whether a budget should limit the rows scored
    has_global_text: ClassVar[bool] = False  # whether every token must see all of the first text

    @property
    def classifies(self) -> bool:
        """Whether a text gets a class or a set of labels, so that an exit can be sure of it."""
        return self.loss_kind in ("softmax", "sigmoid")

    def for_data(self, dataset: Dataset) -> Self:
        """Take the labels, and whatever else the data decides, from a training set."""
        return replace(
            self,
            texts=1 if dataset.examples[0].pair is None else 2,
            text_columns=dataset.columns.text,
            label_column=dataset.columns.label,
        )

    def for_base(self, settings: Mapping[str, Any]) -> Self:
        """Take what should carry over from a base that has this task too."""
        return self

    def for_speed(self, train: Sequence[Example], *, is_asked: bool, base_knows_it: bool) -> Self:
        """This task, set to skip the parts of its input that the `train` rows show it can spare.

        That happens if it `is_asked`, or if the base did so. `base_knows_it` says that the base
        was tuned for this task.
        """
        return self

    def strata(self, examples: Sequence[Example]) -> Sequence[Hashable]:
        """What the validation part should have in the same proportions as the rest."""
        return [None] * len(examples)

    def leak_key(self, example: Example) -> Example:
        """The example as the split should see it, with a group if it has relatives."""
        return example

    def output_scale(self, examples: Sequence[Example]) -> OutputScale:
        """Where a new head's outputs should start, and how widely they should vary."""
        return OutputScale()

    @abstractmethod
    def targets(self, examples: Sequence[Example], items: Sequence[Item]) -> list[Target]:
        """Each example's training target, in the form that the task's loss reads."""

    def balanced(self, targets: Sequence[Target]) -> list[Target]:
        """The targets, with rare labels weighing as much in all as common ones."""
        raise UsageError(f"--class-weights does not apply to the task {self.name}.")

    def calibrated(
        self, examples: Sequence[Example], items: Sequence[Item], outputs: Sequence[np.ndarray]
    ) -> Self:
        """This task with its temperature or thresholds fitted to these validation rows."""
        return self

    @property
    def refits(self) -> bool:
        """Whether it should be calibrated again once the weights are int8."""
        return False

    def fair_answers(
        self, examples: Sequence[Example], items: Sequence[Item], outputs: Sequence[np.ndarray]
    ) -> list[Any]:
        """Answers fit to be scored: each half of the rows gets thresholds from the other half."""
        if not self.fits_decisions or len(examples) < 2:
            return self.answers(examples, items, outputs)
        answers: list[Any] = [None] * len(examples)
        for own, other in permutations((slice(0, None, 2), slice(1, None, 2))):
            task = self.calibrated(examples[other], items[other], outputs[other])
            answers[own] = task.answers(examples[own], items[own], outputs[own])
        return answers
