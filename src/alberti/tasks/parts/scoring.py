"""Holding answers against the labels, or against another model's answers."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from alberti.data import Dataset, Example
from alberti.errors import UsageError
from alberti.tasks.labels import label_numbers, unknown_label
from alberti.tasks.parts.answering import Answer, Answering, Item

Scores = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Scoring(Answering):
    """What evaluation and the checks of a faster model need of a task."""

    metrics: ClassVar[tuple[str, ...]]  # the first picks the best model by default
    answers_are_labels: ClassVar[bool] = False  # whether one model can be scored against another
    expected_metrics: ClassVar[tuple[str, ...]] = ()  # those whose drop `change_costs` estimates

    metric: str | None = None
    # The next two are not saved with the settings.
    # The `memorable` parts of the model's training rows, if they are known.
    seen: Set[str] = field(default=frozenset(), compare=False, repr=False)
    # Labels without rows, which macro F1 counts only if a scored row has them.
    named_only: Set[str] = field(default=frozenset(), compare=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.metric is not None and self.metric not in self.metrics:
            raise UsageError(
                f"The task {self.name} has no metric {self.metric!r}. "
                f"Choose from {', '.join(self.metrics)}."
            )

    # Against the labels

    def check(self, dataset: Dataset) -> None:
        """Raise, naming the row, if a label is one that this model cannot be scored on."""
        known = label_numbers(self.known_labels)
        for example in dataset.examples:
            for label in self.label_names(example):
                if label not in known:
                    raise unknown_label(dataset, example, label, self.known_labels)

    @property
    def known_labels(self) -> tuple[str, ...]:
        """The model's labels as the data spells them."""
        return self.labels

    @abstractmethod
    def score(self, examples: Sequence[Example], answers: Sequence[Any]) -> Scores:
        """Each of `metrics` as a float, and any details as lists or tables."""

    def memorable(self, examples: Sequence[Example]) -> set[str]:
        """Hashes of the answers that a model could learn by heart from these rows."""
        return set()

    def caveats(self, scores: Scores) -> list[str]:
        """Sentences for the user, where these scores promise more than new text will give."""
        return []

    def main_metric(self, examples: Sequence[Example]) -> str:
        """The metric to judge a trained model by, on rows like these."""
        return self.metric or self.metrics[0]

    def ranks(self, examples: Sequence[Example]) -> bool:
        """Whether these rows are candidates for queries, so that their order is scored too."""
        return False

    def with_labels(self, labels: Sequence[str]) -> Self:
        """A copy to score answers with, in which these labels may occur too. It cannot answer."""
        return replace(self, metric=None)

    @abstractmethod
    def decision(self, answer: Any) -> Hashable:
        """An answer without its confidence."""

    @abstractmethod
    def truth(self, example: Example) -> Hashable:
        """The right decision."""

    def is_right(self, example: Example, answer: Any) -> bool:
        return self.decision(answer) == self.truth(example)

    def is_constant(self, examples: Sequence[Example], answers: Sequence[Any]) -> bool:
        """Whether the model gave one answer to rows that deserve several."""
        return len(set(map(self.decision, answers))) == 1 < len(set(map(self.truth, examples)))

    def baselines(
        self, train: Sequence[Example], valid: Sequence[Example]
    ) -> dict[str, Sequence[Answer]]:
        """The answers of simple models on `valid`, by name."""
        return {}

    def label_names(self, example: Example) -> Sequence[str]:
        """The labels to count for this row, if the task has a set of them."""
        return ()

    def shown_truth(self, example: Example) -> Any:
        """The label, for a table of wrong answers."""
        return example.label

    def severity(self, example: Example, answer: Any) -> float:
        """How bad a wrong answer is, which orders the table of wrong answers."""
        return getattr(answer, "score", 0.0)

    # Against another model

    def comparable(self, example: Example) -> Example:
        """An unlabelled example, as one on which two models' answers can be compared."""
        return example

    def labelled(self, example: Example, answer: Any) -> Example:
        """The example with an answer as its label. Tasks whose outputs are by token need this."""
        return replace(example, label=str(self.decision(answer)))

    def agreement(self, first: Sequence[Any], second: Sequence[Any]) -> float:
        """How alike two models' answers are, from 0 to 1."""
        pairs = zip(map(self.decision, first), map(self.decision, second), strict=True)
        return sum(a == b for a, b in pairs) / len(first)

    def change_costs(
        self,
        examples: Sequence[Example],
        items: Sequence[Item],
        own: Sequence[np.ndarray],
        new: Sequence[np.ndarray],
    ) -> np.ndarray:
        """What each row's `new` outputs should cost, by the calibrated model's `own` outputs.

        The mean over the rows is the expected drop in any of the `expected_metrics`.
        """
        raise NotImplementedError

    def fidelity(
        self,
        examples: Sequence[Example],
        items: Sequence[Item],
        exact: Sequence[np.ndarray],
        rounded: Sequence[np.ndarray],
    ) -> float:
        """The agreement of a model's int8 copy with it, given the outputs of both."""
        return self.agreement(*(self.answers(examples, items, side) for side in (exact, rounded)))
