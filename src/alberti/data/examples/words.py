"""A word a row, in a CoNLL file or any other table, gathered into a sentence a row."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from alberti.data.columns import names
from alberti.data.columns.column import Column
from alberti.data.columns.finder import Finder
from alberti.data.columns.profile import mostly
from alberti.data.examples.tags import column_of_tags, is_tag
from alberti.data.options import LabelKind
from alberti.data.table import Row, Table
from alberti.data.values import cell_text, label_key

LAYOUT = "word-a-row"

_SENTENCE = re.compile(r"(sent|sentence|doc|document|句子)?(id|idx|index|no|nr|num|number|编号)?")
_LOOKED_AT = 2000  # rows


def as_sentences(finder: Finder) -> Table | None:
    """Sentences are numbered by their first row."""
    table, options, kind = finder.table, finder.options, finder.expected.kind
    conll, labelled = table.format == "conll", finder.request.labelled
    if not (conll or kind == LabelKind.ENTITIES or (kind is None and labelled)):
        return None
    if len(options.text_columns) > 1 or len(options.label_column) > 1:
        if conll:
            raise finder.question(f"{table.name} holds tagged text. Name one column of each kind.")
        return None
    filled = [row for row in finder.sample[:_LOOKED_AT] if any(map(cell_text, row.cells))]
    finder = Finder(table, filled, finder.request)
    word = finder.named(names.WORD)
    tagged = [c for c in finder.columns if mostly(is_tag, c.values)]
    marked = any(map(_marks_entities, tagged)) and not any(c.profile.prose for c in finder.columns)
    if not (conll or word or marked):
        return None
    numbers = [*filter(_numbers_sentences, finder.columns)]
    others = [column for column in finder.columns if column not in numbers]
    word = _given(finder, options.text_columns, "--text-column") or word or finder.named(["text"])
    tag = _given(finder, options.label_column, "--label-column")
    at = column_of_tags([() if column is word else column.values for column in finder.columns])
    tag = tag or (None if at is None else finder.columns[at])
    tag = tag or finder.named((*names.WORD_TAG, *names.PART_OF_SPEECH))
    if conll:
        tag = None if len(others) < 2 else tag or others[-1]
    others = [column for column in others if column is not tag]
    word = word or next((c for c in others if not c.profile.numeric), None)
    word = word or next(iter(others), None)
    # A list of words with a class each has neither sentences nor the tags of entities.
    in_sentences = (tag or not labelled) if numbers else tag and _marks_entities(tag, named=True)
    are_words = word and not word.is_structured and not word.profile.prose
    if not word or not (conll or (in_sentences and are_words)):
        return None
    details = [f"words in {word}", *([f"tags in {tag}"] if tag else [])] * (len(table.header) > 2)
    rows = _sentences(table, word, tag, numbers)
    table = replace(table, header=("tokens", "tags"), rows=rows, sample_size=1, arrow=None)
    classes = {"tags": tag.class_names} if tag else {}
    return replace(table, details=(*table.details, *details), class_names=classes)


def _given(finder: Finder, wanted: Sequence[str | int], option: str) -> Column | None:
    """`tokens` and `tags` name the columns that result, which a model remembers."""
    if not wanted or (wanted[0] in ("tokens", "tags") and wanted[0] not in finder.table.header):
        return None
    return finder.lookup(wanted[0], option)


def _marks_entities(column: Column, named: bool = False) -> bool:
    """Bare B, I and O may be classes, unless another column is `named` for words."""
    tags = set(column.values) - {""}
    return "O" in tags and all(map(is_tag, tags)) and (named or any(len(tag) > 1 for tag in tags))


def _numbers_sentences(column: Column) -> bool:
    """Whether its values come in runs. Some tables fill only the first row of each run."""
    runs = sum(1 for _ in groupby(filter(None, column.values)))
    unnamed = column.position == 0 and column.profile.distinct == runs and not column.profile.wordy
    named = _SENTENCE.fullmatch(column.key) if column.key else unnamed
    return bool(named) and not column.profile.prose and 0 < runs * 3 <= len(column.values) * 2


def _sentences(
    table: Table, word: Column, tag: Column | None, numbers: list[Column]
) -> Iterator[Row]:
    """A sentence ends where any of its `numbers` changes, or else at an empty row."""
    words: list[str] = []
    tags: list[str] = []
    first, current = 0, [""] * len(numbers)
    are_numbered = any(column.key.startswith("sent") for column in numbers)
    for row in (row for row in table.rows if not are_numbered or any(map(cell_text, row.cells))):
        text = cell_text(row.cells[word.position])
        ends = text == "-DOCSTART-" or not any(map(cell_text, row.cells))
        place = [label_key(c.string(row)) or last for c, last in zip(numbers, current, strict=True)]
        if words and (ends or place != current):
            yield Row(first, (words, tags or None))
            words, tags = [], []
        if not ends:
            first, current = first if words else row.number, place
            words.append(text.strip(" ") or " ")  # The word itself was a space.
            tags += [tag.string(row)] if tag else []
    if words:
        yield Row(first, (words, tags or None))
