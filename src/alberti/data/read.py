"""The two ways to read: all labelled examples at once, or inputs as a stream."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from alberti.data.columns.finder import Finder
from alberti.data.example import Example
from alberti.data.examples.kinds import find_schema
from alberti.data.examples.layouts import in_plain_columns, with_paths
from alberti.data.examples.left_out import warn_of_left_out
from alberti.data.formats.objects import record_table
from alberti.data.formats.sources import open_table
from alberti.data.limits import SAMPLE
from alberti.data.options import Columns, Expected, LabelKind, ReadOptions, Request, Source
from alberti.data.table import SHOWN_ROWS, Row, Table, count_rows, list_rows, log, peek, warn
from alberti.data.values import cell_text
from alberti.errors import DataError
from alberti.options import changed, warn_of_unused
from alberti.text.specials import ANY_MASK

NO_OPTIONS, ANYTHING = ReadOptions(), Expected()


@dataclass(frozen=True)
class Dataset:
    examples: list[Example]
    name: str
    columns: Columns
    format: str
    encoding: str | None
    kind: LabelKind  # the expected one, or else a guess
    skipped: dict[str, list[int]]  # the rows, by reason
    summary: str


def read_labelled(
    source: Source, options: ReadOptions = NO_OPTIONS, expected: Expected = ANYTHING
) -> Dataset:
    """Read every example that has a text and a label, and report the rows that do not.

    Where the label is a text, a text without a `[MASK]` is its own label. A list of paths is read
    as one set of rows.
    """
    if isinstance(source, list) and source and all(isinstance(each, Path) for each in source):
        return _joined([read_labelled(path, options, expected) for path in source])
    request = Request(options, expected, labelled=expected.kind != LabelKind.TEXT)
    with open_table(source, request) as raw:
        table = in_plain_columns(raw, request)
        rows = [row for row in table.rows if any(cell_text(cell).strip() for cell in row.cells)]
    name, skipped = table.name, table.skipped
    if not rows:
        but = f" but those with {' or '.join(skipped)}" if skipped else ""
        raise DataError(f"{name} has no rows of data{but}. Check that it is the right file.")
    finder = Finder(table, _spread(rows), request)
    values = (value for column in finder.columns for value in column.values)
    labelled = request.labelled or any(map(ANY_MASK.search, values))
    schema = find_schema(finder, labelled=labelled)
    examples = schema.read(rows)

    warn_of_left_out(finder, schema, rows)
    _warn_of_skipped(table)
    for doubt, found in schema.doubts.items():
        warn(name, f"{count_rows(len(found))} had {doubt}: {list_rows(sorted(found))}.")
    if not examples:
        raise finder.question(
            f"No row of {name} has both a text and a label ({schema}). "
            "Fill them in, or choose other columns with --text-column and --label-column."
        )
    summary = f"{name}: {count_rows(len(examples))} of {_form(table)}; {schema}"
    log.info(summary)
    texts, label = tuple(c.name for c in schema.texts), ", ".join(c.name for c in schema.labels)
    columns = Columns(texts if all(texts) else (), label.strip(", ") or None)
    encoding, kind = table.encoding(), schema.kind
    return Dataset(examples, name, columns, table.format, encoding, kind, dict(skipped), summary)


def _joined(parts: Sequence[Dataset]) -> Dataset:
    first = parts[0]
    for part in parts:
        are_pairs = {each.examples[0].pair is not None for each in (first, part)}
        if part.kind != first.kind or len(are_pairs) > 1:
            raise DataError(
                f"{first.name} and {part.name} do not have the same kind of texts and labels. "
                "Name the task with --task, or the columns with --text-column and --label-column."
            )
    skipped: dict[str, list[int]] = {}
    for reason, rows in (entry for part in parts for entry in part.skipped.items()):
        skipped.setdefault(reason, []).extend(rows)
    examples = [example for part in parts for example in part.examples]
    name = " and ".join(part.name for part in parts)
    return replace(first, examples=examples, name=name, skipped=skipped)


class Inputs:
    """Texts to answer. Iterate once, for an example and the original cells of each row."""

    def __init__(self, table: Table, request: Request) -> None:
        sample, self._rows = peek(table.rows, table.sample_size)
        self._table, self.name, self.arrow = table, table.name, table.arrow
        self.summary, roles = f"{table.name}: {_form(table)}; no rows", {}
        if sample:  # Having nothing to answer is no error.
            self._schema = find_schema(Finder(table, sample, request), labelled=False)
            self.summary = f"{table.name}: {_form(table)}; {self._schema}"
            positions = (column.position for column in self._schema.texts)
            roles = dict(zip(positions, ("text", "pair"), strict=False))
        names = enumerate(table.header)
        self.header = tuple(name or roles.get(at, f"column {at + 1}") for at, name in names)

    def __iter__(self) -> Iterator[tuple[Example, Sequence[Any]]]:
        empty, first_empty = 0, []
        for row in self._rows:
            example = self._schema.input(row)
            if "" in (example.text, example.pair) and (empty := empty + 1) <= SHOWN_ROWS + 1:
                first_empty.append(row.number)
            yield example, row.cells
        _warn_of_skipped(self._table)
        if empty:
            warn(self.name, f"{count_rows(empty)} with an empty text: {list_rows(first_empty)}.")


def read_record(record: Mapping[str, Any], number: int, expected: Expected) -> Example:
    """One input that a program gave as a dict."""
    request = Request(NO_OPTIONS, expected, labelled=False)
    table = with_paths(record_table("The input", iter([(number, record)])), request)
    [row] = table.rows
    return find_schema(Finder(table, [row], request), labelled=False).input(row)


@contextmanager
def open_inputs(
    source: Source, options: ReadOptions = NO_OPTIONS, expected: Expected = ANYTHING
) -> Iterator[Inputs]:
    """Stream the rows of a source in flat memory. It needs no labels, and no text is skipped."""
    request = Request(options, expected, labelled=False)
    with open_table(source, request) as table:
        warn_of_unused(changed(options, ["label_names", "exact_labels"]), "texts without labels")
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


def _warn_of_skipped(table: Table) -> None:
    for reason, rows in table.skipped.items():
        rows.sort()
        warn(table.name, f"skipped {count_rows(len(rows))} with {reason}: {list_rows(rows)}.")


def _form(table: Table) -> str:
    layout = f"{table.layout} layout" if table.layout and table.format != "conll" else ""
    details = ", ".join(filter(None, (table.encoding(), *table.details, layout)))
    titles = {"python": "Python values", "folder": "files", "lines": "plain lines"}
    return titles.get(table.format, table.format) + (f" ({details})" if details else "")
