"""Lines to cells in a known dialect, including quotes that break the rules of CSV."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from alberti.data.limits import MAX_ROW
from alberti.data.table import Row, log
from alberti.errors import DataError

TAB = "\t"
_END = "the end of the sample"


class Dialect(NamedTuple):
    separator: str
    quoting: bool | None = True  # False if quotes are ordinary characters, as in GLUE; None: unsure
    spaced: bool = False  # a space follows each separator
    single: bool = False  # one column, so that a separator outside quotes is part of the text
    quote: str = '"'

    def parse(self, lines: Iterable[str], escape: str | None = None) -> list[str]:
        """The first row by the rules of CSV. It has no cells if it breaks them."""
        reader = csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            skipinitialspace=self.spaced,
            escapechar=escape if escape != self.separator else None,
            strict=True,
        )
        try:
            return next(reader)
        except csv.Error:
            return []

    def split(self, line: str) -> list[str]:
        """The cells of a line whose quotes are ordinary characters."""
        if not (line := line.rstrip("\r\n")).strip(" "):
            return []
        cells = [line.rstrip(self.separator)] if self.single else line.split(self.separator)
        return [cell.lstrip(" ") for cell in cells] if self.spaced else cells

    def split_loosely(self, line: str) -> list[str]:
        """Some programs put quotes around a text without doubling those inside it."""
        quote, mark = self.quote, "\n" if self.single else re.escape(self.separator)
        wrapped = rf" *{quote}((?:(?!{mark} *{quote}).)*?){quote} *(?={mark}|$)"
        line = line.rstrip("\r\n" + self.separator if self.single else "\r\n")
        cells = re.findall(rf"(?:^|{mark})(?:{wrapped}|([^{mark}]*))", line)
        return [inner.replace(2 * quote, quote) or bare for inner, bare in cells]


def split_rows(lines: Iterable[str], dialect: Dialect, name: str = "") -> Iterator[Row]:
    """Without a `name`, the dialect is only being tried, and nothing is reported.

    `csv.reader` alone would either stop at a stray quote or silently swallow the rows after it.
    """
    source, number, warned = iter(lines), 1, not name
    returned: deque[str] = deque()  # A line is read ahead in vain only once, for linear time.
    while line := returned.popleft() if returned else next(source, ""):
        taken, quoted = [line], dialect.quote in line and dialect.quoting is not False
        cells = dialect.parse(taken if returned else _reading_on(taken, source)) if quoted else []
        if dialect.quoting is None and _are_whole_rows(taken, len(cells)):
            cells = []
        if not quoted or (dialect.single and any(cells[1:])):
            cells = dialect.split("".join(taken))
        elif not cells:
            if name and not returned and _is_cut_off(taken, dialect):
                raise DataError(
                    f"{name}, row {number} opens a quote that is never closed, or not within the "
                    f"limit of {MAX_ROW:,} characters. Close it, or check that the file is whole."
                )
            returned.extend(taken[1:])
            taken = [line]
            cells = dialect.parse(taken, "\\") if f"\\{dialect.quote}" in line else []
            if not cells and not warned:
                remedy = "" if dialect.quoting else " If a cell spans lines, give --format csv."
                log.warning(f"{name}, row {number} opens a quote that is kept as text.{remedy}")
                warned = True
            split = dialect.split if dialect.separator == TAB else dialect.split_loosely
            cells = cells or split(line)
        yield Row(number, cells)
        number += len(taken)


def _is_cut_off(lines: Sequence[str], dialect: Dialect) -> bool:
    quotes = sum(line.replace('\\"', "").replace('""', "").count('"') for line in lines)
    return quotes == 1 and dialect.separator != TAB and not dialect.single and dialect.quote == '"'


def quoting_of_tsv(lines: Sequence[str]) -> bool | None:
    """Whether quotes more often follow the rules of CSV or break them; None if they do neither."""
    bare = escaped = 0
    source = iter([*lines, _END])
    for line in filter(lambda line: '"' in line, source):
        taken, raw = [line], Dialect(TAB).split(line)
        if not (cells := Dialect(TAB).parse(_reading_on(taken, source))):
            bare += taken[-1] != _END  # The sample may end inside a cell.
        elif any('"' in cell and cell in raw and cell[0] != '"' for cell in cells):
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
    while size <= MAX_ROW and (line := next(source, "")):
        taken.append(line)
        size += len(line)
        yield line
