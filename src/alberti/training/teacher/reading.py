"""Reading a teacher and its data, and choosing the rows to judge by."""

import hashlib
import logging
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from alberti.data import Dataset, Example, ReadOptions, Source, parse_number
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
    is_older_run: bool = False,
) -> tuple[Teacher, Split]:
    """Load the teacher `name`, read its data, and hold out the rows to judge by.

    With `prefer_ranking`, a reranker is judged by NDCG unless the settings name a metric. An
    older run, of format 1 or 2, keeps its split, in which near copies may lie on both sides.
    """
    teacher = load_teacher(name, settings.task)

    # Read the files, and settle the task by what they hold.
    task, record = with_label_names(teacher.task, sources.reading.label_names), teacher.record
    task = replace(task, metric=settings.metric or task.metric or task.metrics[0])
    files = [_read(sources.data, task, sources.reading)]
    task = _with_text_count(task, files[0])
    if sources.valid is not None:
        files.append(_read(sources.valid, task, replace(sources.reading, group_column=None)))
    if task.head_kind == "pool" and (graded := [f for f in files if isinstance(f, Dataset)]):
        task = task.for_data(graded[0])  # Its labels need not be on the teacher's scale.
    rows = _labelled(files[0], teacher, task, seed)
    usual_metric = task.metric
    if prefer_ranking and not settings.metric:
        task = replace(task, metric=task.main_metric(rows.labelled))

    # Choose the rows to judge by. All others may train a student.
    if sources.valid is None:
        held, warnings = _held_out_rows(rows, teacher, task, seed, near=not is_older_run)
    else:
        given = _labelled(files[1], teacher, task, seed)
        held, seen = given.labelled, sum(trained_on(record, given.labelled))
        warnings = [f"The teacher was trained on {seen:,} rows of {given.name}."] if seen else []
    if problem := _ranking_problem(task, held):
        if task.metric == usual_metric:
            raise DataError(f"{problem}. Give more with --valid, or choose another --metric.")
        warnings.append(f"{problem}, so {usual_metric} is used. Give more with --valid.")
        task = replace(task, metric=usual_metric)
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
    split = replace(
        split, inherited=Inheritance(record), warnings=warnings, is_older_run=is_older_run
    )
    return teacher.for_task(split.task), split


def teacher_identity(teacher: Teacher, split: Split) -> dict[str, Any]:
    """What must be the same for a run to be resumed."""
    train = hashlib.sha256((digest(split.train) + digest(split.unlabelled)).encode()).hexdigest()
    digests = {"train": train, "valid": digest(split.held_out), "teacher": teacher.digest()}
    return digests | {"symbols": not split.is_older_run}


def _with_text_count(task: Task, file: Dataset | _Rows) -> Task:
    """The task with the number of texts in a row, which a model from elsewhere does not store."""
    rows = file.examples if isinstance(file, Dataset) else file.unlabelled
    if task.texts or task.head_kind != "sequence":
        return task
    return replace(task, texts=2 if any(row.pair is not None for row in rows) else 1)


def _ranking_problem(task: Task, held: Sequence[Example]) -> str | None:
    """What is wrong, if the metric ranks and too few queries have candidates of two labels."""
    if task.metric not in ranking.METRICS:
        return None
    count = sum(len({held[row].label for row in rows}) > 1 for rows in ranking.queries(held))
    if count >= FEWEST_QUERIES:
        return None
    return f"Only {count} held-out queries have several candidates, too few for {task.metric}"


def _held_out_rows(
    rows: _Rows, teacher: Teacher, task: Task, seed: int, *, near: bool
) -> tuple[list[Example], list[str]]:
    """The rows to judge by, and any warnings about them.

    Best are rows that did not train the teacher, then those with out-of-fold outputs, then any.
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
        # Hold out about one fold, so that a student trains on as many rows as a fold's model did.
        fold = len(labelled) // FOLDS
        if len(scored) > 1.5 * fold:
            scored = some(scored, max(fold, FEWEST_ROWS))
        warning = (
            "Some cross-validated rows trained the teacher's base, so its outputs flatter the "
            "teacher and the drop may be too high."
        )
        facts = teacher.model.history.get("data", {}) if teacher.model else {}
        return scored, [warning] if facts.get(LEAKED_ROWS) else []
    return some(labelled, size), [MAY_BE_SEEN]


def _read(source: Source, task: Task, reading: ReadOptions) -> Dataset | _Rows:
    """A dataset; or rows that are all unlabelled, if the task can do without labels."""
    if not (needs_no_labels(task) and _is_pairs_of_texts(source)):
        try:
            dataset = task.read(source, reading)
            task.check(dataset)
            return dataset
        except NoLabels:
            if not needs_no_labels(task):
                raise
    name, texts = read_texts(source, task, reading)
    return _Rows(name, [], texts)


def _labelled(file: Dataset | _Rows, teacher: Teacher, task: Task, seed: int) -> _Rows:
    if isinstance(file, Dataset):
        return _Rows(file.name, list(file.examples), [])
    log.info(f"{file.name} has no labels, so the metric is measured against the teacher's scores.")
    labelled, rest = labelled_by_teacher(teacher, task, file.unlabelled, seed)
    return _Rows(file.name, labelled, rest, by_teacher=True)


def _is_pairs_of_texts(source: Source) -> bool:
    """Whether the source is a list of text pairs, which would be misread as (text, label)."""
    return isinstance(source, list) and all(
        isinstance(row, tuple) and len(row) == 2 and parse_number(str(row[1])) is None
        for row in source
    )
