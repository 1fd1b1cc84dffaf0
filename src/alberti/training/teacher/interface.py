"""All that `compress` and `distill` need of a tuned model, whoever runs it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import torch

from alberti.checkpoint import Checkpoint, SplitRecord
from alberti.config import Head
from alberti.data import Example
from alberti.tasks import Item, Task
from alberti.text import Tokenizer
from alberti.training.data import EncodedRows

FEWEST_TIMED, MOST_TIMED = 3, 600  # rows
TIMING_SECONDS = 1


class TeacherOutput(NamedTuple):
    # Both are empty for a labelled row that the teacher was not asked about.
    outputs: np.ndarray = np.empty(0)  # [the teacher's reads, C]; for embeddings, [texts, H]
    states: np.ndarray = np.empty(0)  # [MATCHED, H]: the mean of the rows that it reads


@dataclass(frozen=True, kw_only=True)
class Teacher(ABC):
    name: str  # for the card
    task: Task
    head: Head
    tokenizer: Tokenizer
    record: SplitRecord = field(default_factory=SplitRecord)  # the rows that made it, if known
    model: Checkpoint | None = None  # its weights. Without them, only its outputs can be used.

    @abstractmethod
    def digest(self) -> str:
        """A hash of the weights."""

    @abstractmethod
    def outputs(self, rows: EncodedRows) -> list[np.ndarray]:
        """`[reads, C]` for each row, computed on the CPU."""

    @abstractmethod
    def soft_targets(self, rows: EncodedRows, device: torch.device) -> list[TeacherOutput]:
        """What a student learns from each row."""

    @abstractmethod
    def texts_per_second(self, examples: Sequence[Example]) -> float:
        """The teacher's speed on the CPU, after a warm-up."""

    def for_task(self, task: Task) -> Self:
        """This teacher with other task settings, such as the metric."""
        model = self.model and replace(self.model, task=task.settings())
        return replace(self, task=task, model=model)

    def encode(self, examples: Sequence[Example]) -> EncodedRows:
        return EncodedRows.of(examples, self.task, self.tokenizer)

    def bulk_speed(self, examples: Sequence[Example]) -> float:
        """Texts a second, timed on the first examples and corrected to the mean length of all."""
        count = TIMING_SECONDS * self.texts_per_second(examples[:FEWEST_TIMED])
        rows = self.encode(examples)
        timed = rows.first(int(np.clip(count, FEWEST_TIMED, MOST_TIMED)))
        length = (timed.tokens / len(timed)) / (rows.tokens / len(rows))
        return self.texts_per_second(timed.examples) * length


def pooled_outputs(task: Task, item: Item, outputs: np.ndarray) -> np.ndarray:
    """An embedder's outputs as one vector for each text of the row. Other outputs are unchanged."""
    if task.head_kind != "pool":
        return outputs
    return np.stack([part.mean(0) for part in np.split(outputs, [item.layout]) if len(part)])
