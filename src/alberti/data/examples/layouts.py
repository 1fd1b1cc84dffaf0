"""Known layouts, each recognised by its keys and converted to plain columns.

This works on tables, so the same rows read alike from any file and from a data frame.
"""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from alberti.data.columns.finder import Finder
from alberti.data.columns.names import RACE_KEYS
from alberti.data.examples import label_studio, prodigy, words
from alberti.data.limits import SAMPLE
from alberti.data.options import Request
from alberti.data.table import Record, Row, Table, peek
from alberti.data.values import at_path, structure
from alberti.errors import DataError


def _race(finder: Finder) -> Table | None:
    def questions(record: Record) -> Iterator[tuple[Any, ...]]:
        answers = record.get("answers") or [None] * len(record["questions"])
        for parts in zip(record["questions"], record["options"], answers, strict=True):
            yield record.get("id"), record["article"], *parts

    return _by_question(finder.table, ("id", "article", "question", "options", "answer"), questions)


def _squad(finder: Finder) -> Table | None:
    def questions(record: Record) -> Iterator[tuple[Any, ...]]:
        for paragraph in [record] if "qas" in record else record["paragraphs"]:
            for entry in paragraph["qas"]:
                answers = [] if entry.get("is_impossible") else entry.get("answers")
                texts = entry["question"], paragraph["context"]
                yield entry.get("id"), record.get("title"), *texts, answers

    table = finder.table
    if "qas" not in table.header and set(table.header) - {"title", "id", "paragraphs"}:
        return None
    return _by_question(table, ("id", "title", "question", "context", "answers"), questions)


def _by_question(
    table: Table, header: tuple[str, ...], questions: Callable[[Record], Iterable[Any]]
) -> Table | None:
    """Give each of the questions under a passage a row, and a number, of its own."""

    def rows() -> Iterator[Row]:
        count = 0
        for record in map(table.record, table.rows):
            try:
                for cells in questions(record):
                    yield Row(count := count + 1, cells)
            except (KeyError, TypeError, AttributeError, ValueError) as error:
                cause = f"lacks the field {error}" if isinstance(error, KeyError) else "is damaged"
                name = record.get("id") or record.get("title")
                raise DataError(
                    f"{table.name}, row {count + 1} (in entry {name!r}) {cause}. "
                    "Lay it out as SQuAD or RACE is, with all the parts of every question."
                ) from error

    is_flat = table.format in ("csv", "tsv", "xlsx")
    return None if is_flat else replace(table, header=header, rows=rows(), arrow=None)


def _nested_question(finder: Finder) -> Table | None:
    """CommonsenseQA, ARC and OpenBookQA keep the choices inside the question."""

    def parts(record: Record) -> Record:
        stem, choices = (at_path(record, f"question.{part}") for part in ("stem", "choices"))
        return {"question": stem, "choices": choices}

    first = parts(next(finder.records()))
    return finder.table.with_columns(first.keys(), parts) if first["choices"] else None


def _cluener(finder: Finder) -> Table | None:
    """`{type: {text: [[start, last]]}}`, where the last character is inside the entity."""

    def spans(record: Record) -> list[Record] | None:
        try:  # A data frame gives every row the keys of all rows, with nulls.
            return [
                {"start": start, "end": last + 1, "label": kind, "text": text}
                for kind, texts in structure(record["label"]).items()
                for text, places in (texts or {}).items()
                for start, last in structure(places) or ()
            ]
        except (AttributeError, TypeError, ValueError):
            return None

    def converted(record: Record) -> Record:
        return record if (found := spans(record)) is None else {"label": found}

    filled = (r for r in finder.records() if r["label"] not in (None, "", "{}", {}))
    found = any(map(spans, itertools.islice(filled, SAMPLE)))
    return finder.table.with_columns(["label"], converted) if found else None


# The name, the columns that it must have, and a conversion that gives None if the values deny it.
LAYOUTS: tuple[tuple[str, Iterable[str], Callable[[Finder], Table | None]], ...] = (
    ("RACE", RACE_KEYS, _race),
    ("SQuAD", ["paragraphs"], _squad),
    ("SQuAD", ["qas"], _squad),
    ("Label Studio", ["data", "annotations"], label_studio.from_tasks),
    ("Label Studio", ["data", "completions"], label_studio.from_tasks),
    ("Label Studio", ["annotation_id", "annotator"], label_studio.from_annotations),
    ("Prodigy", ["answer"], prodigy.from_answers),
    ("CLUENER", ["text", "label"], _cluener),
    ("CommonsenseQA", ["question"], _nested_question),
    (words.LAYOUT, [], words.as_sentences),
)


def in_plain_columns(table: Table, request: Request) -> Table:
    """Convert a known layout. Any other table is left as it is."""
    if table.roles:
        return table
    finder = _sampled(with_paths(table, request), request)
    for name, keys, convert in LAYOUTS if finder.sample else ():
        if set(keys) <= set(finder.table.header) and (found := convert(finder)):
            return replace(found, layout=name)
    return finder.table


def with_paths(table: Table, request: Request) -> Table:
    """Add a column for each dotted path that the user or the model names, if it leads anywhere."""
    finder = _sampled(table, request)
    dotted = [name for name in request.column_names if "." in name and name not in table.header]
    paths = [p for p in dotted if any(at_path(r, p) not in (None, []) for r in finder.records())]
    if not paths:
        return finder.table
    return finder.table.with_columns(paths, lambda record: {p: at_path(record, p) for p in paths})


def _sampled(table: Table, request: Request) -> Finder:
    sample, rows = peek(table.rows, sys.maxsize if request.labelled else table.sample_size)
    return Finder(replace(table, rows=rows), sample, request)
