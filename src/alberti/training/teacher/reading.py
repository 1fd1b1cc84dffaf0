"""Reading a teacher and its data, and choosing the rows to judge by."""

import hashlib
import logging
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from alberti.data import Example, ReadOptions, Source, parse_number
from alberti.data.columns.finder import NoLabels
from alberti.data.copies import fingerprint, trained_on
from alberti.errors import DataError
from alberti.tasks import Task, ranking
from alberti.tasks.naming import with_label_names
from alberti.training.data import digest
from alberti.training.inheritance import FEWEST_UNSEEN, Inheritance
from alberti.training.reading import Sources, apart_from, read_texts, read_unlabelled
from alberti.training.report import LEAKED_ROWS
from alberti.training.settings import TaskSettings
from alberti.training.split import FEWEST_ROWS, FOLDS, Split, hold_out
from alberti.training.teacher.agreement_labels import labelled_by_teacher, needs_no_labels
from alberti.training.teacher.interface import Teacher
from alberti.training.teacher.loading import load_teacher

log = logging.getLogger("alberti")

MOST_HELD = 2000
FEWEST_QUERIES = 10
MAY_BE_SEEN = (
    "The teacher may have been trained on the rows held out to judge by, so the estimated drop may "
    "be too high or too low. Give rows that it never saw, with --valid."
)


@dataclass(frozen=True)
class _Rows:
    name: str
    labelled: list[Example]
    unlabelled: list[Example]
    by_teacher: bool = False  # whether the labels are the teacher's own scores


def read_teacher(
    name: str,
    sources: Sources,
    settings: TaskSettings,
    seed: int,
    *,
    prefer_ranking: bool = False,
    earlier: dict[str, Any] | None = None,
) -> tuple[Teacher, Split]:
    """With `prefer_ranking`, a reranker is judged by NDCG unless the settings name a metric.

    `earlier` is the identity of a run that is being resumed.
    """
    teacher = load_teacher(name, settings.task)
    task, record = with_label_names(teacher.task, sources.reading.label_names), teacher.record
    task = pooled = replace(task, metric=settings.metric or task.metric or task.metrics[0])
    rows = _read_rows(sources.data, teacher, task, sources.reading, seed)
    if prefer_ranking and not settings.metric:
        task = replace(task, metric=task.main_metric(rows.labelled))
    if sources.valid is None:
        # A run from before symbols were learned also split near copies, and it keeps its rows.
        near = not earlier or earlier.get("symbols", False)
        held, warnings = _held_out_rows(rows, teacher, task, seed, near=near)
    else:
        ungrouped = replace(sources.reading, group_column=None)
        given = _read_rows(sources.valid, teacher, task, ungrouped, seed)
        held, seen = given.labelled, sum(trained_on(record, given.labelled))
        warnings = [f"The teacher was trained on {seen:,} rows of {given.name}."] if seen else []
    if task.metric in ranking.METRICS and (count := len(_rankable_queries(held))) < FEWEST_QUERIES:
        problem = (
            f"Only {count} held-out queries have several candidates, too few for {task.metric}"
        )
        if task.metric == pooled.metric:
            raise DataError(f"{problem}. Give more with --valid, or choose another --metric.")
        warnings.append(f"{problem}, so {pooled.metric} is used. Give more with --valid.")
        task = pooled
    for warning in warnings:
        log.warning(warning)

    texts = apart_from(held, rows.unlabelled + read_unlabelled(sources, task))
    if not (train := apart_from(held, rows.labelled)):
        raise DataError(f"Every row of {rows.name} is a validation row. Give others to train on.")
    chance = random.Random(seed)
    for side in (train, held, texts):
        chance.shuffle(side)
    if task.metric in ranking.METRICS:  # Only the first rows may be judged, so queries stay whole.
        held = [held[row] for rows in ranking.queries(held) for row in rows]
    facts = {"file": rows.name, "unlabelled": len(texts)}
    task = replace(task, seen=record.entities)
    split = Split.holding_out(train, held, task=task, unlabelled=texts, facts=facts)
    split = replace(split, inherited=Inheritance(record), warnings=warnings)
    return teacher.for_task(split.task), split.resuming(earlier or {})


def teacher_identity(teacher: Teacher, split: Split) -> dict[str, Any]:
    """What must be the same for a run to be resumed."""
    train = hashlib.sha256((digest(split.train) + digest(split.unlabelled)).encode()).hexdigest()
    digests = {"train": train, "valid": digest(split.held_out), "teacher": teacher.digest()}
    return digests | {"symbols": split.learns_symbols}


def _rankable_queries(examples: Sequence[Example]) -> list[list[int]]:
    """Those whose candidates differ in label."""
    found = ranking.queries(examples)
    return [rows for rows in found if len({examples[row].label for row in rows}) > 1]


def _held_out_rows(
    rows: _Rows, teacher: Teacher, task: Task, seed: int, *, near: bool
) -> tuple[list[Example], list[str]]:
    """Rows that did not train the teacher; else those with cross-validated outputs; else any.

    With them come the warnings that they call for.
    """

    def some(examples: Sequence[Example], size: int) -> list[Example]:
        return hold_out(task, examples, seed, max(2, size), near=near)[1]

    labelled, record = rows.labelled, teacher.record
    if rows.by_teacher:
        return some(labelled, len(labelled) // 2), []
    size = min(MOST_HELD, len(labelled) // 6)
    seen = trained_on(record, labelled)
    unseen = [example for example, is_seen in zip(labelled, seen, strict=True) if not is_seen]
    if record.train and len(unseen) >= FEWEST_UNSEEN:
        are_few = len(unseen) <= min(MOST_HELD, len(labelled) // 4)
        return unseen if are_few else some(unseen, size), []
    scored = [e for e in labelled if fingerprint(e) in record.cross_validated]
    if task.head_kind == "sequence" and len(scored) >= FEWEST_ROWS:
        # As many as one fold, so that a student has as many rows as those outputs' model had.
        if len(scored) > 1.5 * (fold := len(labelled) // FOLDS):
            scored = some(scored, max(fold, FEWEST_ROWS))
        warning = (
            "Some cross-validated rows trained the teacher's base, so its outputs flatter the "
            "teacher and the drop may be too high."
        )
        facts = teacher.model.history.get("data", {}) if teacher.model else {}
        return scored, [warning] if facts.get(LEAKED_ROWS) else []
    return some(labelled, size), [MAY_BE_SEEN]


def _read_rows(
    source: Source, teacher: Teacher, task: Task, reading: ReadOptions, seed: int
) -> _Rows:
    if not (needs_no_labels(task) and _is_pairs_of_texts(source)):
        try:
            dataset = task.read(source, reading)
            task.check(dataset)
            return _Rows(dataset.name, list(dataset.examples), [])
        except NoLabels:
            if not needs_no_labels(task):
                raise
    name, texts = read_texts(source, task, reading)
    log.info(f"{name} has no labels, so the metric is measured against the teacher's scores.")
    return _Rows(name, *labelled_by_teacher(teacher, task, texts, seed), by_teacher=True)


def _is_pairs_of_texts(source: Source) -> bool:
    """A list of such pairs would be read as texts with labels, which here must be numbers."""
    return isinstance(source, list) and all(
        isinstance(row, tuple) and len(row) == 2 and parse_number(str(row[1])) is None
        for row in source
    )
