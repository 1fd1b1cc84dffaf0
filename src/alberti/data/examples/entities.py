"""Tagged text: words with a tag each, or a text with spans of characters."""

import re
from dataclasses import replace
from functools import cached_property
from itertools import islice, pairwise
from typing import Any

from alberti.data.columns import names
from alberti.data.columns.column import Column
from alberti.data.columns.finder import Finder
from alberti.data.columns.profile import mostly
from alberti.data.example import Example, Span
from alberti.data.examples.label_forms import name_of, number_names, unnamed
from alberti.data.examples.labels import unify
from alberti.data.examples.schema import REPAIRED, Schema, nearest
from alberti.data.examples.spans import Marked, as_span, entries_in, fits, holds_spans, placed
from alberti.data.examples.tags import BARE, TAG, is_tag, join_words, plain_prefix, tagged_runs
from alberti.data.examples.words import LAYOUT
from alberti.data.limits import MAX_TEXT
from alberti.data.options import LabelKind
from alberti.data.table import Row
from alberti.data.values import cell_text, item_text, split_words, structure, whole_number

_SPANS = ("entities", "spans", "实体")
_LOOKED_AT = 200  # cells that are not empty
_WORD_END = re.compile("[a-z\u00df-\u06ff] ")  # in a script that has spaces
_NEXT_TAG = re.compile(r"[,;|#/+ ] ?(O$|[BIESLU]-)")  # the second of `B-TOWN,B-GOAL`
_SEVERAL = "an entity with several types, of which the first was taken"
_CUT = (
    "an entity that starts or ends inside a word, which the model can never match (offsets count "
    "characters, and an end is after the last)"
)


class Entities(Schema):
    kind = LabelKind.ENTITIES
    holds = "tagged text"
    needs = (
        "a CoNLL file, or rows with 'text' and 'entities' (each with 'start', 'end' and 'label'), "
        "or rows with 'tokens' and 'tags'"
    )

    def __init__(self, finder: Finder) -> None:
        super().__init__(finder)
        # Where sentences were gathered from words, the options have been used already.
        texts, labels = ((), ()) if self.table.layout == LAYOUT else finder.given()
        given, self._given_label = next(iter(texts), None), next(iter(labels), None)
        controls = [c for c in finder.columns if c.name in self.table.label_columns]
        candidates = labels or controls or finder.columns
        text = given or finder.named((*sorted(names.PLAIN_TEXT), *sorted(names.TEXT)))

        # A text with spans. A column that is named for them may have none yet.
        spans = next((c for c in candidates if any(map(holds_spans, _values(c)))), None)
        if not (labels or spans) and (named := finder.named(_SPANS)) and not _values(named):
            spans = named

        # Words with a tag each, as lists or with spaces between them.
        words = given or finder.named(("tokens", "words"))
        tagged = (c for c in candidates if c is not text and any(map(_is_tags, _values(c))))
        by_value = next(tagged, None)
        tags = self._given_label or by_value or finder.named(names.WORD_TAG + names.PART_OF_SPEECH)
        two_lists = len(candidates) == 2 and candidates[0].profile.lists
        if not (words or text) and (by_value or two_lists):
            tags = tags or candidates[1]
            words = next((column for column in finder.columns if column is not tags), None)
        in_lists = words is not None and any(map(_is_words, _values(words)))
        self._aligned = _has_a_tag_a_word(words or text, tags, in_lists)
        tags = tags if in_lists or by_value or self._aligned else None

        if spans and text is None:
            text = next((c for c in finder.columns if c is not spans and c.profile.wordy), None)
        self.in_words = not (spans and text) and bool(in_lists or tags)
        source, label = (words or text, tags) if self.in_words else (spans and text, spans)
        self.texts, self.labels = (source,) if source else (), (label,) if label else ()
        self.prefers_raw_text = not source or (text is not None and words not in (None, text))

        # A class for the whole text, which may be what is wanted instead.
        other = finder.named(sorted(names.LABEL - set(names.WORD_TAG)) + sorted(names.PLAIN_LABEL))
        if controls:
            other = next((c for c in controls if c is not spans and not c.profile.prose), None)
        self._classes = None if other is self.label else other
        self.class_column = None if self.in_words else self._classes

    def is_evident(self) -> bool:
        values, key = _values(self.labels[0]), self.labels[0].key
        if not self.in_words or self.table.layout == LAYOUT:
            return bool(values) or not self.class_column  # Rasa writes `entities` regardless.
        in_lists = key in ("nertags", "ner", "tags") and any(isinstance(v, list) for v in values)
        plain_tags = self._aligned and bool(self._given_label or not self._classes)
        return in_lists or plain_tags or any(map(_is_tags, values))

    def example(self, row: Row) -> Example:
        if not self.in_words:
            return Example(self.texts[0].text(row), row=row.number)
        text, words = join_words(_items(self.texts[0].cell(row)))
        if len(text) > MAX_TEXT:
            raise self.error(row, f"it is over the limit of {MAX_TEXT:,} characters. Split it.")
        return Example(text, row=row.number, words=words)

    def with_label(self, row: Row, example: Example) -> Example | None:
        spans = []
        if (value := self.labels[0].cell(row)) not in (None, ""):
            spans = (self._from_tags if self.in_words else self._from_spans)(row, example, value)
        elif self.in_words or not self.table.reviewed:
            return None
        if not spans and self.finder.options.complete is False:
            return None
        # Letters that came one a row, with the spaces between them, are not words.
        are_letters = len(example.words) == len(example.text) and _WORD_END.search(example.text)
        return replace(example, spans=tuple(spans), words=() if are_letters else example.words)

    def read(self, rows: list[Row]) -> list[Example]:
        examples = super().read(rows)
        if self.finder.options.exact_labels:
            return examples
        known = [run.label for tag in self.finder.expected.labels for run in tagged_runs([tag])]
        types = [span.label for example in examples for span in example.spans]
        spelling = unify(types, LabelKind.CLASS, known, self.table.name)
        return [
            replace(e, spans=tuple(Span(a, b, spelling[kind]) for a, b, kind in e.spans))
            for e in examples
        ]

    @cached_property
    def _tag_names(self) -> tuple[str, ...]:
        tags = {tag for tags in _values(self.labels[0]) for tag in _items(tags)}
        return number_names(self.labels[0], self.finder.request, tags)

    @cached_property
    def _prefix(self) -> str | None:
        """What the file's tags lack, or None if they are numbers without names."""
        found = (tag for tags in _values(self.labels[0]) for tag in _items(tags))
        tags = [name_of(tag, self._tag_names) or _capitalised(tag) for tag in found]
        return None if tags and None not in map(whole_number, tags) else plain_prefix(tags)

    def _from_tags(self, row: Row, example: Example, value: Any) -> list[Span]:
        tags, words = _items(value), example.words
        if len(tags) != len(words):
            raise self.error(row, f"it has {len(words)} words but {len(tags)} tags. Tag each word.")
        texts = (example.text[start:end] for start, end in words)
        full = [self._full_tag(row, word, tag) for word, tag in zip(texts, tags, strict=True)]
        return [Span(words[a][0], words[b - 1][1], kind) for a, b, kind in tagged_runs(full)]

    def _full_tag(self, row: Row, word: str, tag: str) -> str:
        """The tag as it is spelled in a scheme such as BIO."""
        if self._tag_names:
            if (name := name_of(tag, self._tag_names)) is None:
                raise self.error(row, f"the tag {tag!r} {unnamed(len(self._tag_names))}")
            tag = name
        tag = tag if self._prefix == "S-" else _capitalised(tag)  # "o" may be a part of speech
        if second := _NEXT_TAG.search(tag):
            tag = tag[: second.start()]
            self.doubts[_SEVERAL].add(row.number)
        if self._prefix is None:
            remedy = "Give their names in order from 0, as in --label-names O,B-PER,I-PER."
            raise self.error(row, f"the tags are numbers whose meaning is not given. {remedy}")
        if self._prefix and tag.strip() and (tag != "O" or self._prefix == "S-"):
            return self._prefix + tag.strip()
        if not (is_tag(tag) or TAG.fullmatch(tag)):
            wanted = "a type" if self._prefix else "a type after B-, I-, E- or S-, as in B-person"
            raise self.error(row, f"the word {word!r} has the tag {tag!r}. Give O, or {wanted}.")
        return f"{tag}-entity" if tag in BARE else tag

    def _from_spans(self, row: Row, example: Example, value: Any) -> list[Span]:
        if (entries := entries_in(value)) is None:
            raise self.error(row, f"{self.label} is not a list of entities. Write [] for none.")
        types: dict[tuple[int, int], list[str]] = {}  # A tool may mark one place several times.
        for entry in entries:
            if (marked := as_span(entry)) is None:
                needed = "a 'start', an 'end' and a 'label'"
                raise self.error(row, f"the entity {cell_text(entry):.80} needs {needed}.")
            types.setdefault(self._place(row, example.text, marked), []).extend(marked.types)
        if any(len(set(found)) > 1 for found in types.values()):
            self.doubts[_SEVERAL].add(row.number)
        spans = sorted(Span(*place, found[0]) for place, found in types.items())
        for first, second in pairwise(spans):
            if second.start < first.end:
                texts = " and ".join(repr(example.text[a:b]) for a, b, _ in (first, second))
                raise self.error(row, f"the entities {texts} overlap. Keep one of them.")
        return spans

    def _place(self, row: Row, text: str, marked: Marked) -> tuple[int, int]:
        start, end = placed(marked, text, in_utf16=self.table.layout == "doccano")
        if marked.quoted and not fits(text, start, end, marked.quoted):
            quoted = marked.quoted if marked.quoted in text else marked.quoted.replace("\\n", "\n")
            if (found := nearest(text, quoted, start)) is None:
                raise self.error(row, f"the entity {quoted!r} is not in the text. Correct it.")
            start, end = found, found + len(quoted)
            self.doubts[REPAIRED].add(row.number)
        part = text[start:end]
        if not 0 <= start < end <= len(text) or part.isspace():
            remedy = f"Count its {len(text)} characters from 0, and end after the last one."
            raise self.error(row, f"the entity from {start} to {end} marks no word. {remedy}")
        if not fits(text, start, end):
            self.doubts[_CUT].add(row.number)
        return end - len(part.lstrip()), start + len(part.rstrip())


def _values(column: Column) -> list[Any]:
    cells = map(column.cell, column.sample)
    return list(islice((cell for cell in cells if cell not in (None, "", "[]", [])), _LOOKED_AT))


def _items(value: Any) -> list[str]:
    items = structure(value)
    return [*map(item_text, items)] if isinstance(items, list) else split_words(cell_text(value))


def _capitalised(tag: str) -> str:
    """`b-per` as `B-per`, and `o` as `O`."""
    return tag[0].upper() + tag[1:] if re.fullmatch("o|[bies]-.+", tag) else tag


def _is_words(value: Any) -> bool:
    return isinstance(structure(value), list) and all(w.count(" ") < 3 for w in _items(value))


def _has_a_tag_a_word(words: Column | None, tags: Column | None, in_lists: bool) -> bool:
    if words is None or tags is None or words is tags:
        return False
    pairs = [(a, b) for a, b in zip(words.values, tags.values, strict=True) if a and b]
    counts = [(len(_items(a)), len(_items(b))) for a, b in pairs[:_LOOKED_AT]]
    lengths = {count for _, count in counts}
    # Short texts and labels of a few words can match by chance, but not at several lengths.
    telling = max(lengths, default=0) > 1 if in_lists else len(lengths - {1, 2}) > 1
    return telling and mostly(lambda pair: pair[0] == pair[1], counts)


def _is_tags(value: Any) -> bool:
    tags = _items(value)
    return len(tags) > 1 and "O" in tags and all(is_tag(tag) and tag not in BARE for tag in tags)
