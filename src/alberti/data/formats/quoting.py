"""Lines to cells in a known dialect, including quotes that break the rules of CSV."""

import csv
import logging
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from alberti.data.limits import MAX_ROW
from alberti.data.table import Row
from alberti.errors import DataError

log = logging.getLogger("alberti")

TAB = "\t"


@dataclass(frozen=True)
class Dialect:
    separator: str
    quoting: bool | None = True  # False if quotes are ordinary characters, as in GLUE; None: unsure
    spaced: bool = False  # a space follows each separator
    single: bool = False  # one column, so that a separator outside quotes is part of the text


class Splitter:
    """Lines to rows. A quote that does not close as CSV demands is an ordinary character.

    `csv.reader` alone would either stop at such a quote or silently swallow the rows after it.
    """

    def __init__(self, dialect: Dialect, name: str | None = None) -> None:
        self._dialect = dialect
        self._name = name  # None while dialects are being tried, when there is nothing to report
        self._returned: deque[str] = deque()  # lines that were read ahead in vain
        self._warned = False

    def rows(self, lines: Iterable[str], number: int = 1) -> Iterator[Row]:
        source = iter(lines)
        dialect, returned = self._dialect, self._returned
        while line := returned.popleft() if returned else next(source, ""):
            length = 1
            if dialect.quoting is not False and '"' in line:
                cells, length = self._quoted(line, source, number)
            else:
                cells = self._split(line)
            yield Row(number, cells)
            number += length

    def _split(self, line: str) -> list[str]:
        line, separator = line.rstrip("\r\n"), self._dialect.separator
        if not line.strip(" "):
            return []
        if self._dialect.single:
            return [line.rstrip(separator)]
        cells = line.split(separator)
        return [cell.lstrip(" ") for cell in cells] if self._dialect.spaced else cells

    def _quoted(self, line: str, source: Iterator[str], number: int) -> tuple[list[str], int]:
        """The cells of the row that begins with this line, and how many lines it takes."""
        taken = [line]
        # Lines are read ahead only once, which keeps the time linear.
        reads_on = not self._returned
        cells = self._parse(_reading_on(taken, source) if reads_on else iter(taken))
        if cells and self._dialect.quoting is None and _are_whole_rows(taken, len(cells)):
            self._warn_once(
                number,
                "opens a quote that closes in a later line. Each line was read as a row; "
                "if they are one cell, give --format csv.",
            )
        elif cells is not None:
            if self._dialect.single and any(cells[1:]):
                return self._split("".join(taken)), len(taken)
            return cells, len(taken)
        self._returned.extend(taken[1:])
        if '\\"' in line and (cells := self._parse(iter([line]), escape="\\")) is not None:
            return cells, 1
        cells = self._split(line)
        if self._dialect.separator == TAB:
            return cells, 1
        if self._name and reads_on and not self._dialect.single and _stays_open(taken):
            raise DataError(
                f"{self._name}, row {number} opens a quote that is never closed, or not within the "
                f"limit of {MAX_ROW:,} characters. Close it, or check that the file is whole."
            )
        self._warn_once(number, "has a quote that does not close its cell. It is kept as text.")
        return [_unwrapped(cell) for cell in cells], 1

    def _parse(self, lines: Iterator[str], escape: str | None = None) -> list[str] | None:
        reader = csv.reader(
            lines,
            delimiter=self._dialect.separator,
            skipinitialspace=self._dialect.spaced,
            escapechar=escape if escape != self._dialect.separator else None,
            strict=True,
        )
        try:
            return next(reader)
        except csv.Error:
            return None

    def _warn_once(self, number: int, message: str) -> None:
        if self._name and not self._warned:
            self._warned = True
            log.warning(f"{self._name}, row {number} {message}")


def _stays_open(lines: Sequence[str]) -> bool:
    return sum(line.replace('""', "").count('"') for line in lines) == 1


def _unwrapped(cell: str) -> str:
    inner = cell.strip(" ")
    wrapped = len(inner) > 1 and inner[0] == inner[-1] == '"'
    return inner[1:-1].replace('""', '"') if wrapped else cell


def quoting_of_tsv(lines: Sequence[str]) -> bool | None:
    """Whether quotes more often follow the rules of CSV or break them; None if they do neither."""
    bare = escaped = 0
    source = iter(lines)
    for line in source:
        if '"' not in line:
            continue
        taken = [line]
        try:
            cells = next(csv.reader(_reading_on(taken, source), delimiter=TAB, strict=True))
        except csv.Error as error:
            bare += "end of data" not in str(error)  # the sample may end inside a cell
            continue
        raw = line.rstrip("\r\n").split(TAB)
        if any('"' in cell and cell in raw and cell[0] != '"' for cell in cells):
            bare += 1
        elif any(mark in cell for cell in cells for mark in '"\t\r\n'):
            escaped += not _are_whole_rows(taken, len(cells))
    return escaped > bare if bare or escaped else None


def _are_whole_rows(lines: Sequence[str], width: int) -> bool:
    """Whether the lines that one quoted cell spans would each be a row of a TSV."""
    return len(lines) > 1 and width > 1 and all(line.count(TAB) == width - 1 for line in lines)


def _reading_on(taken: list[str], source: Iterator[str]) -> Iterator[str]:
    """Yield the line in `taken` and then those after it, adding each to `taken`."""
    size = len(taken[0])
    yield taken[0]
    for line in source:
        taken.append(line)
        if (size := size + len(line)) > MAX_ROW:
            return
        yield line
