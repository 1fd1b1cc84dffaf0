"""The one shape that every source is brought to: a header and a stream of numbered rows."""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from alberti.data.formats.decoding import TextStream
from alberti.data.limits import MAX_COLUMNS, SAMPLE
from alberti.data.values import cell_text, plain
from alberti.errors import DataError

log = logging.getLogger("alberti")

SHOWN_ROWS = 10  # row numbers in one message

T = TypeVar("T")
Record = Mapping[str, Any]


class Question(DataError):
    """The reader needs an option. `first_rows` has the start of each thing to choose among."""

    def __init__(self, message: str, first_rows: Mapping[str, Sequence[Any]] | None = None) -> None:
        super().__init__(message)
        self.first_rows = first_rows or {}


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
    layout: str = ""  # the known layout that the rows were converted from
    label_columns: tuple[str, ...] = ()  # the candidates, where the layout fixes them
    reviewed: bool = False  # every row was annotated, so one without spans has no entities
    skipped: Mapping[str, list[int]] = field(default_factory=dict)  # by the layout, by reason

    @property
    def encoding(self) -> str | None:
        """Final only once the rows are read: the first byte outside ASCII may come late."""
        return self.text.encoding if self.text else None

    def record(self, row: Row) -> Record:
        """The cells by name. A column that has none goes by its number."""
        cells = enumerate(zip(self.header, row.cells, strict=True), 1)
        return {name or str(number): plain(cell) for number, (name, cell) in cells}

    def with_columns(
        self, made: Mapping[str, Callable[[Record], Any]], without: Iterable[str] = ()
    ) -> "Table":
        """Compute columns from each row. A name that is not new keeps its place."""
        dropped = set(without)
        names = [*self.header, *(name for name in made if name not in self.header)]
        kept = [(at, name) for at, name in enumerate(names) if name not in dropped]

        def converted(row: Row) -> Row:
            record = self.record(row)
            cells = [made[name](record) if name in made else row.cells[at] for at, name in kept]
            return Row(row.number, cells)

        return replace(self, header=tuple(name for _, name in kept), rows=map(converted, self.rows))

    def skipping(self, reason: Callable[[Record], str | None]) -> "Table":
        """Leave out the rows for which there is a reason, to be reported. This reads all rows."""
        rows, skipped = [], dict[str, list[int]]()
        for row in self.rows:
            if found := reason(self.record(row)):
                skipped.setdefault(found, []).append(row.number)
            else:
                rows.append(row)
        return replace(self, rows=iter(rows), skipped=skipped)


def peek(items: Iterator[T], count: int) -> tuple[list[T], Iterator[T]]:
    """The first items, and an iterator that still has them all."""
    first = list(itertools.islice(items, count))
    return first, itertools.chain(first, items)


def count_rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"


def list_rows(numbers: Sequence[int]) -> str:
    shown = ", ".join(map(str, numbers[:SHOWN_ROWS])) + ", …" * (len(numbers) > SHOWN_ROWS)
    return f"row{'s' * (len(numbers) > 1)} {shown}"


def warn_of_spill(name: str, numbers: Sequence[int]) -> None:
    log.warning(
        f"{name}, {list_rows(numbers)}: left out cells past the last named column. If a text "
        'spilled into them, put "quotes" around it.'
    )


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
