"""A word a row, in a CoNLL file or any other table, gathered into a sentence a row."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from alberti.data.columns import names
from alberti.data.columns.column import Column
from alberti.data.columns.finder import Finder
from alberti.data.columns.profile import is_most
from alberti.data.examples.tags import is_tag
from alberti.data.options import Request
from alberti.data.table import Row, Table
from alberti.data.values import cell_text, label_key

LAYOUT = "word-a-row"

_SENTENCE = re.compile(r"(sent|sentence|doc|document|句子)?(id|idx|index|no|nr|num|number|编号)?")
_LOOKED_AT = 10_000  # rows


def as_sentences(table: Table, sample: Sequence[Row], request: Request) -> Table | None:
    """Sentences are numbered by their first row."""
    conll, task = table.format == "conll", request.expected.task
    may_be = task == "tag" or (task is None and request.labelled)
    if not conll and not (may_be and any(names.key(name) in names.WORD for name in table.header)):
        return None
    filled = [row for row in sample[:_LOOKED_AT] if any(map(cell_text, row.cells))]
    finder = Finder(table, filled, request)
    sentence = next(filter(_numbers_sentences, finder.columns), None)
    others = [column for column in finder.columns if column is not sentence]
    tagged = [c for c in others if is_most(sum(map(is_tag, c.values)), len(c.values))]
    word = _given(finder, request.options.text_columns, "--text-column") or finder.named(names.WORD)
    tag = _given(finder, request.options.label_column, "--label-column")
    tag = tag or next((column for column in reversed(tagged) if column is not word), None)
    tag = tag or finder.named((*names.WORD_TAG, *names.PART_OF_SPEECH))
    if conll:
        tag = None if len(others) < 2 else tag or others[-1]
        others = [column for column in others if column is not tag]
        word = word or next((c for c in others if not all(map(str.isdigit, c.values))), others[0])
    if word is None or not (conll or _holds_words(word, tag, sentence, request)):
        return None
    details = [f"words in {word}", *([f"tags in {tag}"] if tag else [])]
    return replace(
        table,
        header=("tokens", "tags"),
        rows=_sentences(table, word, tag, sentence),
        details=(*table.details, *(details if len(table.header) > 2 else ())),
        sample_size=1,
    )


def _given(finder: Finder, wanted: Sequence[str | int], option: str) -> Column | None:
    """`tokens` and `tags` name the columns that result, which a model remembers."""
    if len(wanted) > 1 and finder.table.format == "conll":
        raise finder.question(f"{finder.table.name} holds tagged text. Give {option} only once.")
    if not wanted or (wanted[0] in ("tokens", "tags") and wanted[0] not in finder.table.header):
        return None
    return finder.lookup(wanted[0], option)


def _numbers_sentences(column: Column) -> bool:
    """Whether its values come in runs. Some tables fill only the first row of each run."""
    key = names.key(column.name)
    if not key or not _SENTENCE.fullmatch(key) or column.profile.prose or not column.profile.count:
        return False
    runs = sum(1 for _ in groupby(filter(None, column.values)))
    return runs * 3 <= len(column.values) * 2


def _holds_words(
    word: Column, tag: Column | None, sentence: Column | None, request: Request
) -> bool:
    """A list of words with a class each has neither sentences nor the tags of entities."""
    options = request.options
    if len(options.text_columns) > 1 or len(options.label_column) > 1:
        return False
    if word.is_structured or word.profile.prose:
        return False
    if sentence:
        return tag is not None or not request.labelled
    return tag is not None and "O" in tag.values and all(map(is_tag, filter(None, tag.values)))


def _sentences(
    table: Table, word: Column, tag: Column | None, sentence: Column | None
) -> Iterator[Row]:
    words: list[str] = []
    tags: list[str] = []
    first, current = 0, ""
    for row in table.rows:
        cells = [cell_text(cell) for cell in row.cells]
        number = label_key(cells[sentence.position]) if sentence else ""
        ends = not any(cells) or cells[word.position] == "-DOCSTART-"
        if words and (ends or number not in ("", current)):
            yield Row(first, (words, tags or None))
            words, tags = [], []
        if not ends:
            first, current = first if words else row.number, number or current
            words.append(cells[word.position].strip(" ") or " ")  # The word itself was a space.
            if tag:
                tags.append(cells[tag.position].strip())
    if words:
        yield Row(first, (words, tags or None))
