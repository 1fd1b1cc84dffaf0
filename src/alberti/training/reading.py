"""From a user's files to a split, with every check that is cheap."""

import logging
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from alberti import checkpoint, data
from alberti.data import Dataset, Example, ReadOptions, Source
from alberti.data.holdout import fingerprint
from alberti.errors import UsageError
from alberti.tasks import Task, task_named
from alberti.tasks.findings import examine
from alberti.training.bases import is_auto
from alberti.training.data import digest
from alberti.training.settings import FitSettings
from alberti.training.split import Split, hold_out, hold_out_unseen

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
    base = None if is_auto(settings.base) else checkpoint.locate(settings.base, weights=False)
    inherited = checkpoint.read_split(base)
    if given:
        task.check(given)
        train, held = dataset.examples, list(given.examples)
        facts["validation_file"] = given.name
    else:
        train, held = hold_out(task, dataset.examples, settings.seed)
        # A resumed run keeps its rows, even if they were chosen without the base's split.
        if (inherited.train or inherited.valid) and digest(train) != resumed_train:
            unseen = hold_out_unseen(task, dataset.examples, settings.seed, inherited)
            train, held = unseen or (train, held)
    random.Random(settings.seed).shuffle(held)
    unlabelled = apart_from(held, read_unlabelled(sources, task))
    return Split.holding_out(
        train, held, task=task, unlabelled=unlabelled, inherited=inherited, facts=facts
    )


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
    task = task.for_data(dataset)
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
