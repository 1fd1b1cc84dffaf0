"""The ways in which tools write a span of characters."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from alberti.data.values import cell_text, listed, structure, whole_number

_FIELDS = (
    ("start", "start_offset", "begin", "start_idx", "startPos", "startCharIndex", "offset"),
    ("end", "end_offset", "end_idx", "endPos", "endCharIndex", "length"),
    ("label", "type", "entity", "tag", "entity_group", "labels", "category", "entityName"),
)
_BREAK = re.compile(r"(\\n|[\r\n])+")
_IN_WORD = re.compile(r"(?<=[A-Za-z])[A-Za-z]")


class Marked(NamedTuple):
    start: int
    end: int
    types: list[str]
    quoted: str  # its text, if the tool writes that too


def entries_in(cell: Any) -> list[Any] | None:
    """A list, spaCy's `{"entities": [...]}`, or CLUENER's `{type: {text: [[start, last]]}}`."""
    value = structure(cell)
    value = structure(value.get("entities", value)) if isinstance(value, Mapping) else value
    if isinstance(value, list):
        return value
    try:  # A data frame gives every row the keys of all rows, with nulls.
        found = [(k, *pair) for k, texts in value.items() for pair in (texts or {}).items()]
        places = [(k, text, *place) for k, text, each in found for place in listed(each)]
        return [{"label": k, "text": text, "start": a, "endPos": b} for k, text, a, b in places]
    except (AttributeError, TypeError, ValueError):
        return None


def holds_spans(cell: Any) -> bool:
    return any(map(as_span, (entries_in(cell) or [])[:1]))


def as_span(entry: Any) -> Marked | None:
    """From an object, from `[start, end, type]`, or from `[type, start, end]`."""
    parts = structure(entry)
    fields, keys = parts if isinstance(parts, Mapping) else {}, ["", "", ""]
    if fields:
        keys = [next((key for key in usual if key in fields), "") for usual in _FIELDS]
        parts = [fields.get(key) for key in keys]
    if not isinstance(parts, list) or len(parts) != 3:
        return None
    first, second, kind = parts if whole_number(parts[0]) is not None else [*parts[1:], parts[0]]
    types = [name for item in listed(kind) if (name := cell_text(item).strip())]
    if (start := whole_number(first)) is None or (end := whole_number(second)) is None:
        return None
    # LUIS's end is the last character.
    end += {"endPos": 1, "endCharIndex": 1, "length": start}.get(keys[1], 0)
    # Beside a `type`, as in CMeEE, `entity` is the text and not the label.
    quoted = cell_text(fields.get("text", fields.get("entity") if "type" in fields else ""))
    return Marked(start, end, types, quoted) if types else None


def placed(span: Marked, text: str, *, in_utf16: bool) -> tuple[int, int]:
    """Tools in a browser count UTF-16 units, two for an emoji. `in_utf16` settles a tie."""
    wide = [found.start() + n for n, found in enumerate(re.finditer("[^\0-\uffff]", text))]
    start, end = (offset - sum(at < offset for at in wide) for offset in (span.start, span.end))
    readings = [(start, end), span[:2]] if in_utf16 else [span[:2], (start, end)]
    return max(readings, key=lambda place: fits(text, place[0], place[1], span.quoted))


def fits(text: str, start: int, end: int, quoted: str = "") -> bool:
    """Whether offsets mark the quoted text, or else whole words."""
    if quoted:  # Label Studio spells a line break as \n.
        return start >= 0 and _BREAK.sub("\n", quoted) == _BREAK.sub("\n", text[start:end])
    return end <= len(text) and not any(_IN_WORD.match(text, place) for place in (start, end))
