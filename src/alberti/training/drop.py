"""What changed answers cost a model's score: by labels, or by the model's own probabilities.

Few answers change when a model is made faster, so labels say little. But the calibrated model says
what each change should cost: for accuracy, its probability for its own answer less that for the
new one. The mean of that is the expected drop. It varies far less, and it needs no labels.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from alberti.tasks import Task
from alberti.training.balance import calibration
from alberti.training.data import Scored, by_item
from alberti.training.linear import LinearTargets

# Seeing no change on a few rows proves little, so the error counts one more row with this cost.
PRIOR_COST = 0.45


def _matthews(hits: Tensor, given: Tensor, true: Tensor) -> Tensor:
    rows = true.sum()
    variances = (rows**2 - given @ given) * (rows**2 - true @ true)
    return (hits.sum() * rows - given @ true) / variances.clamp(1e-9).sqrt()


# From each label's hits, the rows that it was given to, and the rows that truly have it.
METRICS: dict[str | None, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "accuracy": lambda hits, given, true: hits.sum() / true.sum(),
    "micro_f1": lambda hits, given, true: 2 * hits.sum() / (given + true).sum(),
    "macro_f1": lambda hits, given, true: (2 * hits / (given + true)).mean(),
    "f1": lambda hits, given, true: (2 * hits / (given + true))[1],
    "matthews": _matthews,
}


@dataclass(frozen=True)
class Drop:
    """A loss of score with its standard error, and the same for each label's recall."""

    value: float
    error: float
    rows: int
    recall: np.ndarray  # [labels]; empty unless the task classifies
    recall_error: np.ndarray

    def __add__(self, other: "Drop") -> "Drop":
        return Drop(
            self.value + other.value,
            math.hypot(self.error, other.error),
            min(self.rows, other.rows),
            self.recall + other.recall,
            np.hypot(self.recall_error, other.recall_error),
        )


def labelled_drop(task: Task, before: Scored, after: Scored) -> Drop:
    """The drop from `before` to `after`, measured by the labels of the rows that both answered."""
    first, second = before.bootstrapped(task), after.bootstrapped(task)
    recall = error = np.zeros(0)
    if task.classifies:
        truth = LinearTargets.of(task.loss_kind, before.rows.targets(task), len(task.labels)).values
        given_before, given_after = _given(task, before.outputs), _given(task, after.outputs)
        recall, error = _lost_recall(truth, given_before, given_after)
    return Drop(first.value - second.value, first.standard_error(second), first.rows, recall, error)


def has_expected_drop(task: Task) -> bool:
    return task.metric in (METRICS if task.classifies else task.expected_metrics)


@dataclass(frozen=True)
class TaskDropEstimator:
    """The expected drop for tags, numbers and spans, as the task's `change_costs` prices it."""

    task: Task
    judged: Scored

    def sequence_costs(self, logits: np.ndarray) -> np.ndarray:
        """The cost `[sequences]` of answering by `logits` `[reads, C]`, split among windows."""
        items = self.judged.rows.items
        costs = self._costs(by_item(logits, items))
        windows = np.array([len(item.sequences) for item in items])
        return (costs / windows).repeat(windows)

    def drop(self, outputs: Sequence[np.ndarray], least: float = -math.inf) -> Drop:
        # A regression's outputs change smoothly, so no rare large cost can be hiding in them.
        prior = 0 if self.task.loss_kind == "squared" else PRIOR_COST
        return _mean_drop(self._costs(outputs), prior, least, np.zeros(0), np.zeros(0))

    def _costs(self, outputs: Sequence[np.ndarray]) -> np.ndarray:
        rows = self.judged.rows
        return self.task.change_costs(rows.examples, rows.items, self.judged.outputs, outputs)


@dataclass(frozen=True)
class ClassDropEstimator:
    """The expected drop for a classifier, from its probabilities. Arrays are `[texts, labels]`."""

    task: Task
    probabilities: np.ndarray
    given: np.ndarray  # its own answers, as zeros and ones
    gains: np.ndarray  # what giving a label to a text adds to the metric, times the texts
    windows: list[int]  # of each text

    @classmethod
    def of(cls, task: Task, labelled: Scored, judged: Scored, rarity: np.ndarray) -> Self:
        """Calibrate on `labelled`, and linearise the metric around the answers to `judged`.

        A metric that is not in `METRICS` is treated as accuracy, or for sets of labels as micro F1.
        """
        temperature, offsets = calibration(task, labelled, rarity)
        logits = (np.stack([*map(task.logits, judged.outputs)]) + offsets) / temperature
        probabilities = LinearTargets.from_logits(task.loss_kind, logits).values
        given = _given(task, judged.outputs)
        # Each label gets one more average row, since some have none among so few texts.
        hits, predicted, true = (
            torch.tensor(each.sum(0) + each.sum(1).mean() + 1e-6, requires_grad=True)
            for each in (given * probabilities, given, probabilities)
        )
        usual = METRICS["accuracy" if task.loss_kind == "softmax" else "micro_f1"]
        score = METRICS.get(task.metric, usual)(hits, predicted, true)
        per_hit, per_answer = torch.autograd.grad(score, [hits, predicted], materialize_grads=True)
        smoothed_rows = len(given) + len(task.labels)
        gains = (probabilities * per_hit.numpy() + per_answer.numpy()) * smoothed_rows
        return cls(task, probabilities, given, gains, [item.reads for item in judged.rows.items])

    def sequence_costs(self, logits: np.ndarray) -> np.ndarray:
        """The cost `[sequences]` of answering each window's text by that window's `logits`."""
        return self._costs(logits, np.arange(len(self.windows)).repeat(self.windows))

    def drop(self, outputs: Sequence[np.ndarray], least: float = -math.inf) -> Drop:
        logits = np.stack([*map(self.task.logits, outputs)])
        recall = _lost_recall(self.probabilities, self.given, _decisions(self.task, logits))
        return _mean_drop(self._costs(logits, slice(None)), PRIOR_COST, least, *recall)

    def _costs(self, logits: np.ndarray, texts: np.ndarray | slice) -> np.ndarray:
        return ((self.given[texts] - _decisions(self.task, logits)) * self.gains[texts]).sum(-1)


DropEstimator = ClassDropEstimator | TaskDropEstimator


def drop_estimator(
    task: Task, labelled: Scored, judged: Scored, rarity: np.ndarray
) -> DropEstimator:
    """The estimator of the expected drop on the `judged` texts, calibrated on `labelled`."""
    if task.classifies:
        return ClassDropEstimator.of(task, labelled, judged, rarity)
    return TaskDropEstimator(labelled.calibrate(task), judged)


def _mean_drop(
    costs: np.ndarray, prior: float, least: float, recall: np.ndarray, recall_error: np.ndarray
) -> Drop:
    error = math.sqrt(np.square(costs - costs.mean()).sum() + prior**2) / len(costs)
    return Drop(max(least, float(costs.mean())), error, len(costs), recall, recall_error)


def _given(task: Task, outputs: Sequence[np.ndarray]) -> np.ndarray:
    return _decisions(task, np.stack([*map(task.logits, outputs)]))


def _decisions(task: Any, logits: np.ndarray) -> np.ndarray:
    """Ones for the labels that the task answers with, from `[..., labels]`."""
    if task.loss_kind == "sigmoid":
        return (task.scores(logits) >= np.array(task.thresholds or 0.5)).astype(np.float32)
    return (logits.argmax(-1)[..., None] == np.arange(logits.shape[-1])).astype(np.float32)


def _lost_recall(
    truth: np.ndarray, before: np.ndarray, after: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each label's loss of recall `[labels]`, and its standard error."""
    lost, rows = (before - after) * truth, truth.sum(0).clip(1)
    return lost.sum(0) / rows, np.sqrt(np.square(lost).sum(0)) / rows
