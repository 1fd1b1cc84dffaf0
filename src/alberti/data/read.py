"""The two ways to read: all labelled examples at once, or inputs as a stream."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from alberti.data.columns import names
from alberti.data.columns.finder import LABEL_FILES, Finder, NoLabels
from alberti.data.example import Example, Origin
from alberti.data.examples.kinds import find_schema
from alberti.data.examples.layouts import in_plain_columns, with_paths, worksheet_guesses
from alberti.data.examples.left_out import warn_of_left_out
from alberti.data.formats.objects import record_table
from alberti.data.formats.sources import open_table
from alberti.data.limits import SAMPLE
from alberti.data.options import Columns, Expected, LabelKind, ReadOptions, Request, Source, Use
from alberti.data.table import NO_LABEL, SHOWN_ROWS, Row, Table, count_rows, list_rows, peek, warn
from alberti.data.values import cell_text
from alberti.errors import DataError
from alberti.options import changed, warn_of_unused
from alberti.text.specials import ANY_MASK

log = logging.getLogger("alberti")

NO_OPTIONS, ANYTHING = ReadOptions(), Expected()


@dataclass(frozen=True)
class Dataset:
    examples: list[Example]
    name: str
    columns: Columns
    format: str
    layout: str  # the known one that the file has, if any
    encoding: str | None
    kind: LabelKind  # the expected one, or else a guess
    skipped: dict[str, list[int]]  # the rows, by reason
    summary: str
    unlabelled: list[Example]  # the rows that have only a text


def read_labelled(
    source: Source,
    options: ReadOptions = NO_OPTIONS,
    expected: Expected = ANYTHING,
    *,
    partly: bool = False,
) -> Dataset:
    """Read every example that has a text and a label, and report the rows that do not.

    Where the label is a text, a text without a `[MASK]` is its own label. A list of paths is read
    as one set of rows. With `partly` the caller uses the unlabelled rows, so all may be such.
    """
    request = Request(options, expected, labelled=expected.kind != LabelKind.TEXT)
    if not (isinstance(source, list) and source and all(isinstance(p, Path) for p in source)):
        return _read(source, request, partly)
    if partly and len(source) > 1:
        parts = [_read(path, replace(request, may_be_pool=True), partly) for path in source]
        if any(part.examples for part in parts):
            return _joined(parts)
    return _joined([_read(path, request, partly) for path in source])


def _read(source: Source, request: Request, partly: bool) -> Dataset:
    with open_table(source, request) as raw:
        table = in_plain_columns(raw, request)
        rows = [row for row in table.rows if any(cell_text(cell).strip() for cell in row.cells)]
    name, skipped = table.name, table.skipped
    if not rows:
        raise DataError(f"{name} has no rows of data. Check that it is the right file.")
    left_out = {number for numbers in skipped.values() for number in numbers}
    kept = [row for row in rows if row.number not in left_out]
    finder = Finder(table, _spread(kept or rows), request)
    values = (value for column in finder.columns for value in column.values)
    try:
        schema = find_schema(finder, labelled=request.labelled or any(map(ANY_MASK.search, values)))
        examples = schema.read(kept) if kept else []
    except NoLabels:
        if not partly:
            raise
        schema, examples = find_schema(finder, labelled=False), []
        skipped[NO_LABEL] += [row.number for row in kept]
    if suggested := worksheet_guesses(Finder(table, rows, request)):
        drawn = {row.number for row in kept if suggested.string(row) == names.AT_RANDOM}
        examples = [e if e.row in drawn else replace(e, origin=Origin.PICKED) for e in examples]
    numbers = set(skipped.get(NO_LABEL, ()))
    texts = (schema.with_group(row, schema.example(row)) for row in rows if row.number in numbers)
    unlabelled = [*filter(schema.has_text, texts)]

    warn_of_left_out(finder, schema, kept)
    _warn_of_skipped(table, but=NO_LABEL if partly else "")
    for doubt, found in schema.doubts.items():
        warn(name, f"{count_rows(len(found))} had {doubt}: {list_rows(sorted(found))}.")
    if not (examples or (partly and unlabelled)):
        problem = f"No row of {name} has both a text and a label ({schema})"
        remedy = f"Give it {LABEL_FILES}" if table.format == "folder" else "Fill some in"
        raise finder.question(f"{problem}. {remedy}.", NoLabels)
    summary = f"{name}: {count_rows(len(examples or unlabelled))} of {_form(table)}; {schema}"
    log.info(summary)
    titles, label = tuple(c.name for c in schema.texts), ", ".join(c.name for c in schema.labels)
    columns = Columns(titles if all(titles) else (), label.strip(", ") or None)
    kind = schema.kind if examples else request.expected.kind or LabelKind.CLASS
    form = table.format, table.layout, table.encoding
    return Dataset(examples, name, columns, *form, kind, dict(skipped), summary, unlabelled)


def _joined(parts: Sequence[Dataset]) -> Dataset:
    first = next((part for part in parts if part.examples), parts[0])
    skipped: dict[str, list[int]] = {}
    for part in parts:
        are_pairs = {(each.examples or each.unlabelled)[0].pair is None for each in (first, part)}
        if len(are_pairs) > 1 or (part.examples and part.kind != first.kind):
            raise DataError(
                f"{first.name} and {part.name} do not have the same kind of texts and labels. "
                "Name the task with --task, or the columns with --text-column and --label-column."
            )
        skipped |= {reason: skipped.get(reason, []) + rows for reason, rows in part.skipped.items()}
    examples = [example for part in parts for example in part.examples]
    unlabelled = [example for part in parts for example in part.unlabelled]
    name = " and ".join(part.name for part in parts)
    return replace(first, examples=examples, name=name, skipped=skipped, unlabelled=unlabelled)


class Inputs:
    """Texts to answer. Iterate once, for an example and the original cells of each row."""

    def __init__(self, table: Table, request: Request) -> None:
        sample, self._rows = peek(table.rows, table.sample_size)
        self._table, self.name, self.arrow = table, table.name, table.arrow
        finder = Finder(table, sample, request)
        schema = find_schema(finder, labelled=False) if sample else None  # No rows is no error.
        self._schema: Any = schema
        self.summary = f"{table.name}: {_form(table)}; {schema or 'no rows'}"
        self.text_positions = tuple(column.position for column in schema.texts) if schema else ()
        self.is_verbatim = bool(schema and schema.is_verbatim and not table.layout)
        label = schema and (schema.label or finder.named(sorted(names.PLAIN_LABEL)))
        self.label_position = label.position if label else None
        roles = dict(zip(self.text_positions, ("text", "pair"), strict=False))
        titles = enumerate(table.header)
        self.header = tuple(name or roles.get(at, f"column {at + 1}") for at, name in titles)

    def __iter__(self) -> Iterator[tuple[Example, Sequence[Any]]]:
        empty, first_empty = 0, []
        for row in self._rows:
            example = self._schema.input(row)
            if "" in (example.text, example.pair) and (empty := empty + 1) <= SHOWN_ROWS + 1:
                first_empty.append(row.number)
            yield example, row.cells
        _warn_of_skipped(self._table)
        self.warn_of_empty(empty, first_empty)

    def warn_of_empty(self, count: int, first: Sequence[int]) -> None:
        if count:
            warn(self.name, f"{count_rows(count)} with an empty text: {list_rows(first)}.")


def read_record(record: Mapping[str, Any], number: int, expected: Expected) -> Example:
    """One input that a program gave as a dict."""
    request = Request(NO_OPTIONS, expected, labelled=False)
    table = with_paths(record_table("The input", iter([(number, record)])), request)
    [row] = table.rows
    return find_schema(Finder(table, [row], request), labelled=False).input(row)


@contextmanager
def open_inputs(
    source: Source,
    options: ReadOptions = NO_OPTIONS,
    expected: Expected = ANYTHING,
    use: Use = "texts",
) -> Iterator[Inputs]:
    """Stream the rows of a source in flat memory. It needs no labels, and no text is skipped."""
    request = Request(options, expected, labelled=False, use=use)
    with open_table(source, request) as table:
        unused = changed(options, ["label_names", "exact_labels", "complete"])
        warn_of_unused(unused, "texts without labels")
        inputs = Inputs(in_plain_columns(table, request), request)
        if table.format != "python" or not table.roles:  # Otherwise there was nothing to guess.
            log.info(inputs.summary)
        yield inputs


def _spread(rows: list[Row]) -> list[Row]:
    """A sample from the whole table, since many are sorted by label."""
    # Runs rather than single rows, which could fall in step with labels that take turns.
    run = SAMPLE // 10
    step = max(run, len(rows) // 20)
    return [row for start in range(0, len(rows), step) for row in rows[start : start + run]]


def _warn_of_skipped(table: Table, but: str = "") -> None:
    for reason, rows in table.skipped.items():
        rows.sort()
        if reason != but:
            warn(table.name, f"skipped {count_rows(len(rows))} with {reason}: {list_rows(rows)}.")


def _form(table: Table) -> str:
    layout = f"{table.layout} layout" if table.layout and table.format != "conll" else ""
    details = ", ".join(filter(None, (table.encoding, *table.details, layout)))
    titles = {"python": "Python values", "folder": "files", "lines": "plain lines"}
    return titles.get(table.format, table.format) + (f" ({details})" if details else "")
