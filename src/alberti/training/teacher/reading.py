"""Reading a teacher and its data, and choosing the rows to judge a student by."""

import logging
import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from alberti import checkpoint
from alberti.checkpoint import Checkpoint
from alberti.checkpoint.folder import read_cross_validated
from alberti.data import Example, ReadOptions, Source, parse_number
from alberti.data.columns.finder import NoLabels
from alberti.data.holdout import count_seen, fingerprint
from alberti.distillation.data import TeacherData, without_label
from alberti.errors import DataError, ModelError
from alberti.tasks import Task, is_assumed, no_head, ranking, task_of
from alberti.training.reading import LEAKED_ROWS, hold_out
from alberti.training.settings import TaskSettings
from alberti.training.split import FOLDS
from alberti.training.teacher.agreement_labels import labelled_by_teacher, needs_no_labels

log = logging.getLogger("alberti")

FEWEST_HELD, MOST_HELD = 20, 2000
FEWEST_CROSS_VALIDATED = 4
FEWEST_QUERIES = 10


@dataclass(frozen=True)
class TeacherSources:
    """What the user has named."""

    teacher: str
    data: Source
    valid: Source | None = None
    unlabelled: Source | None = None


def load_teacher_data(
    sources: TeacherSources,
    settings: TaskSettings,
    reading: ReadOptions,
    seed: int,
    *,
    prefer_ranking: bool = False,
) -> TeacherData:
    """With `prefer_ranking`, a reranker is judged by NDCG unless the settings name a metric."""
    teacher, task = _load_teacher(sources.teacher, settings)
    rows = _read_rows(sources.data, teacher, task, reading, seed)
    pooled = task
    if prefer_ranking and not settings.metric:
        task = replace(task, metric=task.main_metric(rows.labelled))
    if sources.valid is not None:
        ungrouped = replace(reading, group_column=None)
        held_out = _given_rows(_read_rows(sources.valid, teacher, task, ungrouped, seed), teacher)
    else:
        held_out = _held_out_rows(rows, teacher, task, seed)
    held, warnings = held_out.examples, held_out.warnings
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
    if sources.unlabelled is not None:  # another file, with its own columns
        only_encoding = ReadOptions(encoding=reading.encoding)
        texts = texts + _read_texts(sources.unlabelled, task, only_encoding)[1]
    apart = {_key(example) for example in held}
    train, texts = ([e for e in side if _key(e) not in apart] for side in (rows.labelled, texts))
    if not train:
        raise DataError(f"Every row of {rows.name} is a validation row. Give others to train on.")
    chance = random.Random(seed)
    for side in (train, held, texts):
        chance.shuffle(side)
    if task.metric in ranking.METRICS:  # Only the first rows may be judged, so queries stay whole.
        held = [held[row] for rows in ranking.queries(held) for row in rows]
    facts = {"file": rows.name, "training_rows": len(train), "validation_rows": len(held)}
    facts["unlabelled"] = len(texts)
    return TeacherData(
        name=sources.teacher,
        teacher=teacher,
        task=task,
        train=train,
        held_out=held,
        unlabelled=texts,
        facts=facts,
        warnings=warnings,
        by_teacher=rows.by_teacher,
        cross_validated=held_out.cross_validated,
    )


def _rankable_queries(examples: Sequence[Example]) -> list[list[int]]:
    """Those whose candidates differ in label."""
    found = ranking.queries(examples)
    return [rows for rows in found if len({examples[row].label for row in rows}) > 1]


def _load_teacher(name: str, settings: TaskSettings) -> tuple[Checkpoint, Task]:
    teacher = checkpoint.read(name)
    if teacher.int8:
        raise ModelError(f"{name} is int8 and cannot be trained. Give its fp32 original.")
    task = task_of(teacher, name, settings.task)
    if is_assumed(task, teacher, settings.task):
        raise no_head(name)
    task = replace(task, metric=settings.metric or task.metric or task.metrics[0])
    return replace(teacher, head=task.head(teacher.config), task=task.settings()), task


@dataclass(frozen=True)
class _Rows:
    name: str
    labelled: list[Example]
    unlabelled: list[Example]
    by_teacher: bool = False


@dataclass(frozen=True)
class _HeldOut:
    examples: list[Example]
    warnings: list[str] = field(default_factory=list)
    cross_validated: dict[str, np.ndarray] = field(default_factory=dict)


def _given_rows(given: _Rows, teacher: Checkpoint) -> _HeldOut:
    trained = checkpoint.read_split(teacher.folder)["train"]
    if seen := count_seen(given.labelled, trained):
        return _HeldOut(
            given.labelled, [f"The teacher was trained on {seen:,} rows of {given.name}."]
        )
    return _HeldOut(given.labelled)


def _held_out_rows(rows: _Rows, teacher: Checkpoint, task: Task, seed: int) -> _HeldOut:
    """Rows that did not train the teacher; else those with cross-validated outputs; else any."""

    def some(examples: Sequence[Example], size: int) -> list[Example]:
        return hold_out(task, examples, seed, max(2, size))[1]

    labelled = rows.labelled
    if rows.by_teacher:
        return _HeldOut(some(labelled, len(labelled) // 2))
    trained = checkpoint.read_split(teacher.folder)["train"]
    size = min(MOST_HELD, len(labelled) // 6)
    unseen = [e for e in labelled if fingerprint(e) not in trained] if trained else []
    if len(unseen) >= FEWEST_HELD:
        are_few = len(unseen) <= min(MOST_HELD, len(labelled) // 4)
        return _HeldOut(unseen if are_few else some(unseen, size))
    stored = read_cross_validated(teacher.folder) if task.head_kind == "sequence" else {}
    scored = [e for e in labelled if fingerprint(e) in stored]
    if len(scored) >= FEWEST_CROSS_VALIDATED:
        # As many as one fold, so that the student has as many rows as those outputs' model had.
        fold = len(labelled) // FOLDS
        if len(scored) > 1.5 * fold:
            scored = some(scored, max(fold, FEWEST_CROSS_VALIDATED))
        warnings = [
            "The teacher was trained on every row, so its cross-validated outputs stand in for it. "
            "Only a new student can be judged against those. To try the teacher's own exits too, "
            "give rows that it never saw, with --valid."
        ]
        if teacher.history.get("data", {}).get(LEAKED_ROWS):
            warnings.append(
                "Some of those rows trained the teacher's base, so its outputs flatter the teacher "
                "and the drop may be too high."
            )
        return _HeldOut(scored, warnings, stored)
    warning = (
        "The teacher may have been trained on the rows held out to judge by, so the "
        "estimated drop may be too high or too low. Give rows that it never saw, with --valid."
    )
    return _HeldOut(some(labelled, size), [warning])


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


def _key(example: Example) -> tuple[str, tuple[str, ...]]:
    return fingerprint(example), example.options
