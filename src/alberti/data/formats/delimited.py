"""CSV, TSV and their relatives: find the separator and the rules for quotes."""

import csv
import io
import itertools
import re
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from alberti.data.columns import names
from alberti.data.columns.profile import Profile, mostly
from alberti.data.formats import grid
from alberti.data.formats.decoding import TextStream
from alberti.data.formats.lines import lines_table
from alberti.data.formats.quoting import TAB, Dialect, quoting_of_tsv, split_rows
from alberti.data.limits import MAX_ROW, SAMPLE
from alberti.data.options import LabelKind, Request
from alberti.data.table import Question, Table, warn
from alberti.errors import DataError

# In order of preference: the earlier a mark comes, the less likely it is to be part of a text.
SEPARATORS = {TAB: "tab", "|": "pipe", ";": "semicolon", ",": "comma"}
SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
_DECLARATION = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*[\r\n]', re.IGNORECASE)  # Excel's
_SNIFFED_LINES, _SNIFFED_COLUMNS = 200, 200


def delimited_table(text: TextStream, request: Request) -> Table:
    """A text that nothing declares to be a table, and that is not like one, is plain lines."""
    options, expected = request.options, request.expected
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW))
    hint = _DECLARATION.match(text.head)
    lines = io.StringIO(text.head, newline="").readlines()[bool(hint) :]
    separator = _parse_delimiter(options.delimiter) if options.delimiter else None
    separator = separator or (TAB if options.format == "tsv" else hint and hint[1])
    declared = any((options.format, options.header, options.text_columns, text.suffix in SUFFIXES))
    several = request.labelled or expected.texts == 2 or expected.kind == LabelKind.OPTION
    if separator:
        dialect: Dialect | None = _dialect(lines, separator)
    else:
        dialect = _find_dialect(lines, text, request, eager=declared or several)
    if dialect is None and not declared:
        return lines_table(text, request)
    if dialect is None:
        dialect = Dialect(TAB if text.suffix in (".tsv", ".tab") else ",", single=True)
    elif options.format == "csv":
        dialect = dialect._replace(quoting=True)

    rows = itertools.islice(split_rows(text.lines(), dialect, text.name), bool(hint), None)
    word = SEPARATORS.get(dialect.separator, repr(dialect.separator))
    details = () if dialect.separator in (TAB, ",") else (f"{word}-separated",)
    form = "tsv" if dialect.separator == TAB else "csv"
    raw = Table(text.name, form, rows, details=details, sample_size=text.sample_size)
    return grid.with_header(raw, request)


def _parse_delimiter(option: str) -> str:
    spelled = {word: mark for mark, word in SEPARATORS.items()} | {"\\t": TAB, "space": " "}
    mark = spelled.get(option.lower(), option)
    if len(mark) != 1 or mark in '"\r\n':
        raise DataError(f"--delimiter takes one character or the word tab, not {option!r}.")
    return mark


def _find_dialect(
    lines: list[str], text: TextStream, request: Request, *, eager: bool
) -> Dialect | None:
    """The dialect of a table of several columns, or None if the text does not look like one.

    Without `eager`, the text may well be plain lines, and commas alone do not make it a table.
    """
    dialects = [_dialect(lines, mark) for mark in SEPARATORS if mark in text.head]
    fits = {d: fit for d in dialects if (fit := _fit(d, lines[:_SNIFFED_LINES], request, eager))}
    if not fits:
        return None
    top = max(fits.values())
    best, *tied = (dialect for dialect, fit in fits.items() if fit == top)
    if best.separator == TAB or top.names:
        return best
    word = SEPARATORS[best.separator]
    if tied:
        raise Question(
            f"Is the separator of {text.name} the {word} or the {SEPARATORS[tied[0].separator]}? "
            "Both fit. Say which with --delimiter, or add a header.",
            {"lines": [line.rstrip() for line in lines[:3]]},
        )
    if not eager:
        remedy = "If each line is one text, give --format lines."
        warn(text.name, f"took each {word} to separate columns. {remedy}")
    return best


def _dialect(lines: Sequence[str], separator: str) -> Dialect:
    split = (line.rstrip("\r\n " + separator).rpartition(separator) for line in lines[:SAMPLE])
    after = [last[0] == " " for _, found, last in split if found]
    spaced = mostly(bool, after) and after[0] and separator not in (TAB, " ")
    double = Dialect(separator, separator != TAB or quoting_of_tsv(lines), spaced)
    # Single quotes count only if they wrap most rows' cells, or make the rows more even.
    start, single = f"(^|{re.escape(separator)}) ?", double._replace(quote="'", quoting=True)
    wraps = [sum(bool(re.search(start + q, line)) for line in lines[:SAMPLE]) for q in "\"'"]
    if wraps[1] <= wraps[0]:
        return double
    widths = [[len(row.cells) for row in split_rows(lines[:SAMPLE], d)] for d in (double, single)]
    old, new = (found.count(statistics.mode(found)) / len(found) for found in widths)
    return single if new > old or (new == old and wraps[1] * 2 > len(widths[1])) else double


class _Fit(NamedTuple):
    """How well a dialect suits a text. The fields compare in order of weight."""

    names: int  # usual names of columns in the header
    evenness: float  # the share of rows that have the usual width
    natural: bool  # the separator does not stand as it would in prose or in a number
    typed: bool  # some column holds labels, numbers or ids


def _fit(dialect: Dialect, lines: Sequence[str], request: Request, eager: bool) -> _Fit | None:
    rows = [row.cells for row in split_rows(lines, dialect) if row.cells]
    if not rows:
        return None
    cells = [grid.trimmed(row[:_SNIFFED_COLUMNS]) for row in rows]
    header = grid.named_header(cells, request)
    body = rows[header or 0 :]
    width = statistics.mode(map(len, body)) if header is None else len(body[0])
    if width < 2 or (header is None and names.key(" ".join(cells[0])) in names.TEXT):
        return None
    even = [row[:_SNIFFED_COLUMNS] for row in body if len(row) == width]
    columns = [Profile(column) for column in zip(*even, strict=True)]
    evenness = len(even) / len(body)
    typed = any(column.repeats or column.numeric or column.codes for column in columns)
    in_prose = dialect.separator == "," and mostly(_commas_are_prose, even)
    natural = not dialect.spaced and not in_prose
    regular = evenness > 0.5 if eager or dialect.separator == TAB else evenness >= 0.9

    if header is not None:
        count = names.count_known(cells[header], request.column_names)
        # One name proves little: "Question, if I may" is a line of prose.
        sure = count > 1 and (eager or header == 0 or regular)
        if sure or (regular and (typed or (header == 0 and natural))):
            return _Fit(count, evenness, natural, typed)
        if header > 0:
            return None
    if dialect.separator == TAB:
        likely = eager or sum(column.count > 0 for column in columns) > 1
    else:
        likely = (typed or natural) if eager else (typed and natural and len(rows) > 2)
    # A title or a short row should not decide between two separators.
    return _Fit(0, round(evenness * 4) / 4, natural, typed) if regular and likely else None


def _commas_are_prose(cells: Sequence[str]) -> bool:
    """Whether each comma that made these cells stood before a space or inside a number."""
    return all(
        right[:1] == " " or (left[-1:].isdigit() and right[:1].isdigit())
        for left, right in itertools.pairwise(cells)
    )
