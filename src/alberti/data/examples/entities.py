"""Tagged text: words with a tag each, or a text with spans of characters."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice, pairwise
from typing import Any

from alberti.data.columns import names
from alberti.data.columns.column import Column
from alberti.data.columns.finder import Finder
from alberti.data.columns.profile import is_most
from alberti.data.example import Example, Span
from alberti.data.examples.label_forms import unnamed
from alberti.data.examples.schema import REPAIRED, Schema, nearest
from alberti.data.examples.tags import (
    BARE,
    TAG,
    is_tag,
    join_words,
    plain_prefix,
    split_words,
    tagged_runs,
)
from alberti.data.examples.words import LAYOUT
from alberti.data.limits import MAX_TEXT
from alberti.data.table import Row
from alberti.data.values import cell_text, plain, structure, whole_number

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

    def __init__(self, finder: Finder) -> None:
        super().__init__(finder)
        self._table, self._tag_names = finder.table, finder.options.label_names
        candidates = [c for c in finder.columns if c.name in finder.table.label_columns]
        columns = [self.given_label] if self.given_label else candidates or finder.columns
        spans = next((c for c in columns if any(map(_is_spans, _values(c)))), None)
        if self.given_label is None and (named := finder.named(_SPANS)):
            spans = spans or (None if _values(named) else named)
        given = next(iter(self.given_texts), None)
        text = given or finder.named((*sorted(names.PLAIN_TEXT), *sorted(names.TEXT)))
        words = given or finder.named(("tokens", "words"))
        by_value = next((c for c in columns if any(map(_is_tags, _values(c)))), None)
        tags = self.given_label or by_value or finder.named(names.WORD_TAG + names.PART_OF_SPEECH)
        if not (words or text) and (by_value or (len(columns) == 2 and columns[0].profile.lists)):
            tags = tags or columns[1]
            words = next((column for column in finder.columns if column is not tags), None)
        listed = words is not None and any(isinstance(structure(v), list) for v in _values(words))
        self._aligned = _has_a_tag_a_word(words or text, tags, listed)
        if not (listed or by_value or self._aligned):
            tags = None
        if spans and text is None:
            text = next((c for c in finder.columns if c is not spans and c.profile.wordy), None)

        self._in_words = not (spans and text) and bool(listed or tags)
        self.label = tags if self._in_words else spans
        source = words or text if self._in_words else text if spans else None
        self.texts = (source,) if source else ()
        other = finder.named(sorted(names.LABEL - set(names.WORD_TAG)) + sorted(names.PLAIN_LABEL))
        if candidates:
            other = next((c for c in candidates if c is not spans and not c.profile.prose), None)
        self._classes = None if other is self.label else other
        self.rival = None if self._in_words else self._classes
        self.has_raw_text = text is not None and words not in (None, text)

    @property
    def is_evident(self) -> bool:
        if not (self.texts and self.label):
            return False
        if not self._in_words or self._table.layout == LAYOUT:
            return True
        values, key = _values(self.label), names.key(self.label.name)
        listed = key in ("nertags", "ner", "tags") and any(isinstance(v, list) for v in values)
        plain_tags = self._aligned and bool(self.given_label or not self._classes)
        return listed or plain_tags or any(map(_is_tags, values))

    def example(self, row: Row) -> Example:
        if not self._in_words:
            return Example(self.texts[0].text(row), row=row.number)
        text, words = join_words(_items(self.cell(row, self.texts[0])))
        if len(text) > MAX_TEXT:
            raise self.error(
                row, f"its text is over the limit of {MAX_TEXT:,} characters. Split it."
            )
        return Example(text, row=row.number, words=words)

    def with_label(self, row: Row, example: Example) -> Example | None:
        value = self.cell(row, self.label)
        if value is None or value == "":
            return example if self._table.reviewed and not self._in_words else None
        read = self._from_tags if self._in_words else self._from_spans
        return replace(example, spans=tuple(read(row, example, value)))

    @cached_property
    def _prefix(self) -> str | None:
        """What the file's tags lack, or None if they are numbers without names."""
        values = _values(self.label) if self.label else []
        tags = [self._named(tag) or tag for value in values for tag in _items(value)]
        return None if tags and None not in map(whole_number, tags) else plain_prefix(tags)

    def _named(self, tag: str) -> str | None:
        number = whole_number(tag) if self._tag_names else None
        return dict(enumerate(self._tag_names)).get(-1 if number is None else number)

    def _from_tags(self, row: Row, example: Example, value: Any) -> list[Span]:
        tags, words = _items(value), example.words
        if len(tags) != len(words):
            raise self.error(
                row, f"it has {len(words)} words but {len(tags)} tags. Give one tag for each word."
            )
        full = [
            self._full_tag(row, example.text[a:b], t) for t, (a, b) in zip(tags, words, strict=True)
        ]
        return [Span(words[a][0], words[b - 1][1], kind) for a, b, kind in tagged_runs(full)]

    def _full_tag(self, row: Row, word: str, tag: str) -> str:
        """The tag as it is spelled in a scheme such as BIO."""
        if self._tag_names:
            if (name := self._named(tag)) is None:
                raise self.error(row, f"the tag {tag!r} {unnamed(len(self._tag_names))}")
            tag = name
        if self._prefix is None:
            raise self.error(
                row,
                "the tags are numbers, and the file does not say what they mean. Give their names "
                "in order from 0, as in --label-names O,B-PER,I-PER.",
            )
        if self._prefix and tag.strip() and (tag != "O" or self._prefix == "S-"):
            return self._prefix + tag.strip()
        if not (is_tag(tag) or TAG.fullmatch(tag)):
            raise self.error(
                row,
                f"the word {word!r} has the tag {tag!r}. A tag in this file is O, or a type"
                f"{'' if self._prefix else ' after B-, I-, E- or S-, as in B-person'}.",
            )
        return f"{tag}-entity" if tag in BARE else tag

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
        fields = entry if isinstance(entry, Mapping) else {}
        # Beside a `type`, as in CMeEE, `entity` is the text and not the label.
        quoted = cell_text(fields.get("text", fields.get("entity") if "type" in fields else ""))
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


def _has_a_tag_a_word(words: Column | None, tags: Column | None, listed: bool) -> bool:
    if words is None or tags is None or words is tags:
        return False
    pairs = [(a, b) for a, b in zip(words.values, tags.values, strict=True) if a and b]
    counts = [(len(_items(a)), len(_items(b))) for a, b in pairs[:_LOOKED_AT]]
    lengths = {count for _, count in counts}
    # Short texts and labels of a few words can match by chance, but not at several lengths.
    telling = max(lengths, default=0) > 1 if listed else len(lengths - {1, 2}) > 1
    return telling and is_most(sum(a == b for a, b in counts), len(counts))


def _is_tags(value: Any) -> bool:
    tags = _items(value)
    return len(tags) > 1 and "O" in tags and all(is_tag(tag) and tag not in BARE for tag in tags)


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
