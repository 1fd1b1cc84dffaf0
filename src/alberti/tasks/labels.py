"""Label sets: their order, their scores, and the error for one that is not in the set."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from alberti.data import Dataset, Example, parse_number
from alberti.data.values import label_number, whole_number
from alberti.errors import DataError
from alberti.tasks.metrics import precision_recall_f1

LISTED = 20
POSITIVE = ("1", "label_1", "true", "yes", "entailment", "relevant", "duplicate", "paraphrase")


@dataclass(frozen=True)
class LabelScore:
    label: str
    score: float


def sorted_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """The distinct labels: numbers by value, so that the label `10` is output 10, then names."""

    def key(label: str) -> tuple[bool, float, str]:
        number = parse_number(label)
        return number is None, number or 0, label

    return tuple(sorted(set(labels), key=key))


def label_numbers(labels: Sequence[str]) -> dict[Hashable, int]:
    # A model saved by transformers without names was trained on the numbers themselves.
    numbers: dict[Hashable, int] = {
        label.removeprefix("LABEL_"): i
        for i, label in enumerate(labels)
        if re.fullmatch(r"LABEL_\d+", label)
    }
    return numbers | {label: i for i, label in enumerate(labels)}


def with_shares(labels: Sequence[str], examples: Sequence[Example], hard: np.ndarray) -> np.ndarray:
    """The targets `hard` `[rows, labels]`, with probabilities in each soft-labelled row."""
    numbers, soft = label_numbers(labels), hard.astype(np.float32)
    for row, example in zip(soft, examples, strict=True):
        if known := {numbers[name]: share for name, share in example.shares if name in numbers}:
            row[:] = 0
            row[[*known]] = [*known.values()]
    return soft


def positive_label(labels: Sequence[str]) -> int | None:
    """The output that says how well a pair fits."""
    if len(labels) == 1:
        return 0
    named = [index for index, label in enumerate(labels) if label.casefold() in POSITIVE]
    if len(named) != 1:
        return None
    # Among more than two numbered labels, 1 is just another class.
    is_numbered = labels[named[0]].casefold() in ("1", "label_1")
    return None if is_numbered and len(labels) > 2 else named[0]


def label_table(
    labels: Sequence[str], hits: np.ndarray, predicted: np.ndarray, actual: np.ndarray
) -> list[dict[str, Any]]:
    """Each label's scores, from its counts."""
    columns = zip(labels, *precision_recall_f1(hits, predicted, actual), actual, strict=True)
    return [
        {
            "label": label,
            "precision": float(p),
            "recall": float(r),
            "f1": float(f),
            "support": int(n),
        }
        for label, p, r, f, n in columns
    ]


def unknown_label(
    dataset: Dataset, example: Example, label: str, known: Sequence[str]
) -> DataError:
    shown = ", ".join(map(repr, known[:LISTED])) + (", ..." if len(known) > LISTED else "")
    remedy = "Correct or remove the row, or name another column with --label-column."
    numbered = [label_number(each) is not None for each in known]
    if whole_number(label) is not None and not any(numbered):
        remedy = "If the numbers stand for those, name them in order from 0 with --label-names."
    elif label_number(label) is None and all(numbered):
        remedy += " To name the model's numbers, give --label-names."
    return DataError(
        f"{dataset.name}, row {example.row}: the model never saw the label {label!r}. It knows "
        f"{shown}. {remedy}"
    )


def listed(labels: Sequence[str], most: int = 3) -> str:
    """List labels as "a, b and c", or only count them if there are more than `most`."""
    if len(labels) > most:
        return f"{len(labels):,} labels"
    if len(labels) < 2:
        return "".join(labels)
    return f"{', '.join(labels[:-1])} and {labels[-1]}"
