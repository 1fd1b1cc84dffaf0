"""The exports of Label Studio, Argilla and doccano: what people answered, and where nobody has."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain, groupby, zip_longest
from typing import Any

from alberti.data.columns import names
from alberti.data.columns.column import Column
from alberti.data.columns.finder import Finder
from alberti.data.examples.spans import holds_spans
from alberti.data.options import LabelKind
from alberti.data.table import IF_UNSEEN, NO_LABEL, Record, Table, count_rows, warn
from alberti.data.values import at_path, cell_text, listed, structure

_BOOKKEEPING = ("id", "annotation_id", "annotator", "lead_time", "created_at", "updated_at")
_NOT_SUBMITTED = ("draft", "discarded", "edited")  # Argilla's statuses
_DOCCANO = {"Comments", "relations", "annotation_approver", "data"}  # in its several versions
_IF_SEEN = "If they were read, and have nothing to mark, give --complete."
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
    """Some versions write only keys that other tools use too, so a file may only be likely."""
    keys, labelled = set(finder.table.header), finder.request.labelled
    held = [c for c in finder.columns if c.name in _MARKS and "[" in "".join(c.values)]
    is_certain = bool(held and keys & _DOCCANO and keys & {"id", "Comments"})
    lists = [c for c in held if c.name in ("label", "cats") and c.is_structured and "id" in keys]
    if labelled and held and finder.options.complete is None:
        is_certain |= _skip_unseen(finder, held, is_certain, may_be=is_certain or bool(lists))
    has_keys = labelled and lists and {"text", "label"} <= keys
    is_likely = has_keys and (len(keys) == 3 or any(map(holds_spans, lists[0].values)))
    return finder.table if is_certain or is_likely else None


def _skip_unseen(finder: Finder, held: list[Column], is_certain: bool, may_be: bool) -> bool:
    """doccano writes `[]` also where nobody has looked yet. Other files keep all their rows."""
    name, sample, chosen = finder.table.name, finder.sample, finder.options.label_column
    # A row that has a class has been seen. In doccano, a field such as `topic` is the user's own.
    usual = _MARKS if is_certain else names.LABEL
    signs = [c for c in finder.columns if c.key in usual or c.name in chosen] + held
    runs = groupby(sample, lambda row: {c.string(row) for c in signs} - {""} == {"[]"})
    gaps = [[row.number for row in rows] for is_empty, rows in runs if is_empty]
    if not (empty := [*chain(*gaps)]):
        return False
    marks = [[mark for column in held for mark in listed(column.cell(row))] for row in sample]
    singles = {each[0] for each in marks if each and isinstance(each[0], str)}
    are_classes = len(singles) > 1 and max(map(len, marks)) == 1
    # People work from the top, so a long run of empty rows at the end is where they stopped.
    usual_gap = 2 * max(map(len, gaps[:-1]), default=0) + (0 if is_certain else 4)
    if are_classes and (is_certain or (may_be and finder.expected.kind != LabelKind.SET)):
        doubt = f"{len(empty):,} of {len(marks):,} rows are empty and the others have one label"
    elif empty[-1] == sample[-1].number and len(gaps[-1]) > usual_gap:
        empty, doubt = gaps[-1], f"the last {len(gaps[-1]):,} of {len(marks):,} rows are empty"
    else:
        problem = f"nothing is marked in {count_rows(len(empty))}"
        if is_certain:
            raise finder.question(f"In {name}, {problem}. {_IF_SEEN} {IF_UNSEEN}")
        if may_be:
            warn(name, f"{problem}. {IF_UNSEEN}", empty)
        return False
    if not may_be:
        warn(name, f"{doubt}. {IF_UNSEEN}")
        return False
    warn(name, f"{doubt}, so it seems that nobody has labelled those yet. {_IF_SEEN}")
    finder.table.skipped[NO_LABEL] += empty
    return True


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
            is_untouched = record.get("status") == "Default" and not listed(value)
            found[name] = [] if is_untouched else [{"value": value, "status": record.get("status")}]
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
