"""A word a row, in a CoNLL file or any other table, gathered into a sentence a row."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from alberti.data.columns import names
from alberti.data.columns.column import Column
from alberti.data.columns.finder import Finder
from alberti.data.columns.profile import mostly
from alberti.data.examples.tags import column_of_tags, is_tag
from alberti.data.options import LabelKind
from alberti.data.table import Row, Table
from alberti.data.values import cell_text, label_key, whole_number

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
    chosen = {"words": word, "tags": tag} if len(table.header) > 2 else {}
    details = [f"{role} in {column}" for role, column in chosen.items() if column]
    counter = next(filter(_numbers_words, finder.columns[:2]), None)
    rows = _sentences(table, word, tag, numbers, counter, _padding(filled, numbers, counter))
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


def _numbers_words(column: Column) -> bool:
    """Whether it counts 1, 2, 3, and then begins again."""
    steps = [(a, b) for a, b in pairwise(map(whole_number, column.values)) if b != 1]
    counts = column.values[:2] == ["1", "2"] and column.values.count("1") > 1
    return counts and all(a is not None and b == a + 1 for a, b in steps)


def _padding(filled: list[Row], numbers: list[Column], counter: Column | None) -> float:
    """How many empty rows may lie between two words of one sentence."""
    gaps = [b.number - a.number - 1 for a, b in pairwise(filled)]
    usual = min(gaps, default=0) if len(gaps) > 5 else 0  # Some programs double every line break.
    # Numbers that change far less often than empty rows come are those of documents.
    counts = [c.profile.distinct for c in numbers if not c.key.startswith("doc")]
    sentences = max([*counts, counter.values.count("1") if counter else 0])
    are_numbered = sentences > 1 and sum(gap > usual for gap in gaps) < 2 * sentences
    return math.inf if are_numbered or any(c.key.startswith("sent") for c in numbers) else usual


def _sentences(
    table: Table,
    word: Column,
    tag: Column | None,
    numbers: list[Column],
    counter: Column | None,
    padding: float,
) -> Iterator[Row]:
    """A sentence ends where its `numbers` change, the `counter` begins again, or rows are empty."""
    words: list[str] = []
    tags: list[str] = []
    first, empty, current = 0, 0, [""] * len(numbers)
    for row in table.rows:
        empty = 0 if any(map(cell_text, row.cells)) else empty + 1
        text = cell_text(row.cells[word.position])
        place = [label_key(c.string(row)) or last for c, last in zip(numbers, current, strict=True)]
        is_first = place != current or (counter is not None and counter.string(row) == "1")
        if words and (is_first or empty > padding or text == "-DOCSTART-"):
            yield Row(first, (words, tags or None))
            words, tags = [], []
        if not empty and text != "-DOCSTART-":
            first, current = first if words else row.number, place
            words.append(text.strip(" ") or " ")  # The word itself was a space.
            tags += [tag.string(row)] if tag else []
    if words:
        yield Row(first, (words, tags or None))
