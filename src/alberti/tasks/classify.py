"""Classification: one label for a text or a pair."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from alberti.data import Dataset, Example, LabelKind
from alberti.errors import DataError, UsageError
from alberti.tasks import metrics, ranking
from alberti.tasks.calibration import Tempered, log_odds, softmax, softmax_temperature
from alberti.tasks.labels import (
    LabelScore,
    label_numbers,
    label_table,
    positive_label,
    sorted_labels,
    with_shares,
)
from alberti.tasks.parts.answering import Answer, AnswerOptions, Item, WordWeight
from alberti.tasks.parts.scoring import Scores
from alberti.tasks.parts.supervision import Target
from alberti.tasks.sequence import SequenceTask

CONFUSIONS = 10


@dataclass(frozen=True, repr=False)
class Classification(Answer):
    label: str | None  # None if the best score is under `min_score`
    score: float
    top: list[LabelScore] | None = None
    depth: int | None = None  # the passes that it took, if the model lets texts leave early
    explanation: list[WordWeight] | None = None
    pair_explanation: list[WordWeight] | None = None
    explanation_note: str | None = None


@dataclass(frozen=True, kw_only=True)
class Classify(SequenceTask, Tempered):
    name = "classify"
    title = "Text classifier"
    label_kind = LabelKind.CLASS
    loss_kind = "softmax"
    metrics = ("macro_f1", "accuracy", "matthews", "f1", *ranking.METRICS)
    abstains = True
    answers_are_labels = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.metric == "f1" and (count := len(self.labels)) > 2:
            raise UsageError(f"--metric f1 is for two labels, not {count}. Use macro_f1.")
        if self.metric in ranking.METRICS and self.labels and self._relevant is None:
            raise UsageError(
                f"--metric {self.metric} needs two labels such as 0 and 1, or grades with "
                "--task regress."
            )

    @cached_property
    def _relevant(self) -> int | None:
        """Of two labels, the one which says that a pair fits."""
        return positive_label(self.labels) if len(self.labels) == 2 else None

    @cached_property
    def _numbers(self) -> dict[Hashable, int]:
        return label_numbers(self.labels)

    def _classes(self, examples: Sequence[Example]) -> np.ndarray:
        return np.array([self._numbers[example.label] for example in examples])

    def for_data(self, dataset: Dataset) -> Self:
        rows = dataset.examples
        labels = sorted_labels(name for e in rows for name in (str(e.label), *dict(e.shares)))
        if len(labels) < 2:
            raise DataError(
                f"{dataset.name} has only one label, {labels[0]!r}, and a classifier needs two. "
                "Add rows with another label, or name the right column with --label-column."
            )
        return replace(super().for_data(dataset), labels=labels)

    def strata(self, examples: Sequence[Example]) -> Sequence[Hashable]:
        return [example.label for example in examples]

    def targets(self, examples: Sequence[Example], items: Sequence[Item]) -> list[Target]:
        if any(example.shares for example in examples):
            return [*map(Target, self._shares(examples))]
        return [Target(np.array(number)) for number in self._classes(examples)]

    def _shares(self, examples: Sequence[Example]) -> np.ndarray:
        """`[rows, labels]`: probabilities."""
        one_hot = self._classes(examples)[:, None] == np.arange(len(self.labels))
        shares = with_shares(self.labels, examples, one_hot)
        return shares / shares.sum(1, keepdims=True)

    def balanced(self, targets: Sequence[Target]) -> list[Target]:
        values = np.stack([target.values for target in targets])
        counts = values.sum(0) if values.ndim > 1 else np.bincount(values)
        weights = len(targets) / np.count_nonzero(counts) / counts.clip(1)
        return [target.weighed(weights) for target in targets]

    def baselines(
        self, train: Sequence[Example], valid: Sequence[Example]
    ) -> dict[str, Sequence[Answer]]:
        majority = Counter(example.label for example in train).most_common(1)[0][0]
        return {"majority class": [Classification(majority, 1.0)] * len(valid)}

    def calibrated(
        self, examples: Sequence[Example], items: Sequence[Item], outputs: Sequence[np.ndarray]
    ) -> Self:
        logits = np.stack([self.logits(rows) for rows in outputs])
        truth = np.stack([target.values for target in self.targets(examples, items)])
        return replace(self, temperature=softmax_temperature(logits, truth))

    def scores(self, logits: np.ndarray) -> np.ndarray:
        return softmax(logits / self.temperature)

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return self.scores(self.logits(outputs))

    def answer(
        self, example: Example, item: Item, outputs: np.ndarray, options: AnswerOptions
    ) -> Classification:
        scores = self.probabilities(outputs)
        best, top = int(scores.argmax()), None
        if options.top_k:
            order = np.argsort(-scores, kind="stable")[: options.top_k]
            top = [LabelScore(self.labels[i], float(scores[i])) for i in order]
        score = float(scores[best])
        label = self.labels[best] if score >= (self.least_score(options, best) or 0) else None
        return Classification(label, score, top)

    def support(self, outputs: np.ndarray, variants: Sequence[np.ndarray]) -> np.ndarray:
        logits = np.stack([*map(self.logits, variants)]) / self.temperature
        return log_odds(logits, int(self.logits(outputs).argmax()))

    def score(self, examples: Sequence[Example], answers: Sequence[Classification]) -> Scores:
        predicted = np.array([self._numbers[answer.label] for answer in answers])
        # Among thousands of labels, only those that occur are worth a row and a column.
        occurring, both = np.unique([self._classes(examples), predicted], return_inverse=True)
        truth, predicted = both.reshape(2, -1)
        matrix = metrics.confusion(truth, predicted, len(occurring))
        counts = np.zeros((3, len(self.labels)), np.int64)
        counts[:, occurring] = matrix.diagonal(), matrix.sum(0), matrix.sum(1)
        table = label_table(self.labels, *counts)
        rows, columns = np.nonzero(matrix - np.diag(matrix.diagonal()))
        worst = np.argsort(-matrix[rows, columns], kind="stable")[:CONFUSIONS]
        named_only = [self.labels[number] in self.named_only for number in occurring]
        scores: Scores = {
            "accuracy": metrics.accuracy(matrix),
            "macro_f1": metrics.macro_f1(matrix, named_only),
            "matthews": metrics.matthews(matrix),
        }
        if len(self.labels) == 2:  # of the second label, as GLUE scores MRPC and QQP
            scores["f1"] = table[1]["f1"]
            scores |= self._order_scores(examples, answers)
        return scores | {
            "labels": table,
            "confusions": [
                {
                    "label": self.labels[occurring[i]],
                    "predicted": self.labels[occurring[j]],
                    "count": int(matrix[i, j]),
                }
                for i, j in zip(rows[worst], columns[worst], strict=True)
            ],
        }

    def _order_scores(
        self, examples: Sequence[Example], answers: Sequence[Classification]
    ) -> Scores:
        """For two labels: how well the scores order the rows, whatever the threshold."""
        second = self._classes(examples) == 1
        # An answer's score is at least a half. With the sign of its label, it orders the rows.
        values = np.array([(a.score - 0.5) * (2 * self._numbers[a.label] - 1) for a in answers])
        scores: Scores = {}
        if second.any() and not second.all():
            scores["roc_auc"] = metrics.roc_auc(second, values)
            scores["average_precision"] = metrics.average_precision(second, values)
        if self.ranks(examples):
            grades = (second == self._relevant).astype(np.float64)
            scores |= ranking.score(examples, grades, values if self._relevant else -values)
        return scores

    def ranks(self, examples: Sequence[Example]) -> bool:
        if self._relevant is None:
            return False
        return self.metric in ranking.METRICS or ranking.has_queries(examples)

    def with_labels(self, labels: Sequence[str]) -> Self:
        extra = sorted_labels(label for label in labels if label not in self._numbers)
        return replace(self, labels=self.labels + extra, metric=None, min_scores=())

    def label_names(self, example: Example) -> Sequence[str]:
        return [str(example.label)]

    def decision(self, answer: Classification) -> Hashable:
        return answer.label

    def truth(self, example: Example) -> Hashable:
        return self.labels[self._numbers[example.label]]
