"""Label Studio's exports. Each control of the labelling page gives one column."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from alberti.data.options import Request
from alberti.data.table import Record, Row, Table, list_rows
from alberti.data.values import at_path, cell_text, structure

log = logging.getLogger("alberti")

_BOOKKEEPING = (
    *("id", "annotation_id", "annotator", "lead_time"),
    *("created_at", "updated_at", "agreement"),
)
_UNANNOTATED = "no annotation"


def from_tasks(table: Table, sample: Sequence[Row], request: Request) -> Table | None:
    """The JSON export: a task a row, with its `data` and its annotations."""
    records = [table.record(row) for row in sample]
    if not isinstance(structure(records[0]["data"]), dict):
        return None
    fields = dict.fromkeys(key for record in records for key in _object(record["data"]))
    answers = [_answers(record) for record in records]
    controls = dict.fromkeys(name for found in answers for answer in found for name in answer)
    if request.labelled:
        pairs = zip(sample, answers, strict=True)
        if disputed := [row.number for row, found in pairs if any(a != found[-1] for a in found)]:
            log.warning(
                f"{table.name}, {list_rows(disputed)}: the annotations differ, and the last was "
                "taken. To choose another, mark it as the ground truth."
            )
        table = table.skipping(lambda record: None if _answers(record) else _UNANNOTATED)
    made = {f"data.{key}": partial(_field, key=key) for key in fields}
    made |= {name: partial(_answer, control=name) for name in controls}
    unused = [name for name in table.header if name not in ("id", *made, *request.column_names)]
    return replace(table.with_columns(made, unused), label_columns=tuple(controls), reviewed=True)


def from_annotations(table: Table, sample: Sequence[Row], request: Request) -> Table | None:
    """The CSV, TSV and JSON-MIN exports: an annotation a row, beside the fields of its task."""
    if not request.labelled:
        return None
    table = table.skipping(lambda r: None if cell_text(r["annotation_id"]) else _UNANNOTATED)
    candidates = tuple(name for name in table.header if name not in _BOOKKEEPING)
    return replace(table, label_columns=candidates, reviewed=True)


def _object(value: Any) -> dict[str, Any]:
    value = structure(value)
    return value if isinstance(value, dict) else {}


def _objects(value: Any) -> list[dict[str, Any]]:
    value = structure(value)
    return [*map(_object, value)] if isinstance(value, list) else []


def _field(record: Record, key: str) -> Any:
    return _object(record["data"]).get(key)


def _answer(record: Record, control: str) -> Any:
    answers = _answers(record)
    return answers[-1].get(control) if answers else None


def _answers(record: Record) -> list[dict[str, Any]]:
    """What each annotation that counts gave for each control. Predictions are a model's."""
    annotations = _objects(record.get("annotations", record.get("completions")))
    annotations = [found for found in annotations if not found.get("was_cancelled")]
    answers = []
    for annotation in [found for found in annotations if found.get("ground_truth")] or annotations:
        answer: dict[str, Any] = {}
        for result in _objects(annotation.get("result")):
            name, kind, value = (result.get(key) for key in ("from_name", "type", "value"))
            if name is None:  # A relation between two spans belongs to no control.
                continue
            if at_path(value, "start") is None:
                answer[str(name)] = {kind: at_path(value, str(kind))}
            elif kind in ("labels", "hypertextlabels"):
                span = {key: at_path(value, key) for key in ("start", "end", "text")}
                spans = [*answer.get(str(name), []), span | {"labels": at_path(value, kind)}]
                answer[str(name)] = sorted(spans, key=cell_text)
        answers.append(answer)
    return answers
