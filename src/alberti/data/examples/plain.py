"""Rows of one or two texts with a class, a number or a set of labels."""

import json
import logging
import math
from collections import Counter
from dataclasses import replace

from alberti.data.columns.column import Column
from alberti.data.columns.finder import Roles
from alberti.data.example import Example
from alberti.data.examples import label_forms
from alberti.data.examples.labels import guess_task, unify, without_thousands
from alberti.data.options import Request
from alberti.data.table import Row
from alberti.data.values import as_flag, cell_text, parse_number
from alberti.errors import DataError

log = logging.getLogger("alberti")

Skipped = dict[str, list[int]]  # the reason, and the rows

_TOTALS = ("total", "grand total", "sum", "合计", "总计", "合計", "總計")


def plain_examples(
    rows: list[Row], roles: Roles, request: Request, skipped: Skipped
) -> tuple[list[Example], str]:
    """The examples and their task. Rows that give none are added to `skipped`."""
    first = next(iter(roles.labels), None)
    if first and _ends_in_total(rows, first):
        skipped["a total"].append(rows.pop().number)
    examples = []
    for row in rows:
        texts = [column.text(row).strip() for column in roles.texts]
        if not all(texts):
            skipped["no text"].append(row.number)
        elif first and (_cell(row, first), texts[0]) == (first.name, roles.texts[0].name):
            skipped["the header again"].append(row.number)  # Files were joined.
        else:
            examples.append(plain_example(row, texts, _label(row, roles.labels), roles.group))
    name, options, expected = roles.texts[0].table.name, request.options, request.expected
    are_sets = None
    if first:
        examples, are_sets = _with_labels_read(examples, first, request, skipped)
    labels = [example.label or "" for example in examples]
    if expected.task in (None, "regress"):
        labels = without_thousands(labels, name)
    task = expected.task or guess_task(labels, first.name if first else "", are_sets)
    spelling = {} if options.exact_labels else unify(labels, task, expected.labels, name)
    pairs = zip(examples, labels, strict=True)
    return [replace(e, label=spelling.get(label, label)) for e, label in pairs], task


def plain_example(row: Row, texts: list[str], label: str | None, group: Column | None) -> Example:
    pair = texts[1] if len(texts) > 1 else None
    return Example(texts[0], pair, label, row.number, group_of(row, group))


def group_of(row: Row, column: Column | None) -> str | None:
    return (_cell(row, column) or None) if column else None


def _cell(row: Row, column: Column) -> str:
    return cell_text(row.cells[column.position]).strip()


def _label(row: Row, columns: tuple[Column, ...]) -> str:
    """Several columns give one object of 0 and 1, which is a form that a single cell may have."""
    if len(columns) < 2:
        return cell_text(row.cells[columns[0].position]) if columns else ""
    flags: dict[str, bool] = {}
    for column in columns:
        cell = _cell(row, column)
        if column.profile.wordy and not column.is_flag:  # It names a label, as `topic2` does.
            flags |= {cell: True} if cell else {}
        elif (flag := as_flag(cell)) is not None:
            flags[column.name or str(column)] = flag
        else:
            raise DataError(
                f"{column.table.name}, row {row.number}: {column} holds {cell!r:.40}, but a column "
                "for one label holds 0 or 1. Correct it, or give --label-column only once."
            )
    # Blanks mean "no" only in columns that never write 0.
    writes_zero = all(column.is_flag and column.profile.distinct > 1 for column in columns)
    if writes_zero and not all(_cell(row, column) for column in columns):
        return ""
    return json.dumps(flags, ensure_ascii=False)


def _with_labels_read(
    examples: list[Example], column: Column, request: Request, skipped: Skipped
) -> tuple[list[Example], bool | None]:
    file, cells = column.table.name, [(e.label or "").strip() for e in examples]
    counts = Counter(filter(None, cells))
    read: dict[str, str] = {}
    are_sets = None
    if request.expected.task != "mask":  # Its labels are texts.
        if label_forms.is_dash_missing(counts, request.expected.labels):
            read["-"] = ""
        if request.expected.task != "regress" and label_forms.is_minus_one_doubtful(counts):
            log.warning(
                f"{file}: read -1 as a label in {counts['-1']:,} row(s). If it means that there is "
                "none, as in data sets from Hugging Face, empty those cells."
            )
        rows = {cell: e.row for e, cell in reversed([*zip(examples, cells, strict=True)])}
        rows = {cell: rows[cell] for cell in counts if cell not in read}
        option = column.name or str(column.position + 1)
        found, are_sets = label_forms.read_labels(
            label_forms.LabelCells(file, option, rows, request)
        )
        read |= found
    kept = []
    for example, cell in zip(examples, cells, strict=True):
        if read.get(cell, cell):
            kept.append(replace(example, label=read[cell]) if cell in read else example)
        else:
            skipped["'-' for a label" if cell == "-" else "no label"].append(example.row)
    return kept, are_sets


def _ends_in_total(rows: list[Row], label: Column) -> bool:
    """Whether the last row is a spreadsheet's sum of the labels above it."""
    if not any(cell_text(cell).strip(" :").casefold() in _TOTALS for cell in rows[-1].cells):
        return False
    *above, last = (parse_number(_cell(row, label)) or 0 for row in rows)
    return len(above) > 2 and bool(last) and math.isclose(sum(above), last, rel_tol=1e-3)
