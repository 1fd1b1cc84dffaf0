"""Multi-label classification: any number of labels for a text or a pair."""

import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import fmean
from typing import Self

import numpy as np

from alberti.data import Dataset, Example, LabelKind, split_labels
from alberti.errors import DataError, UsageError
from alberti.tasks import metrics
from alberti.tasks.calibration import Tempered, best_temperature, sigmoid
from alberti.tasks.labels import (
    LabelScore,
    label_numbers,
    label_table,
    sorted_labels,
    with_shares,
)
from alberti.tasks.parts.answering import Answer, AnswerOptions, Item, WordWeight
from alberti.tasks.parts.scoring import Scores
from alberti.tasks.parts.supervision import OutputScale, Target
from alberti.tasks.sequence import SequenceTask

THRESHOLDS = np.linspace(0.02, 0.9, 45)
ROWS_FOR_OWN_THRESHOLD = 20  # With fewer validation rows, a label's threshold would fit noise.
MAX_WEIGHT = 20


@dataclass(frozen=True, repr=False)
class Labels(Answer):
    labels: list[LabelScore]  # the best first
    top: list[LabelScore] | None = None
    depth: int | None = None  # as for a class
    explanation: list[WordWeight] | None = None
    pair_explanation: list[WordWeight] | None = None
    explanation_note: str | None = None


@dataclass(frozen=True, kw_only=True)
class MultiLabel(SequenceTask, Tempered):
    name = "multilabel"
    title = "Multi-label classifier"
    label_kind = LabelKind.SET
    loss_kind = "sigmoid"
    metrics = ("macro_f1", "micro_f1", "exact_match")
    fits_decisions = True

    thresholds: tuple[float, ...] = ()  # one for each label; 0.5 if there are none
    averages_windows: bool = False  # True only for a model that format 2 trained in this way.

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.thresholds) not in (0, len(self.labels)):
            raise UsageError("There must be one threshold for each label.")
        if not all(0 < threshold <= 1 for threshold in self.thresholds):
            raise UsageError("thresholds must be more than 0 and at most 1.")

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        """A long text has a label if any of its windows does."""
        return outputs.mean(0) if self.averages_windows else outputs.max(0)

    def _matrix(self, sets: Sequence[Sequence[str]]) -> np.ndarray:
        numbers = label_numbers(self.labels)
        matrix = np.zeros((len(sets), len(self.labels)), bool)
        for row, labels in zip(matrix, sets, strict=True):
            row[[numbers[label] for label in labels]] = True
        return matrix

    def _present(self, examples: Sequence[Example]) -> np.ndarray:
        return self._matrix([*map(self.label_names, examples)])  # [rows, labels]

    def for_data(self, dataset: Dataset) -> Self:
        labels = sorted_labels(
            label for e in dataset.examples for label in (*self.label_names(e), *dict(e.shares))
        )
        if len({frozenset(self.label_names(example)) for example in dataset.examples}) < 2:
            raise DataError(
                f"Every row of {dataset.name} has the same labels, so there is nothing to learn. "
                "Add other rows, or name the right column with --label-column."
            )
        return replace(super().for_data(dataset), labels=labels)

    def strata(self, examples: Sequence[Example]) -> Sequence[Hashable]:
        """Each row's rarest label."""
        present = self._present(examples)
        return (present / present.sum(0).clip(1)).argmax(1).tolist()

    def output_scale(self, examples: Sequence[Example]) -> OutputScale:
        """Start from each label's frequency, which a new head would spend many steps on."""
        share = (self._present(examples).sum(0) + 0.5) / (len(examples) + 1)
        return OutputScale(np.log(share / (1 - share)))

    def targets(self, examples: Sequence[Example], items: Sequence[Item]) -> list[Target]:
        """Each target is `[2, labels]`: the labels' probabilities, and their weights."""
        rows = with_shares(self.labels, examples, self._present(examples))
        return [Target(np.stack([row, np.ones_like(row)])) for row in rows]

    def balanced(self, targets: Sequence[Target]) -> list[Target]:
        present = np.stack([target.values[0] for target in targets])
        counts = present.sum(0).clip(1)
        weights = (counts.max() / counts).clip(max=MAX_WEIGHT)
        return [
            Target(np.stack([row, np.where(row >= 0.5, weights, 1)], dtype="f")) for row in present
        ]

    def baselines(
        self, train: Sequence[Example], valid: Sequence[Example]
    ) -> dict[str, Sequence[Answer]]:
        commonest = self.labels[self._present(train).sum(0).argmax()]
        return {"commonest label": [Labels([LabelScore(commonest, 1.0)])] * len(valid)}

    def calibrated(
        self, examples: Sequence[Example], items: Sequence[Item], outputs: Sequence[np.ndarray]
    ) -> Self:
        logits, present = np.stack([*map(self.logits, outputs)]), self._present(examples)
        against = np.where(present, -logits, logits).astype(np.float64)
        temperature = best_temperature(lambda t: np.logaddexp(0, against / t).sum())
        scores = sigmoid(logits / temperature)
        predicted = np.stack([(scores >= t).sum(0) for t in THRESHOLDS])  # [thresholds, labels]
        hits = np.stack([((scores >= t) & present).sum(0) for t in THRESHOLDS])
        actual = present.sum(0)
        by_label = metrics.precision_recall_f1(hits, predicted, actual)[2]  # [thresholds, labels]
        micro = metrics.precision_recall_f1(hits.sum(1), predicted.sum(1), actual.sum())[2]
        is_macro = self.metric == "macro_f1"
        shared = _peak(by_label.mean(1) if is_macro else micro)
        thresholds = [
            _peak(f1) if is_macro and rows >= ROWS_FOR_OWN_THRESHOLD else shared
            for f1, rows in zip(by_label.T, actual, strict=True)
        ]
        return replace(self, temperature=temperature, thresholds=tuple(thresholds))

    def scores(self, logits: np.ndarray) -> np.ndarray:
        return sigmoid(logits / self.temperature)

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return self.scores(self.logits(outputs))

    def limits(self, options: AnswerOptions = AnswerOptions()) -> np.ndarray:
        least = self.least_score(options)
        own = self.min_scores or self.thresholds or 0.5
        return np.full(len(self.labels), own if least is None else least, np.float64)

    def answer(
        self, example: Example, item: Item, outputs: np.ndarray, options: AnswerOptions
    ) -> Labels:
        scores = self.probabilities(outputs)
        order, passed = np.argsort(-scores, kind="stable"), scores >= self.limits(options)

        def listed(indices: np.ndarray) -> list[LabelScore]:
            return [LabelScore(self.labels[i], float(scores[i])) for i in indices]

        top = listed(order[: options.top_k]) if options.top_k else None
        return Labels(listed(order[passed[order]]), top)

    def support(self, outputs: np.ndarray, variants: Sequence[np.ndarray]) -> np.ndarray:
        """The mean log-odds of the labels given. For no label, those against the likeliest."""
        logits = np.stack([*map(self.logits, variants)]) / self.temperature
        given = self.probabilities(outputs) >= self.limits()
        return logits[:, given].mean(1) if given.any() else -logits.max(1)

    def score(self, examples: Sequence[Example], answers: Sequence[Labels]) -> Scores:
        actual = self._present(examples)
        predicted = self._matrix([[entry.label for entry in a.labels] for a in answers])
        counts = [matrix.sum(0) for matrix in (actual & predicted, predicted, actual)]
        f1 = metrics.precision_recall_f1(*counts)[2]
        named_only = [label in self.named_only for label in self.labels]
        occurring = (np.where(named_only, 0, counts[1]) + counts[2]) > 0
        return {
            "micro_f1": float(metrics.precision_recall_f1(*map(np.sum, counts))[2]),
            "macro_f1": float(f1.sum() / max(1, occurring.sum())),
            "exact_match": float((actual == predicted).all(1).mean()),
            "labels": label_table(self.labels, *counts),
        }

    def with_labels(self, labels: Sequence[str]) -> Self:
        known = label_numbers(self.labels)
        extra = sorted_labels(label for label in labels if label not in known)
        return replace(self, labels=self.labels + extra, metric=None, thresholds=(), min_scores=())

    def labelled(self, example: Example, answer: Labels) -> Example:
        return replace(example, label=json.dumps([entry.label for entry in answer.labels]))

    def label_names(self, example: Example) -> Sequence[str]:
        return _labels_in(example.label or "")

    def decision(self, answer: Labels) -> frozenset[str]:
        return frozenset(entry.label for entry in answer.labels)

    def truth(self, example: Example) -> Hashable:
        return frozenset(self.labels[i] for i in np.flatnonzero(self._present([example])))

    def agreement(self, first: Sequence[Labels], second: Sequence[Labels]) -> float:
        return fmean(map(metrics.overlap, map(self.decision, first), map(self.decision, second)))


@lru_cache(maxsize=4096)  # Resampling scores the same cells hundreds of times.
def _labels_in(cell: str) -> tuple[str, ...]:
    return tuple(split_labels(cell))


def _peak(f1: np.ndarray) -> float:
    """The threshold at the top of a smoothed curve: one lucky point would not hold."""
    smooth = np.convolve(np.pad(f1, 2, "edge"), [1, 2, 3, 2, 1], "valid")
    best = np.flatnonzero(smooth >= smooth.max() - 1e-9)
    return round(float(THRESHOLDS[best[len(best) // 2]]), 2)
