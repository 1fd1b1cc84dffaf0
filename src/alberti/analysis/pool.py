"""A pool of texts to choose from: a sample of its unlabelled rows, read in bounded memory."""

import json
import random
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, NamedTuple

from alberti.checkpoint import SplitRecord
from alberti.data.columns import names
from alberti.data.copies import NearCopies, fingerprint, sketch
from alberti.data.example import Example
from alberti.data.read import Inputs
from alberti.data.table import count_rows, log
from alberti.data.values import cell_text
from alberti.errors import DataError

SAMPLE_ROWS = 20_000


class PoolRow(NamedTuple):
    example: Example
    cells: Sequence[Any]
    sketch: str


@dataclass(frozen=True)
class Pool:
    name: str
    header: tuple[str, ...]
    columns_to_fill: tuple[str, ...]  # where a person is to write labels; the pool may lack them
    rows: int  # that have a text
    candidates: list[PoolRow]  # in random order; none is a labelled row or a near copy of one
    labelled: list[Example]  # a sample of the pool's own labelled rows, with their cells as labels
    learned: list[Example]  # a sample of its rows that trained or scored the model


class Sample:
    """The first rows of a random shuffle of all that were added, without near copies."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self._kept: list[tuple[float, PoolRow]] = []  # each with its place in the shuffle
        self._last_place = 1.0
        self.added = 0

    def add(self, example: Example, cells: Sequence[Any] = ()) -> None:
        self.added += 1
        if (place := self._random.random()) < self._last_place:
            self._kept.append((place, PoolRow(example, cells, sketch(example))))
            if len(self._kept) == 2 * SAMPLE_ROWS:
                self._thin()

    def rows(self) -> list[PoolRow]:
        self._thin()
        return [row for _, row in self._kept]

    def _thin(self) -> None:
        shuffled, seen = sorted(self._kept, key=lambda entry: entry[0]), NearCopies()
        self._kept = [entry for entry in shuffled if seen.add_if_new(entry[1].sketch)][:SAMPLE_ROWS]
        if len(self._kept) == SAMPLE_ROWS:
            self._last_place = self._kept[-1][0]


def read_pool(
    inputs: Inputs,
    label_column: Sequence[str | int],
    elsewhere: Sequence[Example],
    model: SplitRecord,
    seed: int,
) -> Pool:
    """The rows `elsewhere` are not to be chosen again, nor those that made the `model`."""
    header, texts = inputs.header, tuple(inputs.header[at] for at in inputs.text_positions)
    to_fill = _columns_to_fill(inputs, label_column)
    # With no column of labels, one such as `intent` has those so far, unless it is full.
    classes = [name for name in header if names.key(name) in names.CLASS and name not in texts]
    is_guess = not label_column and to_fill[0] not in header
    own = classes[:1] if is_guess else [name for name in to_fill if name in header]
    positions, learned_keys = {name: header.index(name) for name in own}, model.train | model.valid

    unlabelled, labelled, learned = Sample(seed), Sample(seed), Sample(seed)
    with tempfile.TemporaryFile("w+") as sketches:  # of every labelled row
        for example, cells in inputs:
            if not example.text.strip():
                continue
            if learned_keys and fingerprint(example) in learned_keys:
                learned.add(example)
            elif label := _label(cells, positions):
                labelled.add(replace(example, label=label), cells)
                print(sketch(example), file=sketches)
            else:
                unlabelled.add(example, cells)
        rows = unlabelled.added + labelled.added + learned.added
        if labelled.added and unlabelled.added:
            log.info(
                f"{inputs.name}: passed over {count_rows(labelled.added)} with a label in "
                f"{own[0]!r}. If the labels are to go elsewhere, give --label-column."
            )
        elif labelled.added and is_guess:
            log.info(f"{inputs.name}: {own[0]!r} is full, so it was not taken for the labels.")
            unlabelled, labelled = labelled, unlabelled
            sketches.truncate(0)
        elif labelled.added:
            raise DataError(
                f"Every row of {inputs.name} has a label in {own[0]!r}, so none is left to choose. "
                "To label them afresh, name a new column with --label-column."
            )
        sketches.seek(0)
        seen = [row.example for row in learned.rows()]
        taken = chain(map(str.strip, sketches), model.sketches, map(sketch, (*elsewhere, *seen)))
        candidates = _without_copies(unlabelled.rows(), taken)
    if not candidates:
        problem = "only texts that are labelled, or near copies of those" if rows else "no texts"
        raise DataError(f"{inputs.name} has {problem}. Give a pool of other texts.")
    examples = [row.example for row in labelled.rows()]
    return Pool(inputs.name, header, to_fill, rows, candidates, examples, seen)


def _columns_to_fill(inputs: Inputs, given: Sequence[str | int]) -> tuple[str, ...]:
    header, own = inputs.header, inputs.label_position
    known = {name.casefold(): name for name in header}
    known |= {str(number): name for number, name in enumerate(header, 1)}
    chosen = [known.get(str(name).casefold(), str(name)) for name in given]
    for name in chosen:
        is_text = name in (header[at] for at in inputs.text_positions)
        if is_text or (name.isdecimal() and name not in header):
            raise DataError(
                f"--label-column {name} is {'the text' if is_text else 'not a column'} of "
                f"{inputs.name}. Give the name of another column, or of a new one."
            )
    return tuple(chosen) or ("label" if own is None else header[own],)


def _label(cells: Sequence[Any], positions: dict[str, int]) -> str:
    """Several columns give one object, which is a form that one cell may have."""
    texts = {name: cell_text(cells[at]).strip() for name, at in positions.items()}
    filled = {name: text for name, text in texts.items() if text not in ("", "[]")}
    return json.dumps(filled) if filled and len(positions) > 1 else "".join(filled.values())


def _without_copies(rows: list[PoolRow], sketches: Iterator[str]) -> list[PoolRow]:
    while some := [*islice(sketches, SAMPLE_ROWS)]:
        seen = NearCopies(sorted(some))
        rows = [row for row in rows if not seen.of(row.sketch)]
    return rows
