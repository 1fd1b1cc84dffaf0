"""A teacher with its data: rows to learn from, rows that it never saw, and more text."""

import hashlib
import logging
import timeit
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from alberti.checkpoint import Checkpoint
from alberti.config import Config
from alberti.data import Example
from alberti.data.holdout import fingerprint
from alberti.tasks import Item, Task
from alberti.training.reading import digest
from alberti.training.teacher.running import CPU, start_teacher

log = logging.getLogger("alberti")

ENOUGH_ROWS_TO_SCORE = 1200


@dataclass(frozen=True)
class TeacherData:
    name: str  # the teacher's folder or hub id
    teacher: Checkpoint
    task: Task
    train: list[Example]
    held_out: list[Example]  # shuffled
    unlabelled: list[Example]  # shuffled
    facts: dict[str, Any]
    warnings: list[str]
    by_teacher: bool  # whether the labels are the teacher's own scores
    # If the teacher trained on the held-out rows: by fingerprint, their cross-validated outputs.
    cross_validated: dict[str, np.ndarray] = field(default_factory=dict)

    def cross_validated_outputs(self) -> list[np.ndarray] | None:
        """What stands in for the teacher's outputs on the held-out rows, if it trained on those."""
        if not self.cross_validated:
            return None
        return [self.cross_validated[fingerprint(example)] for example in self.held_out]

    def identity(self) -> dict[str, str]:
        texts = hashlib.sha256(digest(self.train).encode() + digest(self.unlabelled).encode())
        weights = self.teacher.digest()
        return {"train": texts.hexdigest(), "valid": digest(self.held_out), "teacher": weights}

    def row_tokens(self) -> float:
        """The teacher's tokens in an average row."""
        items = self.task.encode(self.train[:100], self.teacher.tokenizer)
        return sum(item.size for item in items) / len(items)

    def training_texts(self) -> list[str]:
        rows = [*self.train, *self.unlabelled]
        return [text for row in rows for text in (row.text, row.pair, *row.options) if text]

    def row_flops(self, model: Checkpoint) -> float:
        """What an average row costs this model, in its own tokens."""
        items = self.task_for(model.config).encode(self.train[:100], model.tokenizer)
        lengths = [len(tokens.ids) for item in items for tokens in item.sequences]
        return sum(n * model.config.flops_per_token(n) for n in lengths) / len(items)

    def task_for(self, config: Config) -> Task:
        """The task, for a model that may have fewer positions than the teacher."""
        return replace(self.task, max_length=min(self.task.max_length, config.max_positions))

    def tokens_a_second(self, device: torch.device = CPU) -> float:
        """The teacher's speed, once it is warm."""
        teacher, task = self.teacher, self.task
        items = first_sequences(task.encode(self.train[:32], teacher.tokenizer), 512)
        network = start_teacher(teacher, device)
        seconds = min(timeit.repeat(lambda: network.outputs(items), number=1, repeat=2))
        return sum(item.size for item in items) / seconds

    def rows_to_score(self, budget: float, rate: float) -> int:
        """What the teacher scores in a twentieth of the budget, or in a tenth if that is few.

        `rate` is its tokens a second.
        """
        rows = budget * rate / self.row_tokens() / 20
        count = max(4, int(max(rows, min(ENOUGH_ROWS_TO_SCORE, 2 * rows))))
        if count < len(self.held_out):
            log.warning(
                f"There is time to judge by only {count:,} of the {len(self.held_out):,} "
                "validation rows. A larger --time-budget would use more."
            )
        return count


def first_sequences(items: Sequence[Item], tokens: float) -> list[Item]:
    """Each as an item of its own, until there are this many tokens."""
    found: list[Item] = []
    for sequence in (sequence for item in items for sequence in item.sequences):
        found.append(Item([sequence]))
        if (tokens := tokens - len(sequence.ids)) <= 0:
            break
    return found


def without_label(example: Example) -> Example:
    return Example(example.text, example.pair, options=example.options)
