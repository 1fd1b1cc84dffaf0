"""SQuAD and RACE keep several questions under one passage. Here each gets a row of its own."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from alberti.data.table import Row, Table
from alberti.data.values import plain
from alberti.errors import DataError

Record = Mapping[str, Any]

_SQUAD = ("id", "title", "question", "context", "answers")
_RACE = ("id", "article", "question", "options", "answer")


def is_race(keys: Any) -> bool:
    return {"article", "questions", "options"} <= set(keys)


def flattened(table: Table) -> Table:
    """Rows are then numbered by question. Any other table is left as it is."""
    if table.format not in ("json", "jsonl", "parquet", "python", "folder"):
        return table
    if is_race(table.header):
        header, layout, questions = _RACE, "RACE", _race_questions
    elif "qas" in table.header or {"paragraphs"} == set(table.header) - {"title", "id"}:
        header, layout, questions = _SQUAD, "SQuAD", _squad_questions
    else:
        return table

    def rows() -> Iterator[Row]:
        count = 0
        for row in table.rows:
            record = dict(zip(table.header, map(plain, row.cells), strict=True))
            try:
                for cells in questions(record):
                    yield Row(count := count + 1, cells)
            except (KeyError, TypeError, AttributeError, ValueError) as error:
                cause = f"lacks the field {error}" if isinstance(error, KeyError) else "is damaged"
                name = record.get("id") or record.get("title")
                raise DataError(
                    f"{table.name}, row {count + 1} (in entry {name or row.number!r}) {cause}. "
                    f"Lay it out as {layout} is, with all the parts of every question."
                ) from error

    details = (*table.details, f"{layout} layout")
    return replace(table, header=header, rows=rows(), details=details)


def _squad_questions(record: Record) -> Iterator[tuple[Any, ...]]:
    for paragraph in [record] if "qas" in record else record["paragraphs"]:
        for entry in paragraph["qas"]:
            answers = [] if entry.get("is_impossible") else entry.get("answers")
            texts = entry["question"], paragraph["context"]
            yield entry.get("id"), record.get("title"), *texts, answers


def _race_questions(record: Record) -> Iterator[tuple[Any, ...]]:
    answers = record.get("answers") or [None] * len(record["questions"])
    for parts in zip(record["questions"], record["options"], answers, strict=True):
        yield record.get("id"), record["article"], *parts
