"""CSV, TSV and their relatives: find the separator and the rules for quotes."""

import csv
import io
import itertools
import logging
import re
import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from alberti.data.columns import names
from alberti.data.columns.profile import Profile, is_most
from alberti.data.formats import grid
from alberti.data.formats.decoding import TextStream
from alberti.data.formats.lines import lines_table
from alberti.data.formats.quoting import TAB, Dialect, Splitter, quoting_of_tsv
from alberti.data.limits import MAX_ROW, SAMPLE
from alberti.data.options import Request
from alberti.data.table import Question, Table
from alberti.errors import DataError

log = logging.getLogger("alberti")

# In order of preference: the earlier a mark comes, the less likely it is to be part of a text.
SEPARATORS = {TAB: "tab", "|": "pipe", ";": "semicolon", ",": "comma"}
SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
_DECLARATION = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*[\r\n]', re.IGNORECASE)
_SNIFFED_LINES, _SNIFFED_COLUMNS = 200, 200


def delimited_table(text: TextStream, request: Request) -> Table:
    """A text that nothing declares to be a table, and that is not like one, is plain lines."""
    options, expected, wanted = request.options, request.expected, grid.wanted_names(request)
    separator = TAB if options.format == "tsv" else None
    if options.delimiter:
        separator = _parse_delimiter(options.delimiter)
    declared = any((options.format, options.header, options.text_columns, text.suffix in SUFFIXES))
    several = request.labelled or expected.texts == 2 or expected.task == "choice"
    dialect = _find_dialect(text, separator, wanted, eager=declared or several)
    if dialect is None and not declared:
        return lines_table(text, request)
    if dialect is None:
        dialect = Dialect(TAB if text.suffix in (".tsv", ".tab") else ",", single=True)
    elif options.format == "csv":
        dialect = replace(dialect, quoting=True)

    lines, first = text.lines(), 1
    if _DECLARATION.match(text.head):
        lines, first = itertools.islice(lines, 1, None), 2
    usual = dialect.single or dialect.separator in (TAB, ",")
    word = SEPARATORS.get(dialect.separator, repr(dialect.separator))
    raw = Table(
        name=text.name,
        format="tsv" if dialect.separator == TAB else "csv",
        header=(),
        rows=Splitter(dialect, text.name).rows(lines, first),
        details=() if usual else (f"{word}-separated",),
        sample_size=text.sample_size,
    )
    return grid.with_header(raw, options.header, wanted)


def _parse_delimiter(option: str) -> str:
    spelled = {word: mark for mark, word in SEPARATORS.items()} | {"\\t": TAB, "space": " "}
    mark = spelled.get(option.lower(), option)
    if len(mark) != 1 or mark in '"\r\n':
        raise DataError(f"--delimiter takes one character or the word tab, not {option!r}.")
    return mark


def _find_dialect(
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
    dialects = [_dialect(lines, mark) for mark in SEPARATORS if mark in text.head]
    fits = {d: fit for d in dialects if (fit := _fit(d, lines[:_SNIFFED_LINES], wanted, eager))}
    if not fits:
        return None
    top = max(fits.values())
    best, *rivals = (dialect for dialect, fit in fits.items() if fit == top)
    if best.separator == TAB or top.names:
        return best
    word = SEPARATORS[best.separator]
    if rivals:
        raise Question(
            f"Is the separator of {text.name} the {word} or the {SEPARATORS[rivals[0].separator]}? "
            "Both fit. Say which with --delimiter, or add a header.",
            {"lines": [line.rstrip() for line in lines[:3]]},
        )
    if not eager:
        log.warning(
            f"{text.name}: took each {word} to separate columns. "
            "If each line is one text, give --format lines."
        )
    return best


def _dialect(lines: Sequence[str], separator: str) -> Dialect:
    split = (line.rstrip("\r\n " + separator).rpartition(separator) for line in lines[:SAMPLE])
    after = [last[0] == " " for _, found, last in split if found]
    spaced = is_most(sum(after), len(after)) and after[0]
    dialect = Dialect(separator, spaced=spaced and separator not in (TAB, " "))
    return replace(dialect, quoting=separator != TAB or quoting_of_tsv(lines))


class _Fit(NamedTuple):
    """How well a dialect suits a text. The fields compare in order of weight."""

    names: int  # usual names of columns in the header
    evenness: float  # the share of rows that have the usual width
    natural: bool  # the separator does not stand as it would in prose or in a number
    typed: bool  # some column holds labels, numbers or ids


def _fit(
    dialect: Dialect, lines: Sequence[str], wanted: frozenset[str], eager: bool
) -> _Fit | None:
    rows = [row.cells for row in Splitter(dialect).rows(lines) if row.cells]
    if not rows:
        return None
    cells = [grid.trimmed(row[:_SNIFFED_COLUMNS]) for row in rows]
    header = grid.named_header(cells, wanted)
    body = rows[header or 0 :]
    width = statistics.mode(map(len, body)) if header is None else len(body[0])
    if width < 2 or (header is None and names.key(" ".join(cells[0])) in names.TEXT):
        return None
    even = [row[:_SNIFFED_COLUMNS] for row in body if len(row) == width]
    columns = [Profile.of(column) for column in zip(*even, strict=True)]
    evenness = len(even) / len(body)
    typed = any(column.repeats or column.numeric or column.codes for column in columns)
    in_prose = dialect.separator == "," and is_most(sum(map(_commas_are_prose, even)), len(even))
    natural = not dialect.spaced and not in_prose
    regular = evenness > 0.5 if eager or dialect.separator == TAB else evenness >= 0.9

    if header is not None:
        count = names.count_known(cells[header], wanted)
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
