"""A teacher with its data: rows to learn from, rows that it never saw, and more text."""

import hashlib
import logging
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from alberti import checkpoint
from alberti.checkpoint import Checkpoint
from alberti.data import Example, ReadOptions, Source
from alberti.data.split import fingerprint
from alberti.engine.network import Network
from alberti.errors import DataError, ModelError
from alberti.tasks import Item, Task, is_assumed, no_head, task_of
from alberti.training.preparation import digest, hold_out
from alberti.training.settings import Settings

log = logging.getLogger("alberti")

FEWEST_HELD, ENOUGH_HELD, MOST_HELD = 20, 1200, 2000


@dataclass(frozen=True)
class TeacherData:
    teacher: Checkpoint
    task: Task
    train: list[Example]
    held: list[Example]  # shuffled
    texts: list[Example]  # without labels, shuffled
    facts: dict[str, Any]
    warnings: list[str]

    def identity(self) -> dict[str, str]:
        texts = hashlib.sha256(digest(self.train).encode() + digest(self.texts).encode())
        weights = self.teacher.digest()
        return {"train": texts.hexdigest(), "valid": digest(self.held), "teacher": weights}

    def row_tokens(self) -> float:
        """In an average row."""
        items = self.task.encode(self.train[:100], self.teacher.tokenizer)
        return sum(item.size for item in items) / len(items)

    def tokens_a_second(self, threads: int) -> float:
        """The teacher's speed on the engine."""
        teacher, task = self.teacher, self.task
        items = first_sequences(task.encode(self.train[:32], teacher.tokenizer), 512)
        network = Network(
            teacher.config, task.head(teacher.config), teacher.weights, threads=threads
        )
        clock = time.perf_counter()
        network.outputs(items)
        return sum(item.size for item in items) / (time.perf_counter() - clock)

    def rows_to_score(self, budget: float, rate: float) -> int:
        """What the teacher scores in a twentieth of the time; in a tenth, if that is few."""
        rows = budget * rate / self.row_tokens() / 20
        count = max(4, int(max(rows, min(ENOUGH_HELD, 2 * rows))))
        if count < len(self.held):
            log.warning(
                f"There is time to judge by only {count:,} of the {len(self.held):,} validation "
                "rows. A larger --time-budget would use more."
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


def load_teacher_data(
    sources: tuple[Source, Source | None, Source | None], settings: Settings, reading: ReadOptions
) -> TeacherData:
    """`sources` are the data, the validation data and unlabelled text. The base is the teacher."""
    source, valid, unlabelled = sources
    teacher = checkpoint.read(settings.base)
    if teacher.int8:
        raise ModelError(f"{settings.base} is int8 and cannot be trained. Give its fp32 original.")
    task = task_of(teacher, settings.base, settings.task)
    if is_assumed(task, teacher, settings.task):
        raise no_head(settings.base)
    task = replace(task, metric=settings.metric or task.metric or task.metrics[0])
    teacher = replace(teacher, head=task.head(teacher.config), task=task.settings())
    dataset = task.read(source, reading)
    task.check(dataset)
    trained, chance = checkpoint.read_split(teacher.folder)["train"], random.Random(settings.seed)
    size, warnings = min(MOST_HELD, max(len(dataset.examples) // 6, 2)), []
    unseen = [e for e in dataset.examples if fingerprint(e) not in trained] if trained else []
    if valid is not None:
        given = task.read(valid, replace(reading, group_column=None))
        task.check(given)
        held = list(given.examples)
        if seen := sum(fingerprint(example) in trained for example in held):
            warnings.append(f"The teacher was trained on {seen:,} rows of {given.name}.")
    elif len(unseen) >= FEWEST_HELD:
        few = len(unseen) <= min(MOST_HELD, len(dataset.examples) // 4)
        held = unseen if few else hold_out(task, unseen, settings.seed, size)[1]
    else:
        held = hold_out(task, dataset.examples, settings.seed, size)[1]
        warnings.append(
            "The teacher may have been trained on the rows held out to judge by, so the "
            "estimated drop may be too high or too low. Give rows that it never saw, with --valid."
        )
    for warning in warnings:
        log.warning(warning)
    texts = []
    if unlabelled is not None:
        own = ReadOptions(encoding=reading.encoding)  # another file, with its own columns
        with task.open(unlabelled, own) as inputs:
            texts = [without_label(example) for example, _ in inputs if example.text]
    apart = {_key(example) for example in held}
    train, texts = ([e for e in side if _key(e) not in apart] for side in (dataset.examples, texts))
    if not train:
        raise DataError(
            f"Every row of {dataset.name} is a validation row. Give others to train on."
        )
    for side in (train, held, texts):
        chance.shuffle(side)
    facts = {"file": dataset.name, "training_rows": len(train), "validation_rows": len(held)}
    return TeacherData(
        teacher, task, train, held, texts, facts | {"unlabelled": len(texts)}, warnings
    )


def without_label(example: Example) -> Example:
    return Example(example.text, example.pair, options=example.options)


def _key(example: Example) -> tuple[str, tuple[str, ...]]:
    return fingerprint(example), example.options
