"""Prodigy's exports, in which `answer` says whether the rest of the row is true."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from alberti.data.columns import names
from alberti.data.options import Request
from alberti.data.table import Record, Row, Table
from alberti.data.values import at_path, cell_text, label_key, structure

log = logging.getLogger("alberti")

_ANSWERS = {"accept", "reject", "ignore"}


def from_answers(table: Table, sample: Sequence[Row], request: Request) -> Table | None:
    if not request.labelled:
        return None
    records = [table.record(row) for row in sample]
    answers = [*filter(None, map(_answer, records))]
    if sum(answer in _ANSWERS for answer in answers) * 2 <= len(answers):
        return None
    held: list[str] = [name for name in ("accept", "spans", "label") if name in table.header]
    held = held or [name for name in table.header if names.key(name) in names.LABEL]
    labels = {cell_text(record.get("label")) for record in records} - {""}
    known = set(request.expected.labels)
    one_question = held == ["label"] and len(labels) == 1
    asked = "answer" in map(names.key, map(str, request.options.label_column))
    # A label that the user or the model names is learnt from the accepted rows.
    chosen = not asked and (request.options.label_column or labels & known)
    if asked or ((one_question or not held) and not chosen):
        table = table.skipping(lambda r: "the answer 'ignore'" if _answer(r) == "ignore" else None)
        if one_question and not asked:
            log.warning(
                f"{table.name}: every row asks about {labels.pop()!r}, so accept and reject are "
                "the classes."
            )
        return replace(table, label_columns=("answer",)).with_columns({}, () if asked else held)

    table = table.skipping(_reason_to_skip)
    offered = {pair for record in records for pair in _options(record).items()}
    if "accept" in held and len(offered) > len(dict(offered)):  # Each row has options of its own.
        return table.with_columns({"answer": _chosen_text}, ["accept"])
    made = {"accept": _chosen} if "accept" in held else {}
    unused = {"answer", "options"} - set(request.column_names)
    return replace(table.with_columns(made, unused), label_columns=tuple(held), reviewed=True)


def _answer(record: Record) -> str:
    return label_key(cell_text(record["answer"]))


def _reason_to_skip(record: Record) -> str | None:
    answer = _answer(record)
    return None if answer == "accept" else f"the answer {answer!r}" if answer else "no answer"


def _options(record: Record) -> dict[str, str]:
    """The text of each option, by its id."""
    options = structure(record.get("options"))
    return {
        cell_text(at_path(option, "id")): cell_text(at_path(option, "text"))
        for option in (options if isinstance(options, list) else [])
    }


def _chosen(record: Record) -> Any:
    """The ids of the accepted options. An id that is a mere number gives way to its text."""
    accepted, texts = structure(record["accept"]), _options(record)
    if not isinstance(accepted, list):
        return accepted
    return {"choices": [(i.isdecimal() and texts.get(i)) or i for i in map(cell_text, accepted)]}


def _chosen_text(record: Record) -> str:
    accepted, texts = structure(record["accept"]), _options(record)
    ids = map(cell_text, accepted if isinstance(accepted, list) else [accepted])
    return " and ".join(texts.get(key, key) for key in ids)
