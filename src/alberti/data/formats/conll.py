"""CoNLL files: a word a line with its tag, and a blank line between sentences."""

import csv
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from alberti.data.columns import names
from alberti.data.columns.profile import is_most
from alberti.data.examples.tags import TAG, split_words
from alberti.data.formats.decoding import TextStream
from alberti.data.options import ReadOptions
from alberti.data.table import Row, Table
from alberti.errors import DataError

_SUFFIXES = (".conll", ".conll03", ".iob", ".iob2", ".bio", ".bioes", ".bmes")
_DOCUMENT = "-DOCSTART-"
_BARE = frozenset("BIES")  # tags of a file with one type of entity
_TAG_HEADINGS = ("tag", "tags", "label", "labels", "ner", "nertag", "nertags")
_HEAD_CHARACTERS = 100_000

Split = Callable[[str], list[str]]


class _Shape(NamedTuple):
    split: Split
    rows: list[list[str]]  # the first ones that have the usual number of fields
    even: bool  # whether most do
    heading: list[str]
    breaks: bool  # whether there are blank lines

    def column(self, position: int) -> list[str]:
        return [fields[position] for fields in self.rows]

    @property
    def tag_column(self) -> int | None:
        for position in reversed(range(len(self.rows[0]) if self.rows else 0)):
            values = self.column(position)
            if is_most(sum(map(_is_tag, values)), len(values)):
                return position
        return None


def looks_like_conll(text: TextStream, options: ReadOptions, wanted: bool) -> bool:
    """Labels such as `E-book` look like tags too, but only tagged text has `O` among them."""
    if text.suffix in _SUFFIXES or text.head.lstrip().startswith(_DOCUMENT):
        return True
    shape = _shape(text)
    position = shape.tag_column
    if position is None or not shape.even or len(shape.rows[0]) < 2:
        return False
    tags, words = set(shape.column(position)), shape.column(_word_column(shape, position))
    if "O" not in tags or not is_most(sum(" " not in word for word in words), len(words)):
        return False
    if wanted:
        return True
    told = options.delimiter or options.header or options.text_columns
    return not told and (shape.breaks or any(len(tag) > 1 for tag in tags))


def conll_table(text: TextStream, options: ReadOptions) -> Table:
    """A row for each sentence, numbered by its first line."""
    shape = _shape(text)
    width = len(shape.rows[0]) if shape.rows else 1
    tag = _chosen(options.label_column, shape, text.name)
    if tag is None and width > 1:
        tag = width - 1 if shape.tag_column is None else shape.tag_column
    word = _chosen(next(iter(options.text_columns), None), shape, text.name)
    word = _word_column(shape, tag) if word is None else word
    details = (f"words in column {word + 1}", *([] if tag is None else [f"tags in {tag + 1}"]))
    return Table(
        name=text.name,
        format="conll",
        header=("tokens", "tags"),
        rows=_sentences(text, shape, width, word, tag),
        details=details * (width > 2),
        sample_size=1,
    )


def _is_tag(value: str) -> bool:
    return value in _BARE or bool(TAG.fullmatch(value))


def _by_tabs(line: str) -> list[str]:
    return [field.strip(" ") for field in line.rstrip("\t\r\n ").split("\t")]


def _by_commas(line: str) -> list[str]:
    try:
        return [field.strip(" ") for field in next(csv.reader([line]), [])]
    except csv.Error:
        return [line]


def _is_comment(line: str) -> bool:
    return line.startswith("# ") and not _is_tag(split_words(line)[-1])


def _shape(text: TextStream) -> _Shape:
    lines = text.head[:_HEAD_CHARACTERS].strip("\r\n").replace("\r\n", "\n").replace("\r", "\n")
    everything = [line for line in lines.split("\n") if not _is_comment(line)]
    filled = [line for line in everything if line.strip(" \t,") and not line.startswith(_DOCUMENT)]
    split: Split = split_words
    for mark, way in ((",", _by_commas), ("\t", _by_tabs)):
        split = way if sum(mark in line for line in filled) * 2 > len(filled) else split
    rows = [*map(split, filled)]
    titled = rows and len(rows[0]) > 1 and names.key(rows[0][-1]) in _TAG_HEADINGS
    heading = rows.pop(0) if titled else []
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    usual = [fields for fields in rows if len(fields) == width]
    return _Shape(
        split, usual, is_most(len(usual), len(rows)), heading, len(filled) < len(everything)
    )


def _word_column(shape: _Shape, tag: int | None) -> int:
    """The one that is called so, or else the first that does not just number the words."""
    for position, title in enumerate(shape.heading):
        if names.key(title) in ("word", "token", "form"):
            return position
    others = [at for at in range(len(shape.rows[0]) if shape.rows else 0) if at != tag]
    wordy = (at for at in others if not all(map(str.isdigit, shape.column(at))))
    return next(wordy, others[0] if others else 0)


def _chosen(column: str | int | None, shape: _Shape, name: str) -> int | None:
    if column is None or column in ("tokens", "tags"):
        return None
    if column in shape.heading:
        return shape.heading.index(str(column))
    width = len(shape.rows[0]) if shape.rows else 0
    if str(column) not in map(str, range(1, width + 1)):
        raise DataError(f"{name} has no column {column!r}. Give a number from 1 to {width}.")
    return int(column) - 1


def _sentences(
    text: TextStream, shape: _Shape, width: int, word: int, tag: int | None
) -> Iterator[Row]:
    words: list[str] = []
    tags: list[str] = []
    first, current = 0, ""
    # Some tables number their sentences, in place of blank lines.
    numbered = bool(shape.heading) and word > 0 and names.key(shape.heading[0]).startswith("sent")
    for number, line in enumerate(text.lines(), 1):
        fields = shape.split(line)
        if (not words and _is_comment(line)) or (fields == shape.heading != [] and not first):
            continue
        ends = not any(fields) or line.startswith(_DOCUMENT)
        if words and (ends or (numbered and fields[0] not in ("", current))):
            yield Row(first, (words, tags or None))
            words, tags = [], []
        if ends:
            continue
        if len(fields) == width - 1 == 1 and _is_tag(fields[0]) and line[0] == " ":
            fields = ["", *fields]
        elif len(fields) > width == 2 and word == 0:  # the word holds the separator
            fields = [line.strip()[: -len(fields[-1]) - 1].strip(" \t"), fields[-1]]
        if len(fields) != width:
            problem = "has no tag" if len(fields) < width else f"has {len(fields)} columns"
            raise DataError(
                f"{text.name}, row {number}: the word {fields[min(word, len(fields) - 1)]!r:.60} "
                f"{problem}, so the counts of words and tags differ. Other rows have {width} "
                "column(s); give each word one tag, such as O."
            )
        first, current = first if words else number, fields[0] or current
        words.append(fields[word] or " ")  # the word itself was a space
        if tag is not None:
            tags.append(f"{fields[tag]}-entity" if fields[tag] in _BARE else fields[tag])
    if words:
        yield Row(first, (words, tags or None))
