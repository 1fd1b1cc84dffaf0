"""Regression: one number for a text or a pair."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Self

import numpy as np

from alberti.data import Dataset, Example, LabelKind, parse_number
from alberti.errors import DataError
from alberti.tasks import metrics, ranking
from alberti.tasks.calibration import sigmoid
from alberti.tasks.parts.answering import Answer, AnswerOptions, Item, WordWeight
from alberti.tasks.parts.scoring import Scores
from alberti.tasks.parts.supervision import OutputScale, Target
from alberti.tasks.sequence import SequenceTask


@dataclass(frozen=True, repr=False)
class Regression(Answer):
    value: float
    score: float | None = None  # the value's sigmoid, if the model's settings ask for it
    explanation: list[WordWeight] | None = None
    pair_explanation: list[WordWeight] | None = None
    explanation_note: str | None = None


@dataclass(frozen=True, kw_only=True)
class Regress(SequenceTask):
    name = "regress"
    title = "Regression model"
    label_kind = LabelKind.NUMBER
    loss_kind = "squared"
    metrics = ("spearman", "pearson", "r2", *ranking.METRICS)
    expected_metrics = ("spearman", "pearson", "r2")
    keeps_head = False  # A base's head is in the units of other labels.
    ignores = ("top_k", "min_score", "temperature")

    labels: tuple[str, ...] = ("value",)
    sigmoid: bool = False  # whether an answer has a `score`
    spread: float | None = None  # the mean absolute deviation of the labels that trained it

    @property
    def _gives_logit(self) -> bool:
        """Whether the output is a logit, as that of a cross-encoder from elsewhere is."""
        return self.sigmoid or self.labels != Regress.labels

    @property
    def typical_change(self) -> float:
        """The size of a change in the value that matters, or 0 if that is unknown."""
        return self.spread or (1.0 if self._gives_logit else 0.0)

    def subject(self) -> str | None:
        return self.label_column

    def for_data(self, dataset: Dataset) -> Self:
        value_range(dataset)  # It refuses labels that are not numbers, or are all the same.
        values = numbers(dataset.examples)
        return replace(super().for_data(dataset), spread=float(abs(values - values.mean()).mean()))

    def check(self, dataset: Dataset) -> None:
        check_numbers(dataset)

    def output_scale(self, examples: Sequence[Example]) -> OutputScale:
        """The head learns standard scores, so that prices train as well as stars."""
        values = numbers(examples)
        return OutputScale(values.mean(keepdims=True), float(values.std()))

    def targets(self, examples: Sequence[Example], items: Sequence[Item]) -> list[Target]:
        return [Target(np.array([value], np.float32)) for value in numbers(examples)]

    def baselines(
        self, train: Sequence[Example], valid: Sequence[Example]
    ) -> dict[str, Sequence[Answer]]:
        return {"mean value": [Regression(fmean(numbers(train)))] * len(valid)}

    def scores(self, logits: np.ndarray) -> np.ndarray:
        return sigmoid(logits) if self._gives_logit else logits

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        if not self._gives_logit:
            return super().probabilities(outputs)
        return sigmoid(self.logits(outputs))

    def answer(
        self, example: Example, item: Item, outputs: np.ndarray, options: AnswerOptions
    ) -> Regression:
        logits = self.logits(outputs)
        return Regression(float(logits[0]), float(sigmoid(logits)[0]) if self.sigmoid else None)

    def support(self, outputs: np.ndarray, variants: Sequence[np.ndarray]) -> np.ndarray:
        """The value itself, so that a positive weight raises it."""
        return np.array([self.logits(rows)[0] for rows in variants], np.float64)

    def score(self, examples: Sequence[Example], answers: Sequence[Regression]) -> Scores:
        truth, values = numbers(examples), np.array([answer.value for answer in answers])
        scores: Scores = ranking.score(examples, truth, values) if self.ranks(examples) else {}
        is_reranker = bool(scores) and self._gives_logit
        scores["pearson"] = metrics.pearson(truth, values)
        scores["spearman"] = metrics.spearman(truth, values)
        if is_reranker and self.metric != "r2":  # Its output is not in the labels' units.
            return scores
        return scores | {
            "r2": metrics.r_squared(truth, values),
            "mean_absolute_error": float(np.abs(truth - values).mean()),
        }

    def main_metric(self, examples: Sequence[Example]) -> str:
        """NDCG for rows with queries: a pooled correlation says little of each query's order."""
        own = super().main_metric(examples)
        return "ndcg" if own == self.metrics[0] and ranking.has_queries(examples) else own

    def ranks(self, examples: Sequence[Example]) -> bool:
        return self.metric in ranking.METRICS or ranking.has_queries(examples)

    def decision(self, answer: Regression) -> Hashable:
        return answer.value

    def truth(self, example: Example) -> Hashable:
        return parse_number(example.label or "")

    def severity(self, example: Example, answer: Regression) -> float:
        return abs(answer.value - float(numbers([example])[0]))

    def change_costs(
        self,
        examples: Sequence[Example],
        items: Sequence[Item],
        own: Sequence[np.ndarray],
        new: Sequence[np.ndarray],
    ) -> np.ndarray:
        """The model's value is its best guess, so any change adds its square to the error."""
        sides = [np.array([self.logits(rows)[0] for rows in side], float) for side in (own, new)]
        if self.metric == "r2":
            return np.square(sides[0] - sides[1]) / (sides[0].var() + 1e-12)
        if self.metric != "pearson":
            sides = [*map(metrics.ranks, sides)]
        before, after = ((side - side.mean()) / (side.std() + 1e-12) for side in sides)
        return np.square(before - after) / 2  # Their mean is 1 less the correlation.

    def agreement(self, first: Sequence[Regression], second: Sequence[Regression]) -> float:
        """The share of the first model's variance that the second one explains."""
        values = (np.array([answer.value for answer in side]) for side in (first, second))
        return max(0.0, metrics.r_squared(*values))


def numbers(examples: Sequence[Example]) -> np.ndarray:
    return np.array([parse_number(example.label or "") for example in examples], np.float64)


def value_range(dataset: Dataset) -> tuple[float, float]:
    check_numbers(dataset)
    values = numbers(dataset.examples)
    if values.min() == values.max():
        raise DataError(
            f"{dataset.name} has only one label, {dataset.examples[0].label!r}, so there is "
            "nothing to learn. Add other values, or name the right column with --label-column."
        )
    return float(values.min()), float(values.max())


def check_numbers(dataset: Dataset) -> None:
    for example in dataset.examples:
        value = parse_number(example.label or "")
        if value is None or abs(value) > 1e15:
            raise DataError(
                f"{dataset.name}, row {example.row}: the label {example.label!r:.80} is not a "
                "number under 1e15. Correct the row, or name another column with --label-column."
            )
