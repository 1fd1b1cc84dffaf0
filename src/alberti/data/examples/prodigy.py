"""Prodigy's exports, in which `answer` says whether the rest of the row is true."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from alberti.data.columns import names
from alberti.data.options import Request
from alberti.data.table import Record, Row, Table
from alberti.data.values import at_path, cell_text, structure

log = logging.getLogger("alberti")

_ANSWERS = {"accept", "reject", "ignore"}


def from_answers(table: Table, sample: Sequence[Row], request: Request) -> Table | None:
    if not request.labelled:
        return None
    records = [table.record(row) for row in sample]
    answers = {_answer(record) for record in records} - {""}
    if not answers or not answers <= _ANSWERS:
        return None
    held = [name for name in ("accept", "spans", "label") if name in table.header]
    labels = {cell_text(record.get("label")) for record in records} - {""}
    known = set(request.expected.labels)
    one_question = held == ["label"] and len(labels) == 1
    asked = "answer" in map(names.key, map(str, request.options.label_column))
    if asked or not held or (one_question and not labels & known):
        table = table.skipping(lambda r: "the answer 'ignore'" if _answer(r) == "ignore" else None)
        if one_question and not asked:
            log.warning(
                f"{table.name}: every row asks about {labels.pop()!r}, so accept and reject are "
                "the classes."
            )
        return replace(table, label_columns=("answer",)).with_columns({}, () if asked else held)

    table = table.skipping(_reason_to_skip)
    made = {"accept": _chosen} if "accept" in held else {}
    unused = {"answer", "options"} - set(request.column_names)
    return replace(table.with_columns(made, unused), label_columns=tuple(held), reviewed=True)


def _answer(record: Record) -> str:
    return cell_text(record["answer"]).strip().casefold()


def _reason_to_skip(record: Record) -> str | None:
    answer = _answer(record)
    return None if answer == "accept" else f"the answer {answer!r}" if answer else "no answer"


def _chosen(record: Record) -> Any:
    """The ids of the accepted options. An id that is a mere number gives way to its text."""
    options, accepted = structure(record.get("options")), structure(record["accept"])
    texts = {
        at_path(option, "id"): at_path(option, "text")
        for option in (options if isinstance(options, list) else [])
        if isinstance(at_path(option, "id"), int)
    }
    if not isinstance(accepted, list):
        return accepted
    return {"choices": [(isinstance(i, int) and texts.get(i)) or i for i in accepted]}
