"""Known layouts, each recognised by its keys and converted to plain columns.

This works on tables, so the same rows read alike from any file and from a data frame.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

from alberti.data.columns.finder import Finder
from alberti.data.columns.names import RACE_KEYS
from alberti.data.columns.profile import Profile
from alberti.data.examples import annotations, prodigy, words
from alberti.data.options import Request
from alberti.data.table import NO_ANNOTATION, Record, Row, Table, count_rows, peek, warn
from alberti.data.values import FORMULA, at_path, cell_text, item_text, listed, structure
from alberti.errors import DataError

_DOCCANO = {"Comments", "relations", "annotation_approver", "data"}  # in its several versions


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


def _chat(finder: Finder) -> Table | None:
    """The user's last turn is the text, and the assistant's answer to it the label."""

    def exchange(record: Record) -> Record:
        said: dict[str, Any] = {}
        for turn in filter(lambda turn: isinstance(turn, Mapping), listed(record[name])):
            role, content = turn.get("role", turn.get("from")), turn.get("content")
            parts = content or turn.get("value") or turn.get("parts")
            text = parts if isinstance(parts, str) else "\n".join(map(item_text, listed(parts)))
            if role in ("user", "human"):
                said = {"text": text}
            elif role in ("assistant", "gpt", "model"):
                fields = structure(text.strip())  # The answer may be like {"intent": "refund"}.
                is_wrapped = isinstance(fields, dict) and len(fields) == 1
                said["label"] = next(iter(fields.values())) if is_wrapped else text
        return said

    column = finder.named(("messages", "conversations", "conversation", "contents"))
    if not column or finder.named(["text"]):
        return None
    name, made = column.name, ["text"] if finder.named(["label"]) else ["text", "label"]
    if not any(exchanges := [*map(exchange, finder.records())]):
        return None
    answers = Profile([cell_text(said.get("label")) for said in exchanges])
    if (
        finder.request.labelled
        and not finder.options.label_column
        and "label" in made
        and answers.words > 5
        and answers.prose
        and not answers.repeats
    ):
        problem = "the assistant answers in free text, and only a label can be learned"
        raise DataError(f"In {finder.table.name}, {problem}. Give each row a field 'label'.")
    return finder.table.with_columns(made, exchange)


def _pieces(finder: Finder) -> Table | None:
    """Snips and Dialogflow cut a text into pieces, some of which are entities."""

    def joined(record: Record) -> Record:
        text, spans = "", []
        for piece in listed(record["data"]):
            start, text = len(text), text + item_text(piece)
            if (
                kind := at_path(piece, "slot_name")
                or at_path(piece, "entity")
                or at_path(piece, "alias")
            ):
                spans.append([start, len(text), kind])
        return {"text": text, "entities": spans}

    in_pieces = at_path(next(finder.records()), "data.0.text") and not finder.named(["text"])
    return finder.table.with_columns(["text", "entities"], joined) if in_pieces else None


def _doccano(finder: Finder) -> Table | None:
    """It writes `[]` both for a row in which nothing was found and for one that nobody has seen."""
    table, held = (
        finder.table,
        [c for c in finder.columns if c.name in ("label", "labels", "entities", "cats")],
    )
    found = table if held and _DOCCANO & {*table.header} else None
    if not (held and finder.request.labelled and finder.options.complete is None):
        return found
    lists = [[item for c in held for item in listed(c.cell(row))] for row in finder.sample]
    runs = groupby(finder.sample, lambda row: all(c.string(row) == "[]" for c in held))
    gaps = [[row.number for row in rows] for is_empty, rows in runs if is_empty]
    if not gaps:
        return found
    empty, tail = [row for gap in gaps for row in gap], gaps.pop() if not lists[-1] else []
    classes = {cell_text(items) for items in lists if len(items) == 1 and isinstance(items[0], str)}
    if found and len(classes) > 1 and max(map(len, lists)) == 1:
        doubt = (
            f"{count_rows(len(empty))} of {len(lists):,} are empty and the others have one label"
        )
    elif len(tail) > 2 * max(map(len, gaps), default=0) + (0 if found else 4):
        empty, doubt = tail, f"the last {count_rows(len(tail))} of {len(lists):,} are empty"
    elif found:
        raise finder.question(
            f"In {table.name}, nothing is marked in {count_rows(len(empty))}. If they were read, "
            "and have nothing to mark, give --complete. If nobody got to them, give --incomplete."
        )
    else:
        return None
    remedy = "If they were read, and have nothing to mark, give --complete."
    warn(table.name, f"{doubt}, so it seems that nobody has labelled them yet. {remedy}")
    table.skipped[NO_ANNOTATION] += empty
    return found


def _predictions(finder: Finder) -> Table | None:
    """Alberti's own. `top` has the probabilities, unless a person has corrected `label` since."""
    pairs = (
        (cell_text(r["label"]), cell_text(at_path(r, "top.0.label"))) for r in finder.records()
    )
    as_written = finder.request.labelled and all(label == best for label, best in pairs)
    return replace(finder.table, label_columns=("top",)) if as_written else None


def _suggestions(finder: Finder) -> Table:
    """`suggest` puts an apostrophe before a text that a spreadsheet would run as a formula."""

    def unescaped(cell: Any) -> Any:
        is_escaped = isinstance(cell, str) and cell[:1] == "'" and FORMULA.match(cell, 1)
        return cell[1:] if is_escaped else cell

    rows = (Row(number, [*map(unescaped, cells)]) for number, cells in finder.table.rows)
    return replace(finder.table, rows=rows)


# The name, the columns that it must have, and a conversion that gives None if the values deny it.
LAYOUTS: tuple[tuple[str, Iterable[str], Callable[[Finder], Table | None]], ...] = (
    ("RACE", RACE_KEYS, _race),
    ("SQuAD", ["paragraphs"], _squad),
    ("SQuAD", ["qas"], _squad),
    ("Label Studio", ["data", "annotations"], annotations.label_studio),
    ("Label Studio", ["data", "completions"], annotations.label_studio),
    ("Label Studio", ["annotation_id", "annotator"], annotations.label_studio_rows),
    ("Argilla", [], annotations.argilla),
    ("Prodigy", ["answer"], prodigy.from_answers),
    ("Snips", ["data"], _pieces),
    ("doccano", ["id"], _doccano),
    ("chat", [], _chat),
    ("predict", ["label", "score", "top"], _predictions),
    ("suggest", ["suggested"], _suggestions),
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
            return with_paths(replace(found, layout=name), request)
    return finder.table


def with_paths(table: Table, request: Request) -> Table:
    """Add a column for each dotted path that the user or the model names, if it leads anywhere."""
    dotted = [name for name in request.column_names if "." in name and name not in table.header]
    if not dotted:
        return table
    finder = _sampled(table, request)
    paths = [p for p in dotted if any(at_path(r, p) not in (None, []) for r in finder.records())]
    return finder.table.with_columns(paths, lambda record: {p: at_path(record, p) for p in paths})


def _sampled(table: Table, request: Request) -> Finder:
    sample, rows = peek(table.rows, sys.maxsize if request.labelled else table.sample_size)
    return Finder(replace(table, rows=rows), sample, request)
