"""A teacher with its data: rows to learn from, rows that it never saw, and more text."""

import hashlib
import logging
import random
import timeit
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from alberti import checkpoint
from alberti.checkpoint import Checkpoint
from alberti.checkpoint.folder import read_cross_validated
from alberti.config import Config
from alberti.data import Example, ReadOptions, Source, parse_number
from alberti.data.columns.finder import NoLabels
from alberti.data.holdout import fingerprint
from alberti.distillation.agreement_labels import labelled_by_teacher, needs_no_labels
from alberti.distillation.teacher import CPU, start_teacher
from alberti.errors import DataError, ModelError
from alberti.tasks import Item, Task, is_assumed, no_head, ranking, task_of
from alberti.training.finetune.folds import FOLDS
from alberti.training.preparation import digest, hold_out
from alberti.training.settings import Settings

log = logging.getLogger("alberti")

FEWEST_HELD, ENOUGH_HELD, MOST_HELD = 20, 1200, 2000
FEWEST_CROSS_VALIDATED = 4
FEWEST_QUERIES = 10


@dataclass(frozen=True)
class TeacherData:
    teacher: Checkpoint
    task: Task
    train: list[Example]
    held: list[Example]  # shuffled
    texts: list[Example]  # without labels, shuffled
    facts: dict[str, Any]
    warnings: list[str]
    by_teacher: bool  # whether the labels are the teacher's own scores
    # If the teacher trained on the held rows: by fingerprint, their cross-validated outputs.
    cross_validated: dict[str, np.ndarray] = field(default_factory=dict)

    def honest_outputs(self) -> list[np.ndarray] | None:
        """What stands in for the teacher's outputs on the held rows, if it trained on those."""
        if not self.cross_validated:
            return None
        return [self.cross_validated[fingerprint(example)] for example in self.held]

    def identity(self) -> dict[str, str]:
        texts = hashlib.sha256(digest(self.train).encode() + digest(self.texts).encode())
        weights = self.teacher.digest()
        return {"train": texts.hexdigest(), "valid": digest(self.held), "teacher": weights}

    def row_tokens(self) -> float:
        """In an average row."""
        items = self.task.encode(self.train[:100], self.teacher.tokenizer)
        return sum(item.size for item in items) / len(items)

    def training_texts(self) -> list[str]:
        rows = [*self.train, *self.texts]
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
    sources: tuple[Source, Source | None, Source | None],
    settings: Settings,
    reading: ReadOptions,
    *,
    prefer_ranking: bool = False,
) -> TeacherData:
    """`sources` are the data, the validation data and unlabelled text. The base is the teacher.

    With `prefer_ranking`, a reranker is judged by NDCG unless the settings name a metric.
    """
    source, valid, unlabelled = sources
    teacher, task = _load_teacher(settings)
    rows = _read_rows(source, teacher, task, reading, settings.seed)
    pooled = task
    if prefer_ranking and not settings.metric:
        task = replace(task, metric=task.main_metric(rows.labelled))
    trained, warnings = checkpoint.read_split(teacher.folder)["train"], []
    unseen = [e for e in rows.labelled if fingerprint(e) not in trained] if trained else []
    size = min(MOST_HELD, max(len(rows.labelled) // 6, 2))
    stored = read_cross_validated(teacher.folder) if task.head_kind == "sequence" else {}
    scored = [e for e in rows.labelled if fingerprint(e) in stored]
    cross_validated = {}
    if valid is not None:
        given = _read_rows(valid, teacher, task, replace(reading, group_column=None), settings.seed)
        held = given.labelled
        if seen := sum(fingerprint(example) in trained for example in held):
            warnings.append(f"The teacher was trained on {seen:,} rows of {given.name}.")
    elif rows.by_teacher:
        held = hold_out(task, rows.labelled, settings.seed, max(2, len(rows.labelled) // 2))[1]
    elif len(unseen) >= FEWEST_HELD:
        few = len(unseen) <= min(MOST_HELD, len(rows.labelled) // 4)
        held = unseen if few else hold_out(task, unseen, settings.seed, size)[1]
    elif len(scored) >= FEWEST_CROSS_VALIDATED:
        # As many as one fold, so that the student has as many rows as those outputs' model had.
        size = len(rows.labelled) // FOLDS
        held = (
            scored
            if len(scored) <= 1.5 * size
            else hold_out(task, scored, settings.seed, max(size, FEWEST_CROSS_VALIDATED))[1]
        )
        cross_validated = stored
        warnings.append(
            "The teacher was trained on every row, so its cross-validated outputs stand in for it. "
            "Only a new student can be judged against those. To try the teacher's own exits too, "
            "give rows that it never saw, with --valid."
        )
    else:
        held = hold_out(task, rows.labelled, settings.seed, size)[1]
        warnings.append(
            "The teacher may have been trained on the rows held out to judge by, so the "
            "estimated drop may be too high or too low. Give rows that it never saw, with --valid."
        )
    if task.metric in ranking.METRICS and (count := len(_rankable_queries(held))) < FEWEST_QUERIES:
        problem = (
            f"Only {count} held-out queries have several candidates, too few for {task.metric}"
        )
        if task.metric == pooled.metric:
            raise DataError(f"{problem}. Give more with --valid, or choose another --metric.")
        warnings.append(f"{problem}, so {pooled.metric} is used. Give more with --valid.")
        task = pooled
    teacher = replace(teacher, task=task.settings())
    for warning in warnings:
        log.warning(warning)
    texts = rows.unlabelled
    if unlabelled is not None:  # another file, with its own columns
        texts = texts + _read_texts(unlabelled, task, ReadOptions(encoding=reading.encoding))[1]
    apart = {_key(example) for example in held}
    train, texts = ([e for e in side if _key(e) not in apart] for side in (rows.labelled, texts))
    if not train:
        raise DataError(f"Every row of {rows.name} is a validation row. Give others to train on.")
    chance = random.Random(settings.seed)
    for side in (train, held, texts):
        chance.shuffle(side)
    if task.metric in ranking.METRICS:  # Only the first rows may be judged, so queries stay whole.
        held = [held[row] for rows in ranking.queries(held) for row in rows]
    facts = {"file": rows.name, "training_rows": len(train), "validation_rows": len(held)}
    facts["unlabelled"] = len(texts)
    return TeacherData(
        teacher, task, train, held, texts, facts, warnings, rows.by_teacher, cross_validated
    )


def _rankable_queries(examples: Sequence[Example]) -> list[list[int]]:
    """Those whose candidates differ in label."""
    found = ranking.queries(examples)
    return [rows for rows in found if len({examples[row].label for row in rows}) > 1]


def _load_teacher(settings: Settings) -> tuple[Checkpoint, Task]:
    teacher = checkpoint.read(settings.base)
    if teacher.int8:
        raise ModelError(f"{settings.base} is int8 and cannot be trained. Give its fp32 original.")
    task = task_of(teacher, settings.base, settings.task)
    if is_assumed(task, teacher, settings.task):
        raise no_head(settings.base)
    task = replace(task, metric=settings.metric or task.metric or task.metrics[0])
    return replace(teacher, head=task.head(teacher.config), task=task.settings()), task


@dataclass(frozen=True)
class _Rows:
    name: str
    labelled: list[Example]
    unlabelled: list[Example]
    by_teacher: bool = False


def _read_rows(
    source: Source, teacher: Checkpoint, task: Task, reading: ReadOptions, seed: int
) -> _Rows:
    if not (needs_no_labels(task) and _is_pairs_of_texts(source)):
        try:
            dataset = task.read(source, reading)
            task.check(dataset)
            return _Rows(dataset.name, list(dataset.examples), [])
        except NoLabels:
            if not needs_no_labels(task):
                raise
    name, texts = _read_texts(source, task, reading)
    log.info(f"{name} has no labels, so the metric is measured against the teacher's scores.")
    return _Rows(name, *labelled_by_teacher(teacher, task, texts, seed), by_teacher=True)


def _is_pairs_of_texts(source: Source) -> bool:
    """A list of such pairs would be read as texts with labels, which here must be numbers."""
    return isinstance(source, list) and all(
        isinstance(row, tuple) and len(row) == 2 and parse_number(str(row[1])) is None
        for row in source
    )


def _read_texts(source: Source, task: Task, reading: ReadOptions) -> tuple[str, list[Example]]:
    with task.open(source, reading) as inputs:
        return inputs.name, [without_label(example) for example, _ in inputs if example.text]


def without_label(example: Example) -> Example:
    return Example(example.text, example.pair, options=example.options)


def _key(example: Example) -> tuple[str, tuple[str, ...]]:
    return fingerprint(example), example.options
