"""The one shape that every source is brought to: a header and a stream of numbered rows."""

import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from alberti.data.formats.decoding import TextStream
from alberti.data.limits import MAX_COLUMNS, MAX_TEXT
from alberti.data.values import cell_text
from alberti.errors import DataError

log = logging.getLogger("alberti")

SAMPLE = 500  # rows that guesses rest on

T = TypeVar("T")


class Row(NamedTuple):
    number: int  # where a person finds it, counted from 1
    cells: Sequence[Any]


@dataclass(frozen=True, kw_only=True)
class Table:
    name: str
    format: str
    header: tuple[str, ...]  # a name for each column; "" where it has none
    rows: Iterator[Row]  # each as wide as the header
    text: TextStream | None = None  # what the rows are read from, in a text format
    details: tuple[str, ...] = ()  # guesses to tell the user of, such as "no header"
    sample_size: int = SAMPLE  # rows that can be looked at without waiting on a pipe
    roles: tuple[str, ...] = ()  # "text", "pair", "label" or "", where the format fixes them

    @property
    def encoding(self) -> str | None:
        """Final only once the rows are read: the first byte outside ASCII may come late."""
        return self.text.encoding if self.text else None


def peek(items: Iterator[T], count: int) -> tuple[list[T], Iterator[T]]:
    """The first items, and an iterator that still has them all."""
    first = list(itertools.islice(items, count))
    return first, itertools.chain(first, items)


def row_text(row: Row, position: int, name: str) -> str:
    text = cell_text(row.cells[position])
    if len(text) > MAX_TEXT:
        raise DataError(
            f"{name}, row {row.number} has a text of {len(text):,} characters, and the limit is "
            f"{MAX_TEXT:,}. Shorten or split it."
        )
    return text


def check_width(name: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise DataError(
            f"{name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. Give one example a "
            "row; if these are not columns, use --delimiter or --format lines."
        )


def keyed_rows(
    name: str, records: Iterator[tuple[int, Any]], sample_size: int
) -> tuple[tuple[str, ...], Iterator[Row]]:
    """Lay out dicts as rows, under the keys that the first of them have."""
    sample, records = peek(records, sample_size)
    keys = dict.fromkeys(
        key for _, record in sample if isinstance(record, Mapping) for key in record
    )
    check_width(name, len(keys))

    def rows() -> Iterator[Row]:
        warned = False
        for number, record in records:
            if not isinstance(record, Mapping):
                raise DataError(
                    f"{name}, row {number} has no named fields, unlike the rows before it. "
                    "Give every row the same form."
                )
            if not warned and not record.keys() <= keys.keys():
                warned, late = True, next(key for key in record if key not in keys)
                log.warning(
                    f"{name}, row {number}: left out the field {late!r}, which the first "
                    f"{len(sample):,} rows lack. To keep it, add it to the first row."
                )
            yield Row(number, [record.get(key) for key in keys])

    return tuple(cell_text(key).strip() for key in keys), rows()
