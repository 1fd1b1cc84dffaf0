"""Known layouts, each recognised by its keys and converted to plain columns.

This works on tables, so the same rows read alike from any file and from a data frame.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from alberti.data.columns import names
from alberti.data.columns.column import Column
from alberti.data.columns.finder import Finder
from alberti.data.examples import annotations, chats, prodigy, words
from alberti.data.formats.objects import object_table
from alberti.data.limits import MAX_SUGGESTED
from alberti.data.options import Request
from alberti.data.table import Record, Row, Table, numbered, peek
from alberti.data.values import FORMULA, at_path, cell_text, item_text, label_key, listed
from alberti.errors import DataError


def _race(record: Record) -> Iterator[tuple[Any, ...]]:
    answers = record.get("answers") or [None] * len(record["questions"])
    for parts in zip(record["questions"], record["options"], answers, strict=True):
        yield record.get("id"), record["article"], *parts


def _squad(record: Record) -> Iterator[tuple[Any, ...]]:
    for paragraph in [record] if "qas" in record else record["paragraphs"]:
        for entry in paragraph["qas"]:
            answers = [] if entry.get("is_impossible") else entry.get("answers")
            texts = entry["question"], paragraph["context"]
            yield entry.get("id"), record.get("title"), *texts, answers


def _by_question(finder: Finder) -> Table | None:
    """Give each of the questions under a passage a row, and a number, of its own."""
    table, header = finder.table, ("id", "title", "question", "context", "answers")
    if is_race := "article" in table.header:
        header = ("id", "article", "question", "options", "answer")
    elif "qas" not in table.header and set(table.header) - {"title", "id", "paragraphs"}:
        return None

    def rows() -> Iterator[tuple[Any, ...]]:
        for record in map(table.record, table.rows):
            try:
                yield from _race(record) if is_race else _squad(record)
            except (KeyError, TypeError, AttributeError, ValueError) as error:
                cause = f"lacks the field {error}" if isinstance(error, KeyError) else "is damaged"
                entry = f"{table.name}: the entry {record.get('id') or record.get('title')!r}"
                raise DataError(f"{entry} {cause}. Lay it out as SQuAD or RACE is.") from error

    is_flat = table.format in ("csv", "tsv", "xlsx")
    return None if is_flat else replace(table, header=header, rows=numbered(rows()), arrow=None)


def _grouped(finder: Finder) -> Table | None:
    """Rows in groups, as an intent's examples are, or each in a wrapper, as search results are.

    Each row takes the short fields that stand around it.
    """
    first = next(finder.records())
    lists = [name for name, cell in first.items() if isinstance(cell, list)]
    keys = [name for name in lists if name in names.GROUPS or at_path(first[name], "0.text")]
    key = next(iter(keys or [name for name in first if _is_row(first[name])]), "")
    if key in ("", *names.WORD) or any(n.startswith(key) for n in finder.request.column_names):
        return None
    fields = [column for column in finder.columns if column.name not in (key, *lists)]
    texts = [c for c in fields if c.profile.prose or c.key in names.TEXT]
    if any(key not in names.GROUPS or column.key in names.PLAIN_TEXT for column in texts):
        return None
    # A label may be a phrase, as an intent's name often is.
    shared = [c.option for c in fields if c not in texts or c.key in {*names.LABEL, "name"}]
    rows = (
        {name: group[name] for name in shared} | (row if isinstance(row, dict) else {"text": row})
        for group in map(finder.table.record, finder.table.rows)
        for row in listed(group[key])
    )
    flat = object_table(rows, finder.table.name, live=finder.request.is_live)
    table = replace(finder.table, header=flat.header, rows=flat.rows, arrow=None)
    return in_plain_columns(table, finder.request)


def _is_row(cell: Any) -> bool:
    """Whether an object, or the first in a list, has both a text and a label."""
    item = cell[0] if isinstance(cell, list) and cell else cell
    return names.has_field(item, names.TEXT) and names.has_field(item, names.LABEL)


def _nested_question(record: Record) -> Record:
    """CommonsenseQA, ARC and OpenBookQA keep the choices inside the question."""
    stem, choices = (at_path(record, f"question.{part}") for part in ("stem", "choices"))
    return {"question": stem, "choices": choices} if choices else {}


def _pieces(record: Record) -> Record:
    """Snips and Dialogflow cut a text into pieces, some of which are entities."""
    if "text" in record or at_path(record, "data.0.text") is None:
        return {}
    text, spans = "", []
    for piece in listed(record["data"]):
        start, text = len(text), text + item_text(piece)
        types = (at_path(piece, key) for key in ("slot_name", "entity", "alias"))
        spans += [[start, len(text), kind] for kind in types if kind][:1]
    return {"text": text, "entities": spans}


def _predictions(finder: Finder) -> Table | None:
    """What `predict` writes. `top` has the probabilities, unless someone has corrected a label."""
    best = [cell_text(at_path(record, "top.0.label")) for record in finder.records()]
    labels = [cell_text(record["label"]) for record in finder.records()]
    agree = finder.request.labelled and any(best) and best == labels
    return replace(finder.table, label_columns=("top",)) if agree else None


def worksheet_guesses(finder: Finder) -> Column | None:
    """The column `suggested`, if the table is as `suggest` writes it and a person fills it in."""
    guesses = finder.named([names.SUGGESTED])
    if guesses is None or len(finder.sample) > MAX_SUGGESTED:
        return None
    others = [column for column in finder.columns if column is not guesses]
    guessed = {label_key(label) for cell in guesses.values for label in cell.split("|")}
    # Our guesses are labels, which another column has as its values or, for sets, as its name.
    labels = {label_key(cell) for c in others for cell in (c.name, *c.values) if cell}
    # A sheet that has hardly been filled in may not have the guessed labels yet.
    is_nearly_blank = any(c.key in names.PLAIN_LABEL and c.profile.count < 10 for c in others)
    is_ours = guessed <= {"", names.AT_RANDOM} or guessed & labels or is_nearly_blank
    return guesses if is_ours else None


def _suggestions(finder: Finder) -> Table | None:
    """`suggest` puts an apostrophe before a text that a spreadsheet would run as a formula."""

    def unescaped(cell: Any) -> Any:
        is_escaped = isinstance(cell, str) and cell[:1] == "'" and FORMULA.match(cell, 1)
        return cell[1:] if is_escaped else cell

    rows = (Row(number, [*map(unescaped, cells)]) for number, cells in finder.table.rows)
    return replace(finder.table, rows=rows) if worksheet_guesses(finder) else None


# The name, the columns that it must have, and a conversion that gives None if the values deny it.
LAYOUTS: tuple[tuple[str, Iterable[str], Callable[[Finder], Table | None]], ...] = (
    ("RACE", names.RACE_KEYS, _by_question),
    ("SQuAD", ["paragraphs"], _by_question),
    ("SQuAD", ["qas"], _by_question),
    ("Label Studio", ["data", "annotations"], annotations.label_studio),
    ("Label Studio", ["data", "completions"], annotations.label_studio),
    ("Label Studio", ["annotation_id", "annotator"], annotations.label_studio_rows),
    ("Argilla", [], annotations.argilla),
    ("Prodigy", ["answer"], prodigy.from_answers),
    ("Snips", ["data"], lambda finder: finder.adding(_pieces)),
    ("doccano", [], annotations.doccano),
    *(("chat", [key], chats.last_exchanges) for key in chats.KEYS),
    ("predict", ["label", "score", "top"], _predictions),
    ("suggest", [], _suggestions),
    ("CommonsenseQA", ["question"], lambda finder: finder.adding(_nested_question)),
    ("grouped", [], _grouped),
    (words.LAYOUT, [], words.as_sentences),
)


def in_plain_columns(table: Table, request: Request) -> Table:
    """Convert a known layout. Any other table is left as it is."""
    if table.roles:
        return table
    finder = _sampled(with_paths(table, request), request)
    for name, keys, convert in LAYOUTS if finder.sample else ():
        if set(keys) <= set(finder.table.header) and (found := convert(finder)):
            return with_paths(replace(found, layout=name), request)
    return finder.table


def with_paths(table: Table, request: Request) -> Table:
    """Add a column for each dotted path that the user or the model names, if it leads anywhere."""
    dotted = [name for name in request.column_names if "." in name and name not in table.header]
    finder = _sampled(table, request)
    paths = [p for p in dotted if any(at_path(r, p) not in (None, []) for r in finder.records())]
    found = paths and finder.adding(lambda record: {path: at_path(record, path) for path in paths})
    return found or finder.table


def _sampled(table: Table, request: Request) -> Finder:
    sample, rows = peek(table.rows, sys.maxsize if request.labelled else table.sample_size)
    return Finder(replace(table, rows=rows), sample, request)
