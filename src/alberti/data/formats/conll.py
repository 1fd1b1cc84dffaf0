"""CoNLL and CoNLL-U files: a word a line, and a blank line between sentences."""

import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from alberti.data.columns import names
from alberti.data.columns.profile import Profile, is_most, mostly
from alberti.data.examples.tags import TAG, column_of_tags, is_tag
from alberti.data.formats.decoding import TextStream
from alberti.data.formats.quoting import TAB, Dialect
from alberti.data.options import LabelKind, Request
from alberti.data.table import Row, Table
from alberti.data.values import split_words
from alberti.errors import DataError

_SUFFIXES = (".conll", ".conllu", ".conll03", ".iob", ".iob2", ".bio", ".bioes", ".bmes")
_DOCUMENT, _COMMENT = "-DOCSTART-", ("#", '"#', "//")
_CONLLU = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")  # CoNLL-U's contractions and empty nodes
_HEAD_CHARACTERS, _TOP_LINES = 100_000, 4


class _Shape(NamedTuple):
    split: Callable[[str], list[str]]
    columns: list[tuple[str, ...]]  # of the first rows that have the usual number of fields
    even: bool  # whether most do
    top: list[list[str]]  # the lines above the first word: any title, and any header
    breaks: int  # blank lines

    @property
    def is_conllu(self) -> bool:
        return len(self.columns) == len(_CONLLU) and self.columns[0][0].startswith("1")

    @property
    def tags(self) -> tuple[str, ...]:
        return () if (at := column_of_tags(self.columns)) is None else self.columns[at]


def looks_like_conll(text: TextStream, request: Request) -> bool:
    """Labels such as `E-book` look like tags too, but only tagged text has `O` among them."""
    if text.suffix in _SUFFIXES or text.head.lstrip().startswith(_DOCUMENT):
        return True
    shape, options = _shape(text), request.options
    columns, tags = shape.columns, shape.tags
    if not shape.even or len(columns) < 2 or any(Profile(column).prose for column in columns):
        return False
    wanted = request.expected.kind == LabelKind.ENTITIES
    told = options.delimiter or options.header or options.text_columns
    if "O" in tags:
        return wanted or (not told and bool(shape.breaks or any(len(tag) > 1 for tag in tags)))
    # Plain tags, such as parts of speech, are known only by the sentences that they come in.
    last = Profile(shape.columns[-1])
    in_sentences = 0 < shape.breaks * 2 < last.count
    if shape.is_conllu or not in_sentences:
        return in_sentences
    varied = last.distinct > 2 or "O" in shape.columns[-1]
    usual = last.repeats and varied and not last.numeric and last.count < shape.breaks * 100
    return wanted or (usual and shape.breaks > 1 and not told and request.expected.kind is None)


def conll_table(text: TextStream, request: Request) -> Table:
    """A row for each word, and an empty one for each break."""
    shape = _shape(text)
    unnamed = _CONLLU if shape.is_conllu else ("",) * max(1, len(shape.columns))
    named = (tuple(fields) for fields in filter(_is_header, shape.top))
    header = next((found for found in named if len(found) == len(unnamed)), unnamed)
    arrived = len(shape.columns[0]) if shape.columns else 1
    skipped: dict[str, list[int]] = defaultdict(list)
    rows = _rows(text, shape, len(header), skipped)
    return Table(text.name, "conll", rows, header, sample_size=arrived, skipped=skipped)


def _splitter(lines: list[str]) -> Callable[[str], list[str]]:
    """Fields that spaces separate may hold a semicolon or a pipe, as in `Case=Nom|Number=Sing`."""
    for mark in (TAB, ",", ";", "|"):
        found = [line for line in lines if mark in line]
        if mark in ";|":
            found = [line for line in found if " " not in line.replace(f"{mark} ", mark)]
        if len(found) * 2 > len(lines):
            quoting = mark != TAB or mostly(lambda line: line[0] == '"', found)
            return partial(_fields, Dialect(mark, quoting))
    return _spaced_fields


def _spaced_fields(line: str) -> list[str]:
    """A tag with only spaces before it is that of a space."""
    fields = split_words(line)
    return ["", *fields] if line[0] == " " and len(fields) == 1 and is_tag(fields[0]) else fields


def _fields(dialect: Dialect, line: str) -> list[str]:
    line = line.rstrip("\t\r\n ")
    fields = (dialect.quoting and dialect.parse([line])) or line.split(dialect.separator)
    return [field.strip(" ") for field in fields]


def _shape(text: TextStream) -> _Shape:
    lines = re.split(r"\r\n?|\n", text.head[:_HEAD_CHARACTERS].strip("\r\n"))
    lines = [line for line in lines if not line.startswith(_COMMENT)]
    filled = [line for line in lines if line.strip(' \t,;|"') and not line.startswith(_DOCUMENT)]
    rows = [*map(split := _splitter(filled), filled)]
    width = statistics.mode(map(len, rows)) if rows else 0
    are_tagged = mostly(_has_tag, rows[_TOP_LINES:])

    def is_above_words(fields: list[str]) -> bool:
        return _is_header(fields) or (not _has_tag(fields) if are_tagged else len(fields) < width)

    top = [*takewhile(is_above_words, rows[:_TOP_LINES])]
    usual = [fields for fields in rows[len(top) :] if len(fields) == width]
    even = is_most(len(usual), len(rows) - len(top))
    return _Shape(split, [*zip(*usual, strict=True)], even, top, len(lines) - len(filled))


def _has_tag(fields: list[str]) -> bool:
    return any(is_tag(field) or TAG.fullmatch(field.upper()) for field in fields)


def _is_header(fields: list[str]) -> bool:
    keys = [*map(names.key, fields[:20])]
    if {*keys} & {*names.WORD}:
        return bool({*keys} & {*names.WORD_TAG, *names.PART_OF_SPEECH})
    # In a row of two, "Label NOUN" is a word and its tag.
    names_tags = not {*names.WORD_TAG}.isdisjoint(keys if len(keys) > 2 else keys[1:])
    return names_tags and not _has_tag(fields)


def _rows(text: TextStream, shape: _Shape, width: int, skipped: dict) -> Iterator[Row]:
    conllu, inside = shape.is_conllu, False
    numbered = bool(shape.columns) and all(map(str.isdigit, shape.columns[0]))
    word_first = not shape.columns or shape.tags is not shape.columns[0]
    for number, line in enumerate(text.lines(), 1):
        fields = shape.split(line)
        if not inside and fields in shape.top:
            if not _is_header(fields):
                skipped["a title"].append(number)
            continue
        # A sentence may begin with the word "#", but then that has a tag like any other.
        is_word = len(fields) == width and not numbered and not line.startswith(("# ", "// "))
        may_be_comment = not inside and line.startswith(_COMMENT)
        if may_be_comment and (" = " in line or not (is_word or is_tag(fields[-1]))):
            continue
        if not (inside := any(fields) and not line.startswith(_DOCUMENT)):
            fields = [""] * width
        elif conllu and (_NOT_A_WORD.fullmatch(fields[0]) or line[0] == "#"):
            continue
        elif len(fields) > width and is_tag(fields[width - 1]) and not is_tag(fields[-1]):
            fields[width - 1 :] = [" ".join(fields[width - 1 :])]  # The type holds a space.
        elif len(fields) > width == 2 and word_first:  # The word holds the separator.
            fields = [line.strip()[: -len(fields[-1]) - 1].strip(" \t"), fields[-1]]
        if len(fields) != width:
            word = next((field for field in fields if not field.isdigit()), fields[0])
            problem = "has no tag" if len(fields) < width else f"has {len(fields)} columns"
            remedy = f"Other rows have {width} column(s); give each word one tag, such as O."
            raise DataError(f"{text.name}, row {number}: the word {word!r:.60} {problem}. {remedy}")
        yield Row(number, fields)
