"""The exports of Label Studio, Argilla and doccano: what people answered, and where nobody has."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain, groupby, zip_longest
from typing import Any

from alberti.data.columns.finder import Finder
from alberti.data.examples.spans import holds_spans
from alberti.data.table import IF_UNSEEN, NO_LABEL, Record, Table, count_rows, warn
from alberti.data.values import at_path, cell_text, listed, structure

_BOOKKEEPING = ("id", "annotation_id", "annotator", "lead_time", "created_at", "updated_at")
_NOT_SUBMITTED = ("draft", "discarded", "edited")  # Argilla's statuses
_DOCCANO = {"Comments", "relations", "annotation_approver", "data"}  # in its several versions
_MARKS = ("label", "labels", "entities", "cats", "annotations")


def label_studio(finder: Finder) -> Table | None:
    """The JSON export: a task a row, with its `data` and its annotations."""
    if not any(_inside(record, "data") for record in finder.records()):
        return None
    table = _answered(finder, lambda record: _inside(record, "data", "data."), _results)
    used = {"id", *table.label_columns, *finder.request.column_names}
    return table.without(set(finder.table.header) - used)


def label_studio_rows(finder: Finder) -> Table | None:
    """The CSV, TSV and JSON-MIN exports: an annotation a row, beside the fields of its task."""
    if not finder.request.labelled:
        return None
    finder.leave_out(lambda record: None if cell_text(record["annotation_id"]) else NO_LABEL)
    candidates = (name for name in finder.table.header if name not in (*_BOOKKEEPING, "agreement"))
    return replace(finder.table, label_columns=tuple(candidates), reviewed=True)


def argilla(finder: Finder) -> Table | None:
    def fields(record: Record) -> Record:
        return _inside(record, "fields") | _inside(record, "inputs")

    def answers(record: Record) -> list[Record]:
        found = _responses(record) if finder.request.labelled else {}
        return [dict(zip(found, each, strict=True)) for each in zip_longest(*found.values())]

    first = next(finder.records())
    if not (questions := _responses(first)) and not {"fields", "responses"} <= first.keys():
        return None
    table = _answered(finder, fields, answers)
    return replace(table, label_columns=table.label_columns or (*questions, "responses"))


def doccano(finder: Finder) -> Table | None:
    """It writes `[]` both for a row that has nothing to mark and for one that nobody has seen."""
    table, held = finder.table, [column for column in finder.columns if column.name in _MARKS]
    is_certain = bool(_DOCCANO & {*table.header}) and any("[" in "".join(c.values) for c in held)
    # Some of its versions write only these keys and the user's own, as other tools may.
    has_keys = {"id", "text", "label"} <= {*table.header} and held[0].is_structured
    is_likely = has_keys and (len(table.header) == 3 or any(map(holds_spans, held[0].values)))
    found = table if is_certain or (is_likely and finder.request.labelled) else None
    runs = groupby(finder.sample, lambda row: {column.string(row) for column in held} == {"[]"})
    gaps = [[row.number for row in rows] for is_empty, rows in runs if is_empty]
    if not (gaps and finder.request.labelled and finder.options.complete is None):
        return found
    marks = [[mark for c in held for mark in listed(c.cell(row))] for row in finder.sample]
    classes = {each[0] for each in marks if each and isinstance(each[0], str)}
    rows, remedy = [*chain(*gaps)], "If they were read, and have nothing to mark, give --complete."
    # People work from the top, so a long run of empty rows at the end is where they stopped.
    longest = max(map(len, gaps[:-1]), default=0)
    if found and len(classes) > 1 and max(map(len, marks)) == 1:
        doubt = f"{len(rows):,} of {len(marks):,} rows are empty and the others have one label"
    elif not marks[-1] and len(gaps[-1]) > 2 * longest + (0 if is_certain else 4):
        rows, doubt = gaps[-1], f"the last {len(gaps[-1]):,} of {len(marks):,} rows are empty"
    else:
        problem = f"nothing is marked in {count_rows(len(rows))}"
        if is_certain:
            raise finder.question(f"In {table.name}, {problem}. {remedy} {IF_UNSEEN}")
        if found:
            warn(table.name, f"{problem}. {IF_UNSEEN}", rows)
        return found
    warn(table.name, f"{doubt}, so it seems that nobody has labelled those yet. {remedy}")
    table.skipped[NO_LABEL] += rows
    return found


def _answered(
    finder: Finder, fields: Callable[[Record], Record], answers: Callable[[Record], list[Record]]
) -> Table:
    """Each question gives a column, with its commonest answer or, of equals, the last."""

    def columns(record: Record) -> Record:
        found = answers(record)
        commonest: Record = max(reversed(found), key=found.count, default={})
        return {**fields(record), **commonest}

    found = {row.number: answers(finder.table.record(row)) for row in finder.sample}
    if finder.request.labelled:
        if rows := [row for row, each in found.items() if any(a != each[0] for a in each)]:
            warn(finder.table.name, "the annotations differ, and the commonest was taken.", rows)
        finder.leave_out(lambda record: None if answers(record) else NO_LABEL)
    questions = tuple({name: None for each in found.values() for one in each for name in one})
    return replace(finder.adding(columns) or finder.table, label_columns=questions, reviewed=True)


def _inside(record: Record, column: str, prefix: str = "") -> dict[str, Any]:
    value = at_path(record, column)
    return {f"{prefix}{key}": value[key] for key in value} if isinstance(value, dict) else {}


def _responses(record: Record) -> dict[str, list[Any]]:
    """The submitted answers to each question, in any of Argilla's forms."""
    nested = _inside(record, "responses") if "fields" in record else {}
    for one in listed(record.get("responses")) if "fields" in record else ():
        for name, answer in _inside(one, "values").items():  # as Argilla 1 has them, by person
            nested[name] = [*nested.get(name, []), one | {"value": at_path(answer, "value")}]
    found = {f"{name}.responses": each for name, each in nested.items()}
    spelling = {name.lower(): name for name in record}
    for name, value in record.items():
        if name.lower().endswith((".responses", ".suggestion")):
            key = name.rpartition(".")[0] + ".responses"
            key, status = (spelling.get(each.lower(), each) for each in (key, f"{key}.status"))
            found[key] = {"value": record.get(key), "status": record.get(status)}
        elif f"{name}-suggestion" in record:
            found[name] = structure(value)
        elif name == "annotation" and {"annotation_agent", "multi_label"} & record.keys():
            found[name] = [{"value": value, "status": record.get("status")}]
    return {name: _submitted(each) for name, each in found.items()}


def _submitted(responses: Any) -> list[Any]:
    """From a list of objects, or from an object of lists."""
    if isinstance(responses, dict):
        responses = zip_longest(listed(responses.get("value")), listed(responses.get("status")))
    else:
        responses = [(at_path(one, "value"), at_path(one, "status")) for one in listed(responses)]
    pairs = ((value, cell_text(status).lower()) for value, status in responses)
    return [structure(v) for v, status in pairs if cell_text(v) and status not in _NOT_SUBMITTED]


def _results(record: Record) -> list[Record]:
    """What each annotation that counts gave for each control. Predictions are a model's."""
    annotations = listed(record.get("annotations", record.get("completions")))
    annotations = [found for found in annotations if not at_path(found, "was_cancelled")]
    answers: list[Record] = []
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
