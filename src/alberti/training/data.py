"""Tokenized rows: to train on, or together with a model's outputs for them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from alberti.analysis.resampling import Score, resampled_scores
from alberti.checkpoint import Checkpoint
from alberti.data import Example
from alberti.data.copies import fingerprint
from alberti.tasks import Item, Target, Task
from alberti.text import Tokenizer


@dataclass(frozen=True)
class EncodedRows:
    examples: list[Example]
    items: list[Item]

    @classmethod
    def of(cls, examples: Sequence[Example], task: Task, tokenizer: Tokenizer) -> Self:
        return cls(list(examples), task.encode(examples, tokenizer))

    def __len__(self) -> int:
        return len(self.items)

    def __add__(self, other: "EncodedRows") -> "EncodedRows":
        return EncodedRows(self.examples + other.examples, self.items + other.items)

    @property
    def tokens(self) -> int:
        return sum(item.size for item in self.items)

    def first(self, count: int) -> "EncodedRows":
        return EncodedRows(self.examples[:count], self.items[:count])

    def within(self, tokens: float) -> "EncodedRows":
        """The first rows, as many as fit in this many tokens."""
        return self.first(rows_within([item.size for item in self.items], tokens))

    def rows(self, rows: Sequence[int]) -> "EncodedRows":
        return EncodedRows([self.examples[row] for row in rows], [self.items[row] for row in rows])

    def shuffled(self, seed: int) -> "EncodedRows":
        return self.rows(np.random.default_rng(seed).permutation(len(self)).tolist())

    def targets(self, task: Task, *, balanced: bool = False) -> list[Target]:
        targets = task.targets(self.examples, self.items)
        return task.balanced(targets) if balanced else targets


@dataclass(frozen=True)
class TrainingData:
    """What one run of the loop starts from."""

    base: Checkpoint
    task: Task
    train: EncodedRows
    valid: EncodedRows  # shuffled, so that any first rows are a fair sample


@dataclass(frozen=True)
class Scored:
    """A model's outputs `[reads, C]` for each of some labelled rows."""

    rows: EncodedRows
    outputs: Sequence[np.ndarray]

    @classmethod
    def of_first(cls, rows: EncodedRows, outputs: Sequence[np.ndarray]) -> Self:
        """Pair the outputs with the first rows, as many as there are outputs."""
        return cls(rows.first(len(outputs)), outputs)

    def first(self, count: int) -> "Scored":
        return Scored.of_first(self.rows, self.outputs[:count])

    def answers(self, task: Task) -> list[Any]:
        return task.fair_answers(self.rows.examples, self.rows.items, self.outputs)

    def score(self, task: Task) -> float:
        return task.score(self.rows.examples, self.answers(task))[str(task.metric)]

    def bootstrapped(self, task: Task) -> Score:
        """The score with its resamples, which give standard errors."""
        return resampled_scores(task, self.rows.examples, self.answers(task))[str(task.metric)]

    def is_constant(self, task: Task) -> bool:
        return task.is_constant(self.rows.examples, self.answers(task))

    def calibrate(self, task: Task) -> Task:
        return task.calibrated(self.rows.examples, self.rows.items, self.outputs)


def rows_within(sizes: Sequence[int], tokens: float) -> int:
    """How many of the first rows fit in this many tokens; at least one."""
    return max(1, int(np.searchsorted(np.cumsum(sizes), tokens, "right")))


def by_item(array: np.ndarray, items: Sequence[Item], axis: int = 0) -> list[np.ndarray]:
    """Split an array with an entry for each read into one array for each item."""
    return np.split(array, np.cumsum([item.reads for item in items])[:-1], axis)


def distinct(examples: Sequence[Example]) -> list[Example]:
    """One example for each fingerprint."""
    return list({fingerprint(row): row for row in examples}.values())


def digest(examples: Sequence[Example]) -> str:
    return hashlib.sha256(ascii([example.content() for example in examples]).encode()).hexdigest()
