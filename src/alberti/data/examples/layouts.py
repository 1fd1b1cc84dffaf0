"""Known layouts, each recognised by its keys and converted to plain columns.

This works on tables, so the same rows read alike from any file and from a data frame.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from alberti.data.examples import label_studio, passages, prodigy, words
from alberti.data.options import Request
from alberti.data.table import Record, Row, Table, peek
from alberti.data.values import at_path, structure


class Layout(NamedTuple):
    name: str
    keys: Sequence[str]  # columns that it must have
    # It is given a sample of the rows, and returns None if their values deny the layout.
    convert: Callable[[Table, Sequence[Row], Request], Table | None]


def _nested_question(table: Table, sample: Sequence[Row], request: Request) -> Table | None:
    """CommonsenseQA, ARC and OpenBookQA keep the choices inside the question."""
    if not _part(table.record(sample[0]), "question", "choices"):
        return None
    parts = {"question": "stem", "choices": "choices"}
    return table.with_columns(
        {n: partial(_part, column="question", path=p) for n, p in parts.items()}
    )


def _cluener(table: Table, sample: Sequence[Row], request: Request) -> Table | None:
    """`{type: {text: [[start, last]]}}`, where the last character is inside the entity."""

    def spans(record: Record) -> Any:
        types = structure(record["label"])
        try:  # A data frame gives every row the keys of all rows, with nulls.
            return [
                {"start": start, "end": last + 1, "label": kind, "text": text}
                for kind, texts in types.items()
                for text, places in (texts or {}).items()
                for start, last in structure(places) or ()
            ]
        except (AttributeError, TypeError, ValueError):
            return types

    filled = (r for r in map(table.record, sample) if r["label"] not in (None, "", "{}", {}))
    first = next(filled, None)
    if first is None or not isinstance(structure(first["label"]), dict):
        return None
    found = spans(first)
    return table.with_columns({"label": spans}) if found and isinstance(found, list) else None


LAYOUTS = (
    Layout("RACE", passages.RACE_KEYS, passages.from_race),
    Layout("SQuAD", ["paragraphs"], passages.from_squad),
    Layout("SQuAD", ["qas"], passages.from_squad),
    Layout("Label Studio", ["data", "annotations"], label_studio.from_tasks),
    Layout("Label Studio", ["data", "completions"], label_studio.from_tasks),
    Layout("Label Studio", ["annotation_id", "annotator"], label_studio.from_annotations),
    Layout("Prodigy", ["answer"], prodigy.from_answers),
    Layout("CLUENER", ["text", "label"], _cluener),
    Layout("CommonsenseQA", ["question"], _nested_question),
    Layout(words.LAYOUT, [], words.as_sentences),
)


def in_plain_columns(table: Table, request: Request) -> Table:
    """Convert a known layout. Any other table is left as it is."""
    if table.roles:
        return table
    sample, table = _sampled(with_paths(table, request), request)
    for name, keys, convert in LAYOUTS if sample else ():
        if set(keys) <= set(table.header) and (found := convert(table, sample, request)):
            return replace(found, layout=name)
    return table


def with_paths(table: Table, request: Request) -> Table:
    """Add a column for each dotted path that the user or the model names, if it leads anywhere."""
    sample, table = _sampled(table, request)
    made = {}
    for name in request.column_names:
        column, _, path = name.partition(".")
        if path and name not in table.header and sample and column in table.record(sample[0]):
            part = partial(_part, column=column, path=path)
            if any(part(table.record(row)) not in (None, []) for row in sample):
                made[name] = part
    return table.with_columns(made) if made else table


def _sampled(table: Table, request: Request) -> tuple[list[Row], Table]:
    sample, rows = peek(table.rows, sys.maxsize if request.labelled else table.sample_size)
    return sample, replace(table, rows=rows)


def _part(record: Record, column: str, path: str) -> Any:
    return at_path(record[column], path)
