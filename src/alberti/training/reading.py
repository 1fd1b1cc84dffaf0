"""From a user's files to a split, with every check that is cheap."""

import logging
import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from alberti import data
from alberti.data import Dataset, Example, ReadOptions, Source
from alberti.data.copies import fingerprint
from alberti.errors import DataError, UsageError
from alberti.machine import cpu_count
from alberti.tasks import Task, task_named
from alberti.tasks.findings import examine
from alberti.training.bases import is_auto
from alberti.training.data import digest
from alberti.training.inheritance import Inheritance
from alberti.training.settings import FitSettings
from alberti.training.split import Split, hold_out

log = logging.getLogger("alberti")


@dataclass(frozen=True)
class Sources:
    """The rows that the user has named, and how to read them."""

    data: Source
    valid: Source | None
    unlabelled: Source | None
    reading: ReadOptions


def read_split(sources: Sources, settings: FitSettings, resumed_train: str | None = None) -> Split:
    """A hold-out. `resumed_train` is the `digest` of the training rows of a run being resumed."""
    task, dataset = read_training_set(sources.data, settings, sources.reading)
    _check_settings_apply(task, settings, has_valid=sources.valid is not None)
    given = None
    if sources.valid is not None:
        given = task.read(sources.valid, replace(sources.reading, group_column=None))
    findings = examine(task, dataset, given)
    for warning in findings.warnings:
        log.warning(warning)
    facts: dict[str, Any] = {
        "file": dataset.name,
        "text_columns": dataset.columns.text,
        "label_column": dataset.columns.label,
        "rows_skipped": {reason: len(rows) for reason, rows in dataset.skipped.items()},
        **findings.facts,
    }
    if is_auto(settings.base):
        inherited = Inheritance()
    else:  # With --valid, none of the data's rows is scored.
        scored, threads = [] if given else dataset.examples, settings.threads or cpu_count()
        inherited = Inheritance.of(settings.base, task, scored, threads)
    if inherited.note:
        log.warning(inherited.note)
    if given:
        task.check(given)
        train, held = dataset.examples, list(given.examples)
        facts["validation_file"] = given.name
    else:
        splits = _hold_outs(task, dataset.examples, settings.seed, inherited)
        train, held = first = next(splits)
        if resumed_train:
            same = (each for each in chain([first], splits) if digest(each[0]) == resumed_train)
            train, held = next(same, first)
    random.Random(settings.seed).shuffle(held)
    unlabelled = apart_from(held, read_unlabelled(sources, task))
    task = replace(task, seen=inherited.record.entities)
    split = Split.holding_out(train, held, task=task, unlabelled=unlabelled, facts=facts)
    return replace(split, inherited=inherited, warnings=[inherited.note] if inherited.note else [])


def _hold_outs(
    task: Task, examples: Sequence[Example], seed: int, inherited: Inheritance
) -> Iterator[tuple[list[Example], list[Example]]]:
    """The split to use; then those of runs in format 2 and 1, which keep theirs when resumed."""
    record, strata = inherited.record, task.strata(examples)
    keys = [*map(fingerprint, examples)] if record.train or record.valid else []
    validated = {row for row, key in enumerate(keys) if key in record.valid}
    unscored = inherited.unscored_rows(examples)
    try:
        yield hold_out(task, examples, seed, train_only=unscored, preferred=validated)
    except DataError:  # Groups may tie all the other rows to the unscored ones.
        yield hold_out(task, examples, seed)
    have_unseen = {strata[row] for row, key in enumerate(keys) if key not in record.train}
    seen = {
        row for row, key in enumerate(keys) if key in record.train and strata[row] in have_unseen
    }
    with suppress(DataError):
        yield hold_out(task, examples, seed, train_only=seen, preferred=validated, near=False)
    yield hold_out(task, examples, seed, near=False)


def read_training_set(
    source: Source, settings: FitSettings, reading: ReadOptions
) -> tuple[Task, Dataset]:
    """Read the data and find its task."""
    if settings.task:
        kind = task_named(settings.task)
        dataset = kind().read(source, reading)
    else:
        dataset = data.read_labelled(source, reading)
        kind = task_named(dataset.kind)
    task = kind(metric=settings.metric or kind.metrics[0], truncate=settings.truncate)
    task = replace(task.for_data(dataset), numbered_labels=reading.label_names)
    task.check(dataset)
    return task, dataset


def read_unlabelled(sources: Sources, task: Task) -> list[Example]:
    """That is another file, with columns of its own."""
    if sources.unlabelled is None:
        return []
    return read_texts(sources.unlabelled, task, ReadOptions(encoding=sources.reading.encoding))[1]


def read_texts(source: Source, task: Task, reading: ReadOptions) -> tuple[str, list[Example]]:
    """The source's name, and its rows without their labels."""
    with task.open(source, reading) as inputs:
        rows = [Example(row.text, row.pair, options=row.options) for row, _ in inputs if row.text]
        return inputs.name, rows


def apart_from(others: Sequence[Example], rows: Sequence[Example]) -> list[Example]:
    """The `rows` that are no copy of one of the `others`."""
    known = {(fingerprint(row), row.options) for row in others} if rows else set()
    return [row for row in rows if (fingerprint(row), row.options) not in known]


def _check_settings_apply(task: Task, settings: FitSettings, *, has_valid: bool) -> None:
    if settings.folds and has_valid:
        raise UsageError("--folds and --valid are two ways to get a score. Give one of them.")
    if settings.folds and task.head_kind != "sequence":
        raise UsageError(f"--folds does not apply to the task {task.name}.")
    if settings.exit_share and task.loss_kind != "softmax":
        raise UsageError(f"--exit-share does not apply to the task {task.name}.")
    if settings.keep_shape and is_auto(settings.base):
        raise UsageError("--base auto chooses the shape, so --keep-shape needs a named --base.")
