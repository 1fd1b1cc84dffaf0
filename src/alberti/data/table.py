"""The one shape that every source is brought to: a header and a stream of numbered rows."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from alberti.data.limits import MAX_COLUMNS, SAMPLE
from alberti.data.values import plain
from alberti.errors import DataError

log = logging.getLogger("alberti")

SHOWN_ROWS = 10  # row numbers in one message
SPILLED = 'left out cells past the last named column. If a text spilled, put "quotes" around it.'
IF_UNSEEN = "If nobody got to them, give --incomplete."
NO_LABEL = "no label"  # the reason for skipping a row that is a sound, unlabelled text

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


@dataclass(frozen=True)
class Table:
    name: str
    format: str
    rows: Iterator[Row]  # each as wide as the header
    header: tuple[str, ...] = ()  # a name for each column; "" where it has none
    encoding: str | None = None
    details: tuple[str, ...] = ()  # guesses to tell the user of, such as "no header"
    sample_size: int = SAMPLE  # rows that can be looked at without waiting on a pipe
    roles: tuple[str, ...] = ()  # "text", "pair", "label" or "", where the format fixes them
    layout: str = ""  # the known layout that the rows were converted from
    label_columns: tuple[str, ...] = ()  # the candidates, where the layout fixes them
    reviewed: bool = False  # every row was annotated, so one without spans has no entities
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by column, from 0
    arrow: Any = None  # the same rows in their own types, as `Batches` or a data frame
    # The rows that were left out, by reason. Every stage of the reading adds to it.
    skipped: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))

    def record(self, row: Row) -> Record:
        """The cells by name. A column that has none goes by its number."""
        cells = enumerate(zip(self.header, row.cells, strict=True), 1)
        return {name or str(number): plain(cell) for number, (name, cell) in cells}

    def with_columns(self, made: Collection[str], make: Callable[[Record], Record]) -> "Table":
        """Compute the columns called `made` from each row. One that is not new keeps its place."""
        names = [*self.header, *(name for name in made if name not in self.header)]

        def converted(row: Row) -> Row:
            new = make(self.record(row))
            cells = [new.get(n) if n in made else row.cells[at] for at, n in enumerate(names)]
            return Row(row.number, cells)

        return replace(self, header=tuple(names), rows=map(converted, self.rows))

    def without(self, names: Collection[str]) -> "Table":
        kept = [at for at, name in enumerate(self.header) if name not in names]
        rows = (Row(number, [cells[at] for at in kept]) for number, cells in self.rows)
        return replace(self, header=tuple(self.header[at] for at in kept), rows=rows)


def numbered(rows: Iterable[Sequence[Any]]) -> Iterator[Row]:
    return itertools.starmap(Row, enumerate(rows, 1))


def peek(items: Iterator[T], count: int) -> tuple[list[T], Iterator[T]]:
    """The first items, and an iterator that still has them all."""
    first = list(itertools.islice(items, count))
    return first, itertools.chain(first, items)


def count_rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def list_rows(numbers: Sequence[int]) -> str:
    shown = [*numbers[:SHOWN_ROWS], "…"] if len(numbers) > SHOWN_ROWS else numbers
    return ("rows " if len(numbers) > 1 else "row ") + ", ".join(map(str, shown))


def warn(name: str, message: str, rows: Sequence[int] = ()) -> None:
    log.warning(f"{name}, {list_rows(rows)}: {message}" if rows else f"{name}: {message}")


def check_width(name: str, width: int) -> None:
    if width > MAX_COLUMNS:
        problem = f"{name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}"
        raise DataError(f"{problem}. Give one example a row.")
