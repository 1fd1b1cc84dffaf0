"""The two ways to read: all labelled examples at once, or inputs as a stream."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from alberti.data.columns.finder import Finder, Roles
from alberti.data.columns.left_out import warn_of_left_out
from alberti.data.example import Example
from alberti.data.examples.kinds import find_schema
from alberti.data.examples.labels import unify
from alberti.data.examples.layouts import in_plain_columns, with_paths
from alberti.data.examples.plain import Skipped, group_of, plain_example, plain_examples
from alberti.data.examples.schema import Schema
from alberti.data.examples.tags import tagged_runs
from alberti.data.formats.objects import record_table
from alberti.data.formats.sources import open_table
from alberti.data.limits import SAMPLE
from alberti.data.options import (
    ANYTHING,
    NO_OPTIONS,
    Columns,
    Expected,
    ReadOptions,
    Request,
    Source,
)
from alberti.data.table import SHOWN_ROWS, Row, Table, count_rows, list_rows, peek
from alberti.data.values import cell_text
from alberti.errors import DataError

log = logging.getLogger("alberti")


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
    request = Request(options, expected, labelled=expected.task != "mask")
    with open_table(source, request) as raw:
        table = in_plain_columns(raw, request)
        rows = [row for row in table.rows if any(cell_text(cell).strip() for cell in row.cells)]
    name, skipped = table.name, defaultdict[str, list[int]](list, table.skipped)
    if not rows:
        but = f" but those with {' or '.join(skipped)}" if skipped else ""
        raise DataError(f"{name} has no rows of data{but}. Check that it is the right file.")
    finder = Finder(table, _spread(rows), request)
    labelled = request.labelled or any(
        "[MASK]" in value or "<mask>" in value
        for column in finder.columns
        for value in column.values
    )
    if schema := find_schema(finder, labelled=labelled):
        labels = (schema.label,) if schema.label else ()
        roles, task = Roles(schema.texts, labels, finder.group(), schema.others), schema.task
        examples = list(_structured(rows, schema, roles, skipped))
        if task == "tag" and not options.exact_labels:
            examples = _with_types_unified(examples, expected, name)
        if options.label_names and not any(example.words for example in examples):
            raise DataError(f"--label-names does not apply to the labels of {name}. Leave it out.")
    else:
        roles = finder.roles(labelled=labelled)
        examples, task = plain_examples(rows, roles, request, skipped)

    warn_of_left_out(finder, roles, rows, task)
    for reason, numbers in skipped.items():
        numbers.sort()
        log.warning(
            f"{name}: skipped {count_rows(len(numbers))} with {reason}: {list_rows(numbers)}."
        )
    for doubt, found in schema.doubts.items() if schema else ():
        log.warning(f"{name}: {count_rows(len(found))} had {doubt}: {list_rows(sorted(found))}.")
    taken = _taken(roles, schema)
    if not examples:
        raise finder.question(
            f"No row of {name} has both a text and a label ({taken}). "
            "Fill them in, or choose other columns with --text-column and --label-column."
        )
    summary = f"{name}: {count_rows(len(examples))} of {_form(table)}; {taken}"
    log.info(summary)
    texts, label = tuple(c.name for c in roles.texts), ", ".join(c.name for c in roles.labels)
    return Dataset(
        examples=examples,
        name=name,
        columns=Columns(texts if all(texts) else (), label.strip(", ") or None),
        format=table.format,
        encoding=table.encoding,
        task=task,
        skipped=dict(skipped),
        summary=summary,
    )


def _structured(
    rows: list[Row], schema: Schema, roles: Roles, skipped: Skipped
) -> Iterator[Example]:
    for row in rows:
        example = schema.example(row)
        body = example.text if example.pair is None else example.pair  # a question may be blank
        if not (body.strip() or example.options):
            skipped["no text"].append(row.number)
        elif labelled := schema.with_label(row, example):
            yield replace(labelled, group=group_of(row, roles.group))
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

    def __init__(self, table: Table, request: Request) -> None:
        sample, self._rows = peek(table.rows, table.sample_size)
        finder, self.name = Finder(table, sample, request), table.name
        self._schema, self._roles = None, Roles()  # Having nothing to answer is no error.
        if sample:
            self._schema = find_schema(finder, labelled=False)
        if sample and not self._schema:
            self._roles = finder.roles(labelled=False)
        roles = {c.position: r for c, r in zip(self._roles.texts, ("text", "pair"), strict=False)}
        self.header = tuple(
            name or roles.get(position, f"column {position + 1}")
            for position, name in enumerate(table.header)
        )
        self.summary = f"{table.name}: {_form(table)}; "
        self.summary += _taken(self._roles, self._schema) or "no rows"

    def __iter__(self) -> Iterator[tuple[Example, Sequence[Any]]]:
        empty, first_empty = 0, []
        for row in self._rows:
            example = self.example(row)
            if "" in (example.text, example.pair) and (empty := empty + 1) <= SHOWN_ROWS + 1:
                first_empty.append(row.number)
            yield example, row.cells
        if empty:
            log.warning(
                f"{self.name}: {count_rows(empty)} with an empty text: {list_rows(first_empty)}."
            )

    def example(self, row: Row) -> Example:
        if self._schema is None:
            # Texts keep their outer spaces here, so that offsets in answers fit the cells.
            texts = [column.text(row) for column in self._roles.texts]
            texts = ["" if text.isspace() else text for text in texts]
            return plain_example(row, texts, None, self._roles.group)
        example = self._schema.example(row)
        if self._schema.label:  # `quantize` has a use for labels, and a bad one stops no answer
            with suppress(DataError):
                example = self._schema.with_label(row, example) or example
            self._schema.doubts.clear()
        return example


def read_record(record: Mapping[str, Any], number: int, expected: Expected) -> Example:
    """One input that a program gave as a dict."""
    request = Request(NO_OPTIONS, expected, labelled=False)
    table = with_paths(record_table("The input", iter([(number, record)])), request)
    [row] = table.rows
    return Inputs(replace(table, rows=iter([row])), request).example(row)


@contextmanager
def open_inputs(
    source: Source, options: ReadOptions = NO_OPTIONS, expected: Expected = ANYTHING
) -> Iterator[Inputs]:
    """Stream the rows of a source in flat memory. It needs no labels, and no row is skipped."""
    request = Request(options, expected, labelled=False)
    with open_table(source, request) as table:
        inputs = Inputs(in_plain_columns(table, request), request)
        if table.format != "python" or not table.roles:  # else there was nothing to guess
            log.info(inputs.summary)
        yield inputs


def _spread(rows: list[Row]) -> list[Row]:
    """A sample from the whole table, since many are sorted by label."""
    # Runs rather than single rows, which could fall in step with labels that take turns.
    run = SAMPLE // 10
    step = max(run, len(rows) // 20)
    return [row for start in range(0, len(rows), step) for row in rows[start : start + run]]


def _form(table: Table) -> str:
    layout = f"{table.layout} layout" if table.layout and table.format != "conll" else ""
    details = ", ".join(filter(None, (table.encoding, *table.details, layout)))
    titles = {"python": "Python values", "folder": "files", "lines": "plain lines"}
    return titles.get(table.format, table.format) + (f" ({details})" if details else "")


def _taken(roles: Roles, schema: Schema | None) -> str:
    group = roles.group if roles.group and roles.group.profile.count else None
    found = {
        "text": " and ".join(map(str, roles.texts)),
        "label": ", ".join(map(str, roles.labels)),
    }
    parts = {**(schema.roles if schema else found), "group": group}
    return ", ".join(f"{role} from {column}" for role, column in parts.items() if column)
