"""The rows on which int8 is calibrated, and the others on which it is checked."""

import random
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from alberti.checkpoint import Checkpoint, read_split
from alberti.data import Example
from alberti.data.copies import fingerprint
from alberti.errors import DataError
from alberti.tasks import Task
from alberti.tasks.parts.answering import batches_by_output
from alberti.training.data import EncodedRows

CALIBRATION_ROWS, CALIBRATION_TOKENS = 160, 6_000
CHECK_ROWS, CHECK_TOKENS = 600, 40_000


class Samples(NamedTuple):
    calibration: EncodedRows
    check: EncodedRows
    unseen: list[Example]  # with labels, and not trained on


class Reservoir:
    """A uniform sample of a stream, in fixed memory."""

    def __init__(self, size: int, chance: random.Random) -> None:
        self.rows: list[Example] = []
        self._size, self._chance, self._seen = size, chance, 0

    def add(self, example: Example) -> None:
        self._seen += 1
        if self._seen <= self._size:
            self.rows.append(example)
        elif (place := self._chance.randrange(self._seen)) < self._size:
            self.rows[place] = example


def draw_samples(examples: Iterable[Example], name: str, model: Checkpoint, task: Task) -> Samples:
    """Rows to calibrate on and rows to check on, with no text in both.

    The check takes rows that the model was not trained on first: it is less sure of them,
    so they agree less often, as new texts will.
    """
    trained, chance = read_split(model.folder).train, random.Random(0)
    unseen, others = (Reservoir(CALIBRATION_ROWS + CHECK_ROWS, chance) for _ in range(2))
    for example in map(task.comparable, examples):
        if example.text or example.pair:
            is_unseen = trained and fingerprint(example) not in trained
            (unseen if is_unseen else others).add(example)
    chance.shuffle(others.rows)
    chance.shuffle(unseen.rows)
    rows = list({(fingerprint(e), e.options): e for e in [*unseen.rows, *others.rows]}.values())
    if len(rows) < 2:
        raise DataError(
            f"{name} has too few different texts ({len(rows)}) to calibrate on some and check on "
            "others. Give a few hundred; they need no labels."
        )
    # The unseen rows lie first, so calibration takes its rows from the end.
    cut = len(rows) - min(CALIBRATION_ROWS, max(1, len(rows) // 3))
    calibration = first_rows(rows[cut:][::-1], model, task, CALIBRATION_TOKENS)
    check = first_rows(rows[: min(cut, CHECK_ROWS)], model, task, CHECK_TOKENS, least=50)
    return Samples(calibration, check, [row for row in unseen.rows if row.label is not None])


def first_rows(
    examples: list[Example], model: Checkpoint, task: Task, tokens: float, *, least: int = 8
) -> EncodedRows:
    """The first rows that hold about this many tokens, as far as their outputs fit in memory."""
    items = task.encode(examples, model.tokenizer)
    fitting = int(np.searchsorted(np.cumsum([item.size for item in items]), tokens))
    in_memory = next(batches_by_output(items, task.head(model.config).outputs)).stop
    count = min(in_memory, max(least, fitting))
    return EncodedRows(examples[:count], items[:count])
