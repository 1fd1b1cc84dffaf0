"""From a user's files to a split, with every check that is cheap."""

import logging
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from alberti import checkpoint, data
from alberti.data import Dataset, Example, Expected, ReadOptions, Source
from alberti.data.columns.finder import NoLabels
from alberti.data.copies import fingerprint
from alberti.data.label_names import DescribedReading
from alberti.data.table import NO_LABEL
from alberti.errors import DataError, UsageError
from alberti.machine import cpu_count
from alberti.tasks import Task, task_named
from alberti.tasks.findings import Findings, are_copies, examine
from alberti.training import scarce_labels
from alberti.training.bases import is_auto
from alberti.training.inheritance import FEWEST_UNSEEN, Inheritance
from alberti.training.settings import ALBERT, FitSettings
from alberti.training.split import Split, hold_out

log = logging.getLogger("alberti")


@dataclass(frozen=True)
class Sources:
    """The rows that the user has named, and how to read them."""

    data: Source
    valid: Source | None
    unlabelled: Source | None
    reading: ReadOptions


@dataclass(frozen=True)
class Rows:
    """The task and the rows that were read from the sources, before they are split."""

    task: Task
    dataset: Dataset
    valid: Dataset | None
    unlabelled: list[Example]
    descriptions: dict[str, str]  # of labels
    findings: Findings

    def inheritance(self, settings: FitSettings, *, scores_data: bool) -> Inheritance:
        """What the base has seen. With `scores_data`, rows of the data will give the score."""
        if is_auto(settings.base):
            return Inheritance()
        scored = self.dataset.examples if scores_data else []
        inherited = Inheritance.of(
            settings.base, self.task, scored, settings.threads or cpu_count()
        )
        if inherited.note:
            log.warning(inherited.note)
        return inherited

    def split(
        self, train: Sequence[Example], held: Sequence[Example], inherited: Inheritance, seed: int
    ) -> Split:
        held, dataset = list(held), self.dataset
        random.Random(seed).shuffle(held)
        facts: dict[str, Any] = {
            "file": dataset.name,
            "text_columns": dataset.columns.text,
            "label_column": dataset.columns.label,
            "rows_skipped": {reason: len(rows) for reason, rows in dataset.skipped.items()},
            **self.findings.facts,
        }
        return Split.holding_out(
            train,
            held,
            task=replace(self.task, seen=inherited.record.entities),
            unlabelled=apart_from([*train, *held], self.unlabelled),
            descriptions=self.descriptions,
            inherited=inherited,
            facts=facts | ({"validation_file": self.valid.name} if self.valid else {}),
            warnings=[inherited.note] if inherited.note else [],
        )


def read_rows(
    sources: Sources,
    settings: FitSettings,
    *,
    semi_supervised: bool = False,
    known: tuple[str, ...] = (),
) -> Rows:
    """Read and check all the sources. The keywords are those of `read_training_set`."""
    reading, valid = sources.reading, None
    task, dataset = read_training_set(
        sources.data, settings, reading, semi_supervised=semi_supervised, known=known
    )
    _check_settings_apply(task, settings, has_valid=sources.valid is not None)
    if sources.valid is not None:
        valid = task.read(sources.valid, replace(reading, group_column=None))
    findings = examine(task, dataset, valid)
    for warning in findings.warnings:
        log.warning(warning)
    if valid:
        task.check(valid)
    unlabelled = read_unlabelled(sources, task)
    given = reading.label_descriptions if isinstance(reading, DescribedReading) else ()
    descriptions = dict(zip(reading.label_names, given, strict=False))
    if semi_supervised:
        unlabelled = dataset.unlabelled + unlabelled
        skipped = {why: rows for why, rows in dataset.skipped.items() if why != NO_LABEL}
        dataset = replace(dataset, skipped=skipped)
    return Rows(task, dataset, valid, unlabelled, descriptions, findings)


def split_rows(rows: Rows, settings: FitSettings) -> Split:
    """Hold out the new rows of `--valid`, or else some of the data. Few-shot data gets folds."""
    seed, examples, valid = settings.seed, rows.dataset.examples, _new_validation_rows(rows)
    inherited = rows.inheritance(settings, scores_data=not valid)
    usable = rows if valid else replace(rows, valid=None)
    split = usable.split(examples, valid, inherited, seed)
    if scarce_labels.is_few_shot(split, settings):
        split = scarce_labels.few_shot_split(split, settings)
    elif not valid:
        try:
            train, held = _hold_out(rows.task, examples, seed, inherited)
        except DataError:
            if not rows.valid:
                raise
            return split_with_overlap(rows, inherited, seed)
        split = usable.split(train, held, inherited, seed)
    if rows.valid and not valid:
        return split.with_warning(
            f"Too few rows of {rows.valid.name} are new to give a score, so it comes from rows of "
            f"{rows.dataset.name} that are held out. Give --valid other rows, or leave it out."
        )
    return split


def split_with_overlap(rows: Rows, inherited: Inheritance, seed: int) -> Split:
    """Hold out all rows of `--valid`, with a warning if some of them are training rows too."""
    assert rows.valid
    split = rows.split(rows.dataset.examples, rows.valid.examples, inherited, seed)
    if not (count := split.facts["overlap_with_valid"]):
        return split
    return split.with_warning(
        f"The score counts {count:,} validation rows that also train the model after all, so new "
        "rows will score lower. Give --valid other rows."
    )


def _new_validation_rows(rows: Rows) -> list[Example]:
    """The rows of `--valid` that are not copies of training rows, or none if they are too few."""
    if rows.valid is None:
        return []
    given, copies = rows.valid.examples, are_copies(rows.valid, rows.dataset)
    new = [row for row, is_copy in zip(given, copies, strict=True) if not is_copy]
    return new if len(new) >= min(FEWEST_UNSEEN, len(given) / 2) else []


def _hold_out(
    task: Task, examples: Sequence[Example], seed: int, inherited: Inheritance
) -> tuple[list[Example], list[Example]]:
    unscored, validated = inherited.unscored_rows(examples), inherited.validated_rows(examples)
    try:
        return hold_out(task, examples, seed, train_only=unscored, preferred=validated)
    except DataError:  # Groups may link every other row to an unscored one.
        return hold_out(task, examples, seed)


def read_training_set(
    source: Source,
    settings: FitSettings,
    reading: ReadOptions,
    *,
    semi_supervised: bool = False,
    known: tuple[str, ...] = (),
) -> tuple[Task, Dataset]:
    """Read the data and find its task. Labels are spelled as those that are `known`.

    If `semi_supervised`, any row may lack a label, and a name in `--label-names` may lack rows.
    """
    names = reading.label_names or _names_of_base(settings)
    expected = task_named(settings.task)().expected(labelled=True) if settings.task else Expected()
    expected = replace(expected, labels=known, numbered_labels=names)
    dataset = data.read_labelled(source, reading, expected, partly=semi_supervised)
    if not (dataset.examples or reading.label_names):
        raise NoLabels(
            f"Found no labels in {dataset.name}. Name their column with --label-column. If no row "
            "is labelled yet, list the labels that you want with --label-names a,b,c."
        )
    kind = task_named(settings.task or dataset.kind)
    task = kind(metric=settings.metric or kind.metrics[0], truncate=settings.truncate)
    examples = list(dataset.examples)
    if semi_supervised:
        examples += scarce_labels.rows_of_names(task, dataset, reading.label_names)
    task = task.for_data(replace(dataset, examples=examples))
    task.check(dataset)
    # The names that a base was fitted with are kept only if they are still the labels.
    is_named = reading.label_names or (task.labels and {*task.known_labels} <= {*names})
    return replace(task, numbered_labels=names if is_named else ()), dataset


def _names_of_base(settings: FitSettings) -> tuple[str, ...]:
    """The `--label-names` that the base was fitted with, by which it read a file's numbers."""
    if settings.base == ALBERT or is_auto(settings.base):  # They have none to download.
        return ()
    stored = checkpoint.read_description(settings.base).task
    is_same_task = settings.task in (None, stored.get("name"))
    return tuple(stored.get("numbered_labels", ())) if is_same_task else ()


def read_unlabelled(sources: Sources, task: Task) -> list[Example]:
    """The texts of `--unlabelled`. That file has its own columns, so only the encoding applies."""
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
