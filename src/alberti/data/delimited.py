"""CSV, TSV and their relatives: find the separator, then split lines into cells."""

import csv
import io
import itertools
import logging
import re
import statistics
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from alberti.data import grid, names
from alberti.data.decoding import TextStream
from alberti.data.limits import MAX_ROW
from alberti.data.profile import Profile, is_most
from alberti.data.table import SAMPLE, Row, Table
from alberti.errors import DataError

log = logging.getLogger("alberti")

TAB = "\t"
# In order of preference: the earlier a mark comes, the less likely it is to be part of a text.
SEPARATORS = {TAB: "tab", "|": "pipe", ";": "semicolon", ",": "comma"}
_DECLARATION = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*[\r\n]', re.IGNORECASE)
_SNIFFED_LINES = 200


@dataclass(frozen=True)
class Dialect:
    separator: str
    quoting: bool | None = True  # False if quotes are ordinary characters, as in GLUE; None: unsure
    spaced: bool = False  # a space follows each separator
    single: bool = False  # one column, so that a separator outside quotes is part of the text


def parse_delimiter(option: str) -> str:
    spelled = {word: mark for mark, word in SEPARATORS.items()} | {"\\t": TAB, "space": " "}
    mark = spelled.get(option.lower(), option)
    if len(mark) != 1 or mark in '"\r\n':
        raise DataError(f"--delimiter takes one character or the word tab, not {option!r}.")
    return mark


def find_dialect(
    text: TextStream, separator: str | None, wanted: frozenset[str], *, eager: bool
) -> Dialect | None:
    """The dialect of a table of several columns, or None if the text does not look like one.

    Without `eager`, the text may well be plain lines, and commas alone do not make it a table.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW))
    lines = io.StringIO(text.head, newline="").readlines()
    if declared := _DECLARATION.match(text.head):
        separator, lines = separator or declared[1], lines[1:]
    if separator:
        return _dialect(lines, separator)
    best, best_rank = None, (0, 0.0, False)
    for mark in SEPARATORS:
        if mark in text.head:
            dialect = _dialect(lines, mark)
            rank = _rank(dialect, lines[:_SNIFFED_LINES], wanted, eager)
            if rank > best_rank:
                best, best_rank = dialect, rank
    return best


def delimited_table(text: TextStream, dialect: Dialect) -> Table:
    """The rows as they stand, with any title and header still among them."""
    lines, first = text.lines(), 1
    if _DECLARATION.match(text.head):
        lines, first = itertools.islice(lines, 1, None), 2
    usual = dialect.single or dialect.separator in (TAB, ",")
    word = SEPARATORS.get(dialect.separator, repr(dialect.separator))
    return Table(
        name=text.name,
        format="tsv" if dialect.separator == TAB else "csv",
        header=(),
        rows=_Splitter(dialect, text.name).rows(lines, first),
        details=() if usual else (f"{word}-separated",),
    )


def _dialect(lines: Sequence[str], separator: str) -> Dialect:
    split = (line.rstrip("\r\n " + separator).rpartition(separator) for line in lines[:SAMPLE])
    after = [last[0] == " " for _, found, last in split if found]
    spaced = is_most(sum(after), len(after)) and after[0]
    dialect = Dialect(separator, spaced=spaced and separator not in (TAB, " "))
    return replace(dialect, quoting=separator != TAB or _quoting_of_tsv(lines))


def _quoting_of_tsv(lines: Sequence[str]) -> bool | None:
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


def _rank(
    dialect: Dialect, lines: Sequence[str], wanted: frozenset[str], eager: bool
) -> tuple[int, float, bool]:
    """How well a dialect fits: by the names in its header, then by how even its rows are."""
    nothing = (0, 0.0, False)
    rows = [row.cells for row in _Splitter(dialect).rows(lines) if row.cells]
    if not rows:
        return nothing
    cells = [grid.trimmed(row) for row in rows]
    header = grid.named_header(cells, wanted)
    body = rows[header or 0 :]
    width = statistics.mode(map(len, body)) if header is None else len(body[0])
    if width < 2 or (header is None and names.key(" ".join(cells[0])) in names.TEXT):
        return nothing
    evenness = sum(len(row) == width for row in body) / len(body)
    columns = [
        Profile.of([row[position] for row in body if len(row) == width])
        for position in range(min(width, 50))
    ]
    typed = any(column.repeats or column.numeric or column.codes for column in columns)
    if header is not None:
        count = names.count_known(cells[header], wanted)
        # One name proves little: "Question, if I may" is a line of prose.
        sure = count > 1 and (eager or header == 0 or evenness >= 0.9)
        regular = evenness > 0.5 if eager else evenness >= 0.9
        if sure or (regular and (typed or (header == 0 and not dialect.spaced))):
            return count, evenness, typed
        if header > 0:
            return nothing
    if dialect.separator == TAB:
        fits = evenness > 0.5 and (eager or sum(column.count > 0 for column in columns) > 1)
    elif eager:
        fits = evenness > 0.5 and (typed or not dialect.spaced)
    else:
        fits = evenness >= 0.9 and len(rows) > 2 and typed and not dialect.spaced
    # Decimal commas and commas in prose are often even too, so near-ties go by preference.
    return (0, round(evenness * 4) / 4, typed) if fits else nothing


class _Splitter:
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
        cells = self._parse(iter(taken) if self._returned else _reading_on(taken, source))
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


def _unwrapped(cell: str) -> str:
    inner = cell.strip(" ")
    wrapped = len(inner) > 1 and inner[0] == inner[-1] == '"'
    return inner[1:-1].replace('""', '"') if wrapped else cell
