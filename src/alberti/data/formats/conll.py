"""CoNLL and CoNLL-U files: a word a line, and a blank line between sentences."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from alberti.data.columns import names
from alberti.data.columns.profile import Profile, is_most
from alberti.data.examples.tags import column_of_tags, is_tag
from alberti.data.formats.decoding import TextStream
from alberti.data.formats.quoting import Dialect
from alberti.data.options import LabelKind, Request
from alberti.data.table import Row, Table
from alberti.data.values import split_words
from alberti.errors import DataError

_SUFFIXES = (".conll", ".conllu", ".conll03", ".iob", ".iob2", ".bio", ".bioes", ".bmes")
_DOCUMENT = "-DOCSTART-"
_CONLLU = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")  # CoNLL-U's contractions and empty nodes
_HEAD_CHARACTERS = 100_000


class _Shape(NamedTuple):
    split: Callable[[str], list[str]]
    columns: list[tuple[str, ...]]  # of the first rows that have the usual number of fields
    even: bool  # whether most do
    heading: list[str]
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
    header = tuple(shape.heading) if len(shape.heading) == len(unnamed) else unnamed
    arrived = len(shape.columns[0]) if shape.columns else 1
    rows = _rows(text, shape, len(header))
    return Table(text.name, "conll", rows, header, sample_size=arrived)


def _by_tabs(line: str) -> list[str]:
    return [field.strip(" ") for field in line.rstrip("\t\r\n ").split("\t")]


def _by_commas(line: str) -> list[str]:
    return [field.strip(" ") for field in Dialect(",").parse([line]) or Dialect(",").split(line)]


def _shape(text: TextStream) -> _Shape:
    lines = text.head[:_HEAD_CHARACTERS].strip("\r\n").replace("\r\n", "\n").replace("\r", "\n")
    everything = [line for line in lines.split("\n") if line[:1] != "#"]
    filled = [line for line in everything if line.strip(" \t,") and not line.startswith(_DOCUMENT)]
    split: Callable[[str], list[str]] = split_words
    for mark, way in ((",", _by_commas), ("\t", _by_tabs)):
        split = way if sum(mark in line for line in filled) * 2 > len(filled) else split
    rows = [*map(split, filled)]
    keys = [names.key(field) for field in rows[0][:20]] if rows else []
    has_words = any(key in names.WORD for key in keys)
    tag_names = names.WORD_TAG + (names.PART_OF_SPEECH if has_words else ())
    titled = len(keys) > 1 and any(key in tag_names for key in (keys if has_words else keys[-1:]))
    heading = rows.pop(0) if titled else []
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    usual = [fields for fields in rows if len(fields) == width]
    columns, even = [*zip(*usual, strict=True)], is_most(len(usual), len(rows))
    return _Shape(split, columns, even, heading, len(everything) - len(filled))


def _rows(text: TextStream, shape: _Shape, width: int) -> Iterator[Row]:
    conllu, inside = shape.is_conllu, False
    numbered = bool(shape.columns) and all(map(str.isdigit, shape.columns[0]))
    word_first = not shape.columns or shape.tags is not shape.columns[0]
    for number, line in enumerate(text.lines(), 1):
        fields = shape.split(line)
        if not inside and fields == shape.heading != []:
            continue
        # A sentence may begin with the word "#", but then that has a tag like any other.
        is_word = len(fields) == width and not numbered and line[:2] != "# "
        if not inside and line[0] == "#" and (" = " in line or not (is_word or is_tag(fields[-1]))):
            continue
        if not (inside := any(fields) and not line.startswith(_DOCUMENT)):
            fields = [""] * width
        elif conllu and (_NOT_A_WORD.fullmatch(fields[0]) or line[0] == "#"):
            continue
        elif len(fields) == width - 1 == 1 and is_tag(fields[0]) and line[0] == " ":
            fields = ["", *fields]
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
