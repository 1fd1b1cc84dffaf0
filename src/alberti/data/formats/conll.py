"""CoNLL and CoNLL-U files: a word a line, and a blank line between sentences."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from alberti.data.columns import names
from alberti.data.columns.profile import Profile, is_most, mostly
from alberti.data.examples.tags import is_tag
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
        """The last column whose values look like tags."""
        return next((column for column in reversed(self.columns) if mostly(is_tag, column)), ())


def looks_like_conll(text: TextStream, request: Request) -> bool:
    """Labels such as `E-book` look like tags too, but only tagged text has `O` among them."""
    if text.suffix in _SUFFIXES or text.head.lstrip().startswith(_DOCUMENT):
        return True
    shape, options = _shape(text), request.options
    if not shape.even or len(shape.columns) < 2:
        return False
    tags = shape.tags
    others = [column for column in shape.columns if column is not tags]
    titled = zip(shape.columns, shape.heading, strict=False)
    named = [column for column, title in titled if names.key(title) in names.WORD]
    words = next(iter(named + [c for c in others if not all(map(str.isdigit, c))]), others[0])
    if not mostly(lambda word: " " not in word, words):
        return False
    wanted = request.expected.kind == LabelKind.ENTITIES
    told = options.delimiter or options.header or options.text_columns
    if "O" in tags:
        return wanted or (not told and bool(shape.breaks or any(len(tag) > 1 for tag in tags)))
    # Plain tags, such as parts of speech, are known only by the sentences that they come in.
    last = Profile(shape.columns[-1])
    in_sentences = 0 < shape.breaks * 2 < len(words) and not Profile(words).prose
    if shape.is_conllu or not in_sentences:
        return in_sentences
    varied = last.distinct > 2 or "O" in shape.columns[-1]
    usual = last.repeats and varied and not last.numeric and len(words) < shape.breaks * 100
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


def _is_comment(line: str) -> bool:
    return line.startswith("# ") and (" = " in line or not is_tag(split_words(line)[-1]))


def _shape(text: TextStream) -> _Shape:
    lines = text.head[:_HEAD_CHARACTERS].strip("\r\n").replace("\r\n", "\n").replace("\r", "\n")
    everything = [line for line in lines.split("\n") if not _is_comment(line)]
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
    word_first = not shape.columns or shape.tags is not shape.columns[0]
    for number, line in enumerate(text.lines(), 1):
        fields = shape.split(line)
        if not inside and (_is_comment(line) or fields == shape.heading != []):
            continue
        if not (inside := any(fields) and not line.startswith(_DOCUMENT)):
            fields = [""] * width
        elif conllu and (_NOT_A_WORD.fullmatch(fields[0]) or line[0] == "#"):
            continue
        elif len(fields) == width - 1 == 1 and is_tag(fields[0]) and line[0] == " ":
            fields = ["", *fields]
        elif len(fields) > width == 2 and word_first:  # The word holds the separator.
            fields = [line.strip()[: -len(fields[-1]) - 1].strip(" \t"), fields[-1]]
        if len(fields) != width:
            word = next((field for field in fields if not field.isdigit()), fields[0])
            problem = "has no tag" if len(fields) < width else f"has {len(fields)} columns"
            raise DataError(
                f"{text.name}, row {number}: the word {word!r:.60} {problem}, so the counts of "
                f"words and tags differ. Other rows have {width} column(s); give each word one "
                "tag, such as O."
            )
        yield Row(number, fields)
