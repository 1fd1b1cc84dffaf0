"""`split.json`: which rows made a model. They are kept as hashes, so it holds no text."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from alberti.errors import ModelError

FILE = "split.json"
SET_KEYS = ("train", "valid", "sketches", "entities")
OUTPUT_KEYS = ("cross_validated", "cross_validated_exits")
# More would be a large part of an int8 model's folder. The lowest hashes are a fair sample, which
# is enough to tell that a file trained the model.
MOST_INT8_ROWS, MOST_INT8_SKETCHES = 100_000, 20_000
Outputs = dict[str, np.ndarray]  # by fingerprint


@dataclass(frozen=True)
class SplitRecord:
    train: set[str] = field(default_factory=set)
    valid: set[str] = field(default_factory=set)
    # For a model that trained on every row, what each row got from a fold's model that did not:
    cross_validated: Outputs = field(default_factory=dict)  # [C]
    cross_validated_exits: Outputs = field(default_factory=dict)  # [1 + passes, windows, C]
    sketches: set[str] = field(default_factory=set)  # of `train`, to tell its near copies
    entities: set[str] = field(default_factory=set)  # hashes of the names that a tagger trained on

    def for_int8(self, valid: set[str]) -> "SplitRecord":
        """The record of the model's int8 copy, which the rows in `valid` calibrated or scored."""
        return SplitRecord(
            {*sorted(self.train)[:MOST_INT8_ROWS]},
            valid - self.train,
            sketches={*sorted(self.sketches)[:MOST_INT8_SKETCHES]},
            entities=self.entities,
        )


def read_split(folder: Path | None) -> SplitRecord:
    """A model that has no such file, as one from elsewhere, gets an empty record."""
    if folder is None or not (path := folder / FILE).is_file():
        return SplitRecord()
    try:
        stored = json.loads(path.read_bytes())
        found: dict[str, Any] = {key: {*map(str, stored.get(key, ()))} for key in SET_KEYS}
        found |= {
            key: {row: np.array(own, np.float32) for row, own in stored.get(key, {}).items()}
            for key in OUTPUT_KEYS
        }
    except (ValueError, AttributeError, TypeError) as error:
        raise ModelError(f"{path} is damaged. Delete it.") from error
    return SplitRecord(**found)


def write_split(record: SplitRecord, folder: Path) -> None:
    stored: dict[str, object] = {key: sorted(getattr(record, key)) for key in SET_KEYS}
    for key in OUTPUT_KEYS:
        if outputs := getattr(record, key):
            stored[key] = {row: own.tolist() for row, own in outputs.items()}
    (folder / FILE).write_text(json.dumps(stored))
