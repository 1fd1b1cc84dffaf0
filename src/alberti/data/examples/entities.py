"""Tagged text: words with a tag each, or a text with spans of characters."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any

from alberti.data.columns import names
from alberti.data.columns.finder import Column, Finder
from alberti.data.example import Example, Span
from alberti.data.examples.schema import REPAIRED, Schema, nearest, whole_number
from alberti.data.examples.tags import TAG, join_words, split_words, tagged_runs
from alberti.data.options import ReadOptions
from alberti.data.table import Row
from alberti.data.values import cell_text, plain, structure

_WORDS = ("tokens", "words")
_TAGS = ("nertags", "ner", "tags", "labels", "label", "标签")
_SPANS = ("entities", "spans", "实体")
_FIELDS = (
    ("start", "start_offset", "begin", "start_idx"),
    ("end", "end_offset", "end_idx"),
    ("label", "type", "entity", "tag", "entity_group", "labels"),
)
_LOOKED_AT = 200  # cells that are not empty
_IN_WORD = re.compile(r"(?<=[A-Za-z])[A-Za-z]")
_CUT = (
    "an entity that starts or ends inside a word, which the model can never match (offsets count "
    "characters, and an end is after the last)"
)


class Entities(Schema):
    task = "tag"
    holds = "tagged text"
    needs = (
        "a CoNLL file, or rows with 'text' and 'entities' (each with 'start', 'end' and 'label'), "
        "or rows with 'tokens' and 'tags'"
    )

    def __init__(self, finder: Finder, options: ReadOptions) -> None:
        super().__init__(finder, options)
        columns = [self.given_label] if self.given_label else finder.columns
        spans = next((c for c in columns if any(map(_is_spans, _values(c)))), None)
        if self.given_label is None and (named := finder.named(_SPANS)):
            spans = spans or (None if _values(named) else named)
        words = next(iter(self.given_texts), None) or finder.named(_WORDS)
        text = next(iter(self.given_texts), None) or finder.named(
            (*sorted(names.PLAIN_TEXT), *sorted(names.TEXT))
        )
        listed = words is not None and any(isinstance(structure(v), list) for v in _values(words))
        by_value = next((c for c in columns if any(map(_is_tags, _values(c)))), None)
        tags = self.given_label or by_value or finder.named(_TAGS)
        if by_value and not (words or text):
            words = next((column for column in finder.columns if column is not by_value), None)
        if not (listed or by_value):
            tags = None
        if spans and text is None:
            text = next((c for c in finder.columns if c is not spans and c.profile.wordy), None)

        self._in_words = not (spans and text) and bool(listed or tags)
        self.label = tags if self._in_words else spans
        source = words or text if self._in_words else text if spans else None
        self.texts = (source,) if source else ()
        other = finder.named(sorted(names.LABEL - set(_TAGS)) + sorted(names.PLAIN_LABEL))
        self.rival = None if other is self.label or self._in_words else other
        self.has_raw_text = text is not None and words not in (None, text)

    @property
    def is_evident(self) -> bool:
        if not (self.texts and self.label):
            return False
        values = _values(self.label)
        listed = self.label.name in _TAGS[:3] and any(isinstance(v, list) for v in values)
        return not self._in_words or listed or any(map(_is_tags, values))

    def example(self, row: Row) -> Example:
        text = self.text(row, self.texts[0])
        if not self._in_words:
            return Example(text, row=row.number)
        text, words = join_words(_items(self.cell(row, self.texts[0])))
        return Example(text, row=row.number, words=words)

    def with_label(self, row: Row, example: Example) -> Example | None:
        value = self.cell(row, self.label)
        if value is None or value == "":
            return None
        read = self._from_tags if self._in_words else self._from_spans
        return replace(example, spans=tuple(read(row, example, value)))

    def _from_tags(self, row: Row, example: Example, value: Any) -> list[Span]:
        tags, words = _items(value), example.words
        if len(tags) != len(words):
            raise self.error(
                row, f"it has {len(words)} words but {len(tags)} tags. Give one tag for each word."
            )
        for tag, (start, end) in zip(tags, words, strict=True):
            if not TAG.fullmatch(tag):
                raise self.error(
                    row,
                    f"the word {example.text[start:end]!r} has the tag {tag!r}. A tag is O, or a "
                    "type after B-, I-, E- or S-, as in B-person.",
                )
        return [Span(words[a][0], words[b - 1][1], kind) for a, b, kind in tagged_runs(tags)]

    def _from_spans(self, row: Row, example: Example, value: Any) -> list[Span]:
        entries = _entries(value)
        if not isinstance(entries, list):
            raise self.error(row, f"{self.label} is not a list of entities. Write [] for none.")
        spans = sorted({self._span(row, example.text, entry) for entry in entries})
        for first, second in pairwise(spans):
            if second.start < first.end:
                texts = " and ".join(repr(example.text[a:b]) for a, b, _ in (first, second))
                raise self.error(
                    row, f"the entities {texts} overlap, and a word can have one tag. Keep one."
                )
        return spans

    def _span(self, row: Row, text: str, entry: Any) -> Span:
        span = _as_span(entry)
        if span is None:
            raise self.error(
                row, f"the entity {cell_text(entry):.80} needs a 'start', an 'end' and a 'label'."
            )
        start, end, label = span
        quoted = cell_text(entry.get("text")) if isinstance(entry, Mapping) else ""
        if quoted and (start < 0 or text[start:end] != quoted):
            if (found := nearest(text, quoted, start)) is None:
                raise self.error(row, f"the entity {quoted!r} is not in the text. Correct it.")
            start, end = found, found + len(quoted)
            self.doubts[REPAIRED].add(row.number)
        part = text[start:end]
        if not 0 <= start < end <= len(text) or part.isspace():
            raise self.error(
                row,
                f"the entity from {start} to {end} marks no word of a text of {len(text)} "
                "characters. Count characters from 0, and end after the last one.",
            )
        if any(_IN_WORD.match(text, place) for place in (start, end)):
            self.doubts[_CUT].add(row.number)
        return Span(end - len(part.lstrip()), start + len(part.rstrip()), label)


def _values(column: Column) -> list[Any]:
    cells = (plain(row.cells[column.position]) for row in column.sample)
    return list(islice((cell for cell in cells if cell not in (None, "", "[]", [])), _LOOKED_AT))


def _items(value: Any) -> list[str]:
    items = structure(value)
    if not isinstance(items, list):
        return split_words(cell_text(value))
    return [cell_text(item.get("text") if isinstance(item, Mapping) else item) for item in items]


def _is_tags(value: Any) -> bool:
    tags = _items(value)
    return len(tags) > 1 and "O" in tags and all(map(TAG.fullmatch, tags))


def _entries(value: Any) -> Any:
    value = structure(value)
    return structure(value.get("entities")) if isinstance(value, Mapping) else value  # spaCy's


def _is_spans(value: Any) -> bool:
    entries = _entries(value)
    return isinstance(entries, list) and bool(entries) and _as_span(entries[0]) is not None


def _as_span(entry: Any) -> Span | None:
    parts = structure(entry)
    if isinstance(parts, Mapping):
        parts = [next((parts[key] for key in keys if key in parts), None) for keys in _FIELDS]
    if not isinstance(parts, list) or len(parts) != 3:
        return None
    start, end, label = whole_number(parts[0]), whole_number(parts[1]), structure(parts[2])
    label = cell_text(label[0] if isinstance(label, list) and len(label) == 1 else label).strip()
    return None if start is None or end is None or not label else Span(start, end, label)
