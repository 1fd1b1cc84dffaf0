"""Labels with few rows or none: whether they are worth tuning on, and how they are scored."""

import json
from collections.abc import Sequence
from dataclasses import replace

from alberti import checkpoint
from alberti.data import Dataset, Example, Origin
from alberti.errors import DataError
from alberti.tasks import Task
from alberti.training.bases import is_auto
from alberti.training.settings import FitSettings
from alberti.training.split import (
    FEW_ROWS_PER_LABEL,
    FEWEST_ROWS,
    FOLDS,
    Split,
    are_few,
    dealt_folds,
)


def rows_of_names(task: Task, dataset: Dataset, names: Sequence[str]) -> list[Example]:
    """A row for each name, so that the task has it as a label."""
    is_single = (dataset.examples or dataset.unlabelled)[0].pair is None
    if not (dataset.examples or (is_single and task.loss_kind == "softmax")):
        raise DataError(
            f"No row of {dataset.name} has a label, and names alone teach only the task classify "
            "on single texts. Label some rows, or give one --text-column and no --task."
        )
    return [guessed_row(task, name, name) for name in names if is_single and task.classifies]


def is_few_shot(split: Split, settings: FitSettings) -> bool:
    """Whether a frozen sentence encoder, with the names and any unlabelled text, beats tuning."""
    task, rows = split.task, len(split.train)
    if not rows:
        return True
    asks_for_tuning = settings.sets_layers or settings.epochs or settings.max_steps or settings.lr
    if task.loss_kind != "softmax" or task.texts != 1 or asks_for_tuning or settings.recipe:
        return False
    enough = FEW_ROWS_PER_LABEL if split.unlabelled else FEW_ROWS_PER_LABEL / 2
    is_scarce = rows < enough * len(task.labels) or bool(labels_without_rows(split))
    return are_few(rows, task) and is_scarce and embeds_sentences(settings.base)


def few_shot_split(whole: Split, settings: FitSettings) -> Split:
    """Deal the rows into few-shot folds, unless `whole` already holds out those of `--valid`."""
    task, examples, split = whole.task, whole.examples, replace(whole, is_few_shot=True)
    texts = dict(zip(task.labels, split.name_texts(), strict=True))
    if unclear := [name for name in labels_without_rows(split) if not says_something(texts[name])]:
        raise DataError(
            f"No row has the label {unclear[0]!r}, and its name says nothing of its texts. Label "
            "some rows, or give --label-names a file with a line for each label: "
            "`name: description`."
        )
    if split.held_out or len(examples) < FEWEST_ROWS:
        return split
    folds = dealt_folds(task, examples, settings.folds or FOLDS, settings.seed)
    # Copies or groups may link nearly all rows, which leaves a fold too few to train on.
    if not folds or len(examples) - max(map(len, folds)) < 2:
        return split
    return replace(split, folds=folds[:1]) if settings.folds == 0 else split.with_folds(folds)


def labels_without_rows(split: Split) -> list[str]:
    task, found = split.task, set[str]()
    if not task.classifies:
        return []
    for row in split.train:
        found.update(task.label_names(row), dict(row.shares))
    return [name for name in task.labels if name not in found]


def guessed_row(task: Task, label: str, text: str) -> Example:
    cell = label if task.loss_kind == "softmax" else json.dumps([label])
    return Example(text, label=cell, origin=Origin.GUESSED)


def says_something(text: str) -> bool:
    """Whether a label's name can carry meaning. `A` and `17` cannot; one Chinese character can."""
    letters = [letter for letter in text if letter.isalpha()]
    return len(letters) > 1 or not all(letter.isascii() for letter in letters)


def embeds_sentences(base: str) -> bool:
    return is_auto(base) or checkpoint.read_description(base).task.get("name") == "embed"
