"""Write a table of results, row by row, so that it appears only when it is complete."""

import csv
import datetime
import itertools
import json
import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from alberti.batches.parquet import write_parquet
from alberti.batches.spool import Spool
from alberti.batches.stream import common_type
from alberti.data.values import FORMULA, cell_text, parse_number, plain, without_surrogates
from alberti.errors import DataError, UsageError, require
from alberti.files import atomic_file, read_apart

Rows = Iterable[Sequence[Any]]

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl", ".ndjson", ".json")
_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS, _EXCEL_DIGITS = 1_048_576, 16_384, 32_767, 15
_EXCEL_TIMES = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}
_BATCH = 4096


def write_rows(
    path: Path,
    header: Sequence[str],
    rows: Rows,
    verbatim: bool = False,
    types: Sequence[Any] = (),
    encoding: str = "utf-8",
) -> None:
    """The format follows the suffix of `path`. `types` are Arrow's, for Parquet's last columns.

    CSV and TSV are in `encoding`. There a text that a spreadsheet would run as a formula gets a
    leading apostrophe, unless `verbatim` is set.
    """
    suffix, titles = path.suffix.lower(), distinct(header)
    if suffix not in _SUFFIXES:
        raise UsageError(
            f"Cannot tell the format to write from the name {path.name}. "
            f"End it in one of {', '.join(_SUFFIXES)}."
        )
    with read_apart(rows) as rows, atomic_file(path) as partial:
        if suffix == ".xlsx":
            _workbook(partial, itertools.chain([titles], rows), path.name)
        elif suffix == ".parquet":
            _parquet(partial, titles, rows, types)
        elif suffix in (".csv", ".tsv"):
            separator = "," if suffix == ".csv" else "\t"
            _delimited(partial, itertools.chain([titles], rows), separator, verbatim, encoding)
        else:
            _json(partial, titles, rows, array=suffix == ".json")


def distinct(header: Sequence[str]) -> list[str]:
    """A name that comes twice gets a number."""
    given, titles = set(header), {}
    for name in header:
        numbered = (f"{name}_{number}" for number in itertools.count(2))
        if name in titles:
            name = next(new for new in numbered if new not in given and new not in titles)
        titles[name] = without_surrogates(name)
    return list(titles.values())


def _delimited(path: Path, rows: Rows, separator: str, verbatim: bool, encoding: str) -> None:
    def spell(value: Any) -> str:
        text = str(value) if isinstance(value, float) and value == value else cell_text(value)
        risky = not verbatim and FORMULA.match(text) and parse_number(text) is None
        return f"'{text}" if risky else text

    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows(map(spell, row) for row in rows)


def _json(path: Path, header: list[str], rows: Rows, array: bool) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write("[" * array)
        for number, row in enumerate(rows):
            record = dict(zip(header, map(_json_value, row), strict=True))
            line = without_surrogates(json.dumps(record, ensure_ascii=False, default=cell_text))
            file.write(f"{',' * (number > 0)}\n{line}" if array else f"{line}\n")
        file.write("\n]\n" * array)


def _json_value(value: Any) -> Any:
    value = plain(value)
    if isinstance(value, dict):
        return {cell_text(key): _json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_value(item) for item in value]
    return None if isinstance(value, float) and math.isinf(value) else value


def _workbook(path: Path, rows: Rows, name: str) -> None:
    xlsxwriter = require("xlsxwriter", "tables")

    def too_much(what: str) -> DataError:
        return DataError(f"{name} cannot hold {what}. Write a .csv or .parquet file instead.")

    def write(number: int, column: int, value: Any) -> None:
        if number >= _EXCEL_ROWS or column >= _EXCEL_COLUMNS:
            raise too_much(f"more than {_EXCEL_ROWS:,} rows or {_EXCEL_COLUMNS:,} columns")
        if _excel_holds(value):
            form = next((form for kind, form in forms.items() if isinstance(value, kind)), None)
            sheet.write(number, column, value, form)
        elif len(text := cell_text(value)) > _EXCEL_CHARACTERS:
            raise too_much(f"row {number + 1}: a cell takes {_EXCEL_CHARACTERS:,} characters")
        elif text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would take this for its own markup, and copy it in unescaped.
            sheet.write_rich_string(number, column, text[0], text[1], text[2:])
        elif text:
            sheet.write_string(number, column, text)

    with tempfile.TemporaryDirectory() as scratch:
        options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
        workbook = xlsxwriter.Workbook(str(path), options)
        sheet = workbook.add_worksheet()
        forms = {kind: workbook.add_format({"num_format": f}) for kind, f in _EXCEL_TIMES.items()}
        with sheet.row_data_fh:  # After an error, nothing is packed into a file that nobody sees.
            for number, row in enumerate(rows):
                for column, value in enumerate(row):
                    write(number, column, plain(value))
            try:
                workbook.close()
            except xlsxwriter.exceptions.FileCreateError as error:
                raise error.args[0] from None  # the OSError inside, which is a failed write


def _excel_holds(value: Any) -> bool:
    """As a number or a time. It has no long ids, time zones, nanoseconds or dates before 1901."""
    if isinstance(value, int | float | Decimal):
        digits = 0 if isinstance(value, float) else len(Decimal(value).as_tuple().digits)
        return digits <= _EXCEL_DIGITS and math.isfinite(value)
    lost = (getattr(value, part, None) for part in ("tzinfo", "nanosecond", "nanoseconds"))
    is_time = isinstance(value, tuple(_EXCEL_TIMES))
    return is_time and not any(lost) and getattr(value, "year", 1901) > 1900


def _parquet(path: Path, header: list[str], rows: Iterator[Any], fixed: Sequence[Any]) -> None:
    """Parquet wants each column's type before the first row, but the last row may change it."""
    arrow = require("pyarrow", "tables")
    parts = iter(lambda: [*itertools.islice(rows, _BATCH)], [])
    batches = Spool([[*map(plain, column)] for column in zip(*part, strict=True)] for part in parts)
    types = [arrow.null()] * (len(header) - len(fixed))
    for columns in batches:
        types = [_wider_type(arrow, *pair) for pair in zip(types, columns, strict=False)]
    schema = arrow.schema(zip(header, [*types, *fixed], strict=True))
    are_texts = [kind == arrow.string() for kind in schema.types]
    stored = ([*map(_stored, columns, are_texts)] for columns in batches)
    write_parquet(path, schema, (arrow.table(each, schema=schema) for each in stored))


def _stored(values: list[Any], as_text: bool = False) -> list[Any]:
    """A worksheet's empty cell is read as "", which must not make text of a column of numbers."""
    if as_text:
        return [None if value is None else cell_text(value) for value in values]
    return [None if value == "" else value for value in values]


def _wider_type(arrow: Any, kind: Any, values: list[Any]) -> Any:
    """A type that holds both what `kind` holds and these values; text, if no other does."""
    try:
        return common_type([kind, arrow.array(_stored(values)).type])
    except (arrow.ArrowException, OverflowError, TypeError, ValueError):
        return arrow.string()
