"""Label Studio's exports. Each control of the labelling page gives one column."""

from dataclasses import replace
from typing import Any

from alberti.data.columns.finder import Finder
from alberti.data.table import Record, Table, warn
from alberti.data.values import at_path, cell_text, listed, structure

_BOOKKEEPING = ("id", "annotation_id", "annotator", "lead_time", "created_at", "updated_at")
_UNANNOTATED = "no annotation"


def from_tasks(finder: Finder) -> Table | None:
    """The JSON export: a task a row, with its `data` and its annotations."""
    table, request = finder.table, finder.request
    if not (fields := {name: None for record in finder.records() for name in _fields(record)}):
        return None
    answers = [*map(_answers, finder.records())]
    controls = {name: None for found in answers for answer in found for name in answer}
    if request.labelled:
        pairs = zip(finder.sample, answers, strict=True)
        if disputed := [row.number for row, found in pairs if any(a != found[-1] for a in found)]:
            remedy = "To choose another, mark it as the ground truth."
            warn(table.name, f"the annotations differ, and the last was taken. {remedy}", disputed)
        table = table.skipping(lambda record: None if _answers(record) else _UNANNOTATED)
    made = fields | controls
    unused = set(table.header) - {"id", *made, *request.column_names}
    table = table.with_columns(made, lambda r: _fields(r) | (_answers(r) or [{}])[-1])
    table = table.without(unused)
    return replace(table, label_columns=tuple(controls), reviewed=True)


def from_annotations(finder: Finder) -> Table | None:
    """The CSV, TSV and JSON-MIN exports: an annotation a row, beside the fields of its task."""
    if not finder.request.labelled:
        return None
    table = finder.table.skipping(lambda r: None if cell_text(r["annotation_id"]) else _UNANNOTATED)
    candidates = tuple(name for name in table.header if name not in (*_BOOKKEEPING, "agreement"))
    return replace(table, label_columns=candidates, reviewed=True)


def _fields(record: Record) -> dict[str, Any]:
    data = structure(record["data"])
    return {f"data.{key}": value for key, value in data.items()} if isinstance(data, dict) else {}


def _answers(record: Record) -> list[dict[str, Any]]:
    """What each annotation that counts gave for each control. Predictions are a model's."""
    annotations = listed(record.get("annotations", record.get("completions")))
    annotations = [found for found in annotations if not at_path(found, "was_cancelled")]
    answers = []
    for annotation in [a for a in annotations if at_path(a, "ground_truth")] or annotations:
        answer: dict[str, Any] = {}
        for result in listed(at_path(annotation, "result")):
            name, kind, value = (at_path(result, key) for key in ("from_name", "type", "value"))
            if name is None:  # A relation between two spans belongs to no control.
                continue
            if at_path(value, "start") is None:
                answer[str(name)] = {str(kind): at_path(value, str(kind))}
            elif kind in ("labels", "hypertextlabels"):
                span = {key: at_path(value, key) for key in ("start", "end", "text")}
                spans = [*answer.get(str(name), []), span | {"labels": at_path(value, kind)}]
                answer[str(name)] = sorted(spans, key=cell_text)
        answers.append(answer)
    return answers
