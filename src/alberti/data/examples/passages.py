"""SQuAD and RACE keep several questions under one passage. Here each gets a row of its own."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from alberti.data.options import Request
from alberti.data.table import Record, Row, Table
from alberti.errors import DataError

RACE_KEYS = ("article", "questions", "options")


def from_race(table: Table, sample: Sequence[Row], request: Request) -> Table | None:
    header = ("id", "article", "question", "options", "answer")
    return _by_question(table, "RACE", header, _race_questions)


def from_squad(table: Table, sample: Sequence[Row], request: Request) -> Table | None:
    if "qas" not in table.header and set(table.header) - {"title", "id", "paragraphs"}:
        return None
    header = ("id", "title", "question", "context", "answers")
    return _by_question(table, "SQuAD", header, _squad_questions)


def _by_question(
    table: Table, layout: str, header: tuple[str, ...], questions: Callable[[Record], Iterable[Any]]
) -> Table | None:
    """Rows are then numbered by question."""
    if table.format in ("csv", "tsv", "xlsx"):
        return None

    def rows() -> Iterator[Row]:
        count = 0
        for row in table.rows:
            record = table.record(row)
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

    return replace(table, header=header, rows=rows())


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
