"""The two ways to read: all labelled examples at once, or inputs as a stream."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from alberti.data.columns.finder import Column, Finder, Layout, find_layout
from alberti.data.example import Example
from alberti.data.examples.kinds import find_schema
from alberti.data.examples.labels import guess_task, unify, without_thousands
from alberti.data.examples.schema import Schema
from alberti.data.examples.tags import tagged_runs
from alberti.data.formats.objects import record_table
from alberti.data.formats.sources import open_table
from alberti.data.options import ANYTHING, NO_OPTIONS, Columns, Expected, ReadOptions, Source
from alberti.data.table import SAMPLE, Row, Table, peek, row_text
from alberti.data.values import cell_text, parse_number
from alberti.errors import DataError

log = logging.getLogger("alberti")

Skipped = dict[str, list[int]]  # the reason, and the rows

_SHOWN_ROWS = 10
_TOTALS = ("total", "grand total", "sum", "合计", "总计", "合計", "總計")


@dataclass(frozen=True)
class Dataset:
    examples: list[Example]
    name: str
    columns: Columns
    format: str
    encoding: str | None
    task: str  # the expected one, or else a guess
    skipped: Skipped
    summary: str


def read_labelled(
    source: Source, options: ReadOptions = NO_OPTIONS, expected: Expected = ANYTHING
) -> Dataset:
    """Read every example that has a text and a label, and report the rows that do not.

    For the task `mask`, a text without a `[MASK]` is its own label.
    """
    labelled = expected.task != "mask"
    with open_table(source, options, expected, labelled=labelled) as table:
        rows = [row for row in table.rows if any(cell_text(cell).strip() for cell in row.cells)]
    if not rows:
        raise DataError(f"{table.name} has no rows of data. Check that it is the right file.")
    sample, skipped = _spread(rows), defaultdict[str, list[int]](list)
    labelled = labelled or any("[MASK]" in cell_text(cell) for row in sample for cell in row.cells)
    if schema := find_schema(table, sample, options, expected, labelled=labelled):
        finder, column = Finder(table, sample, expected), options.group_column
        group = None if column is None else finder.lookup(column, "--group-column")
        layout, task = Layout(schema.texts, schema.label, group), schema.task
        examples = list(_structured(rows, schema, group, skipped))
        if task == "tag" and not options.exact_labels:
            examples = _with_types_unified(examples, expected, table.name)
    else:
        layout = find_layout(table, sample, options, expected, labelled=labelled)
        examples = list(_plain(rows, layout, table.name, skipped))
        labels = [example.label or "" for example in examples]
        if expected.task in (None, "regress"):
            labels = without_thousands(labels, table.name)
        task = expected.task or guess_task(labels, layout.label.name if layout.label else "")
        spelling = {} if options.exact_labels else unify(labels, task, expected.labels, table.name)
        labels = [spelling.get(label, label) for label in labels]
        examples = [replace(e, label=label) for e, label in zip(examples, labels, strict=True)]

    for reason, numbers in skipped.items():
        log.warning(f"{table.name}: skipped {_rows(len(numbers))} with {reason}: {_some(numbers)}.")
    for doubt, doubted in schema.doubts.items() if schema else ():
        log.warning(f"{table.name}: {_rows(len(doubted))} had {doubt}: {_some(sorted(doubted))}.")
    roles = _roles(layout, schema)
    if not examples:
        raise DataError(
            f"No row of {table.name} has both a text and a label ({roles}). "
            "Fill them in, or choose other columns with --text-column and --label-column."
        )
    summary = f"{table.name}: {_rows(len(examples))} of {_form(table)}; {roles}"
    log.info(summary)
    return Dataset(
        examples=examples,
        name=table.name,
        columns=_columns(layout),
        format=table.format,
        encoding=table.encoding,
        task=task,
        skipped=dict(skipped),
        summary=summary,
    )


def _plain(rows: list[Row], layout: Layout, name: str, skipped: Skipped) -> Iterator[Example]:
    if layout.label and _ends_in_total(rows, layout.label):
        skipped["a total"].append(rows.pop().number)
    for row in rows:
        label = cell_text(row.cells[layout.label.position]) if layout.label else ""
        texts = [row_text(row, column.position, name).strip() for column in layout.texts]
        if reason := _fault(texts, label, layout):
            skipped[reason].append(row.number)
        else:
            yield _example(row, texts, label, layout.group)


def _structured(
    rows: list[Row], schema: Schema, group: Column | None, skipped: Skipped
) -> Iterator[Example]:
    for row in rows:
        example = schema.example(row)
        body = example.text if example.pair is None else example.pair  # a question may be blank
        if not (body.strip() or example.options):
            skipped["no text"].append(row.number)
        elif labelled := schema.with_label(row, example):
            yield replace(labelled, group=_group(row, group))
        else:
            skipped["no label"].append(row.number)


def _with_types_unified(examples: list[Example], expected: Expected, name: str) -> list[Example]:
    known = [run.label for tag in expected.labels for run in tagged_runs([tag])]
    spelling = unify([span.label for e in examples for span in e.spans], "classify", known, name)
    return [
        replace(e, spans=tuple(span._replace(label=spelling[span.label]) for span in e.spans))
        for e in examples
    ]


class Inputs:
    """Texts to answer. Iterate once, for an example and the original cells of each row."""

    def __init__(self, table: Table, options: ReadOptions, expected: Expected) -> None:
        sample, self._rows = peek(table.rows, table.sample_size)
        self.name = table.name
        self._schema, self._layout = None, Layout((), None, None)  # nothing to answer is no error
        if sample:
            self._schema = find_schema(table, sample, options, expected, labelled=False)
        if sample and not self._schema:
            self._layout = find_layout(table, sample, options, expected, labelled=False)
        roles = {c.position: r for c, r in zip(self._layout.texts, ("text", "pair"), strict=False)}
        self.header = tuple(
            name or roles.get(position, f"column {position + 1}")
            for position, name in enumerate(table.header)
        )
        self.summary = f"{table.name}: {_form(table)}; "
        self.summary += _roles(self._layout, self._schema) or "no rows"

    def __iter__(self) -> Iterator[tuple[Example, Sequence[Any]]]:
        empty, first_empty = 0, []
        for row in self._rows:
            example = self.example(row)
            if "" in (example.text, example.pair) and (empty := empty + 1) <= _SHOWN_ROWS + 1:
                first_empty.append(row.number)
            yield example, row.cells
        if empty:
            log.warning(f"{self.name}: {_rows(empty)} with an empty text: {_some(first_empty)}.")

    def example(self, row: Row) -> Example:
        if self._schema is None:
            # Texts keep their outer spaces here, so that offsets in answers fit the cells.
            texts = [row_text(row, column.position, self.name) for column in self._layout.texts]
            texts = ["" if text.isspace() else text for text in texts]
            return _example(row, texts, None, self._layout.group)
        example = self._schema.example(row)
        if self._schema.label:  # `quantize` has a use for labels, and a bad one stops no answer
            with suppress(DataError):
                example = self._schema.with_label(row, example) or example
            self._schema.doubts.clear()
        return example


def read_record(record: Mapping[str, Any], number: int, expected: Expected) -> Example:
    """One input that a program gave as a dict."""
    table = record_table("The input", iter([(number, record)]))
    [row] = table.rows
    return Inputs(replace(table, rows=iter([row])), NO_OPTIONS, expected).example(row)


@contextmanager
def open_inputs(
    source: Source, options: ReadOptions = NO_OPTIONS, expected: Expected = ANYTHING
) -> Iterator[Inputs]:
    """Stream the rows of a source in flat memory. It needs no labels, and no row is skipped."""
    with open_table(source, options, expected) as table:
        inputs = Inputs(table, options, expected)
        if table.format != "python" or not table.roles:  # else there was nothing to guess
            log.info(inputs.summary)
        yield inputs


def _spread(rows: list[Row]) -> list[Row]:
    """A sample from the whole table, since many are sorted by label."""
    # Runs rather than single rows, which could fall in step with labels that take turns.
    run = SAMPLE // 10
    step = max(run, len(rows) // 20)
    return [row for start in range(0, len(rows), step) for row in rows[start : start + run]]


def _fault(texts: list[str], label: str, layout: Layout) -> str | None:
    if not all(texts):
        return "no text"
    if layout.label and not label.strip():
        return "no label"
    if layout.label and (label.strip(), texts[0]) == (layout.label.name, layout.texts[0].name):
        return "the header again"  # files that were joined
    return None


def _ends_in_total(rows: list[Row], label: Column) -> bool:
    """Whether the last row is a spreadsheet's sum of the labels above it."""
    if not any(cell_text(cell).strip(" :").casefold() in _TOTALS for cell in rows[-1].cells):
        return False
    *above, last = (parse_number(cell_text(row.cells[label.position])) for row in rows)
    return (
        len(above) > 2
        and bool(last)
        and math.isclose(sum(filter(None, above)), last or 0, rel_tol=1e-3)
    )


def _example(row: Row, texts: list[str], label: str | None, group: Column | None) -> Example:
    return Example(
        text=texts[0],
        pair=texts[1] if len(texts) > 1 else None,
        label=label,
        row=row.number,
        group=_group(row, group),
    )


def _group(row: Row, column: Column | None) -> str | None:
    return (cell_text(row.cells[column.position]).strip() or None) if column else None


def _columns(layout: Layout) -> Columns:
    texts = tuple(column.name for column in layout.texts)
    label = layout.label.name if layout.label else None
    return Columns(texts if all(texts) else (), label or None)


def _form(table: Table) -> str:
    details = ", ".join(filter(None, (table.encoding, *table.details)))
    titles = {"python": "Python values", "folder": "files", "lines": "plain lines"}
    return titles.get(table.format, table.format) + (f" ({details})" if details else "")


def _roles(layout: Layout, schema: Schema | None) -> str:
    if schema:
        parts = schema.roles | {"group": layout.group}
        return ", ".join(f"{role} from {column}" for role, column in parts.items() if column)
    roles = [f"text from {' and '.join(map(str, layout.texts))}"] if layout.texts else []
    if layout.label:
        roles.append(f"label from {layout.label}")
    if layout.group and layout.group.profile.count:
        roles.append(f"group from {layout.group}")
    return ", ".join(roles)


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"


def _some(numbers: Sequence[int]) -> str:
    shown = ", ".join(map(str, numbers[:_SHOWN_ROWS])) + ", …" * (len(numbers) > _SHOWN_ROWS)
    return f"row{'s' * (len(numbers) > 1)} {shown}"
