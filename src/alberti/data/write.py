"""Write a table of results, row by row, so that it appears only when it is complete."""

import csv
import datetime
import itertools
import json
import math
import pickle
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

from alberti.data.values import cell_text, parse_number, plain, without_surrogates
from alberti.errors import DataError, UsageError, require
from alberti.files import staged_file, write_errors

Write = Callable[[Sequence[Any]], None]

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl", ".ndjson", ".json")
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS, _EXCEL_DIGITS = 1_048_576, 16_384, 32_767, 15
_TIMES = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}
_BATCH = 4096


@contextmanager
def write_table(
    path: Path, header: Sequence[str], *, verbatim: bool = False, types: Sequence[Any] = ()
) -> Iterator[Write]:
    """Yield a function that writes one row. The format follows the suffix of `path`.

    In CSV and TSV, a text that a spreadsheet would run as a formula gets a leading apostrophe,
    unless `verbatim` is set. A name that comes twice in the header gets a number. `types` are
    Arrow's, for the last columns of a Parquet file.
    """
    suffix = path.suffix.lower()
    if suffix not in _SUFFIXES:
        raise UsageError(
            f"Cannot tell the format to write from the name {path.name}. "
            f"End it in one of {', '.join(_SUFFIXES)}."
        )
    titles = distinct(header)
    with staged_file(path) as partial:
        if suffix == ".xlsx":
            writer = _workbook(partial, titles, path.name)
        elif suffix == ".parquet":
            writer = _parquet(partial, titles, types)
        elif suffix in (".csv", ".tsv"):
            writer = _delimited(partial, titles, "," if suffix == ".csv" else "\t", verbatim)
        else:
            writer = _json(partial, titles, array=suffix == ".json")
        # The caller's block reads its input too, so only the writer's own errors are failed writes.
        with write_errors(path):
            write = writer.__enter__()
        try:
            yield write_errors(path)(write)
        except BaseException as error:
            with suppress(OSError):  # On a full disk closing fails too, and would hide the cause.
                writer.__exit__(type(error), error, error.__traceback__)
            raise
        with write_errors(path):
            writer.__exit__(None, None, None)


def distinct(header: Sequence[str]) -> list[str]:
    given, titles = set(header), {}
    for name in header:
        numbered = (f"{name}_{number}" for number in itertools.count(2))
        if name in titles:
            name = next(new for new in numbered if new not in given and new not in titles)
        titles[name] = without_surrogates(name)
    return list(titles.values())


@contextmanager
def _delimited(path: Path, header: list[str], separator: str, verbatim: bool) -> Iterator[Write]:
    def spell(value: Any) -> str:
        text = str(value) if isinstance(value, float) and value == value else cell_text(value)
        risky = not verbatim and _FORMULA.match(text) and parse_number(text) is None
        return f"'{text}" if risky else text

    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerow(map(spell, header))
        yield lambda row: writer.writerow(map(spell, row))


@contextmanager
def _json(path: Path, header: list[str], array: bool) -> Iterator[Write]:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        separators = itertools.chain(["\n"], itertools.repeat(",\n"))

        def write(row: Sequence[Any]) -> None:
            record = dict(zip(header, map(_json_value, row), strict=True))
            line = without_surrogates(json.dumps(record, ensure_ascii=False, default=cell_text))
            file.write(next(separators) + line if array else line + "\n")

        file.write("[" * array)
        yield write
        file.write("\n]\n" * array)


def _json_value(value: Any) -> Any:
    value = plain(value)
    if isinstance(value, dict):
        return {cell_text(key): _json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_value(item) for item in value]
    return None if isinstance(value, float) and math.isinf(value) else value


@contextmanager
def _workbook(path: Path, header: list[str], name: str) -> Iterator[Write]:
    xlsxwriter = require("xlsxwriter", "tables")
    numbers = itertools.count()

    def too_much(what: str) -> DataError:
        return DataError(f"{name} cannot hold {what}. Write a .csv or .parquet file instead.")

    def write(row: Sequence[Any]) -> None:
        number = next(numbers)
        if number >= _EXCEL_ROWS or len(row) > _EXCEL_COLUMNS:
            raise too_much(f"more than {_EXCEL_ROWS:,} rows or {_EXCEL_COLUMNS:,} columns")
        for column, value in enumerate(map(plain, row)):
            if isinstance(value, bool):
                sheet.write_boolean(number, column, value)
            elif _is_excel_number(value):
                sheet.write_number(number, column, value)
            elif form := _excel_time_format(value):
                sheet.write_datetime(number, column, value, formats[form])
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
        formats = {form: workbook.add_format({"num_format": form}) for form in _TIMES.values()}
        try:
            write(header)
            yield write
        except BaseException:
            sheet.row_data_fh.close()  # without the cost of packing a file that nobody will see
            raise
        try:
            workbook.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the OSError inside, which write_table explains


def _is_excel_number(value: Any) -> bool:
    """Excel would round a longer one, such as an id."""
    if isinstance(value, int | Decimal) and Decimal(value).is_finite():
        return len(Decimal(value).as_tuple().digits) <= _EXCEL_DIGITS
    return isinstance(value, float) and math.isfinite(value)


def _excel_time_format(value: Any) -> str | None:
    """Excel has no time zones, no nanoseconds, and no sound dates before 1901."""
    if any(getattr(value, part, None) for part in ("tzinfo", "nanosecond", "nanoseconds")):
        return None
    form = next((form for kind, form in _TIMES.items() if isinstance(value, kind)), None)
    return form if getattr(value, "year", 1901) > 1900 else None


@contextmanager
def _parquet(path: Path, header: list[str], fixed: Sequence[Any]) -> Iterator[Write]:
    # Parquet wants each column's type before the first row, but the last row may change it.
    # So batches wait in a private temporary file until all have been seen.
    arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
    types: list[Any] = [arrow.null()] * (len(header) - len(fixed))
    batch: list[Sequence[Any]] = []

    def flush() -> None:
        columns = [list(map(plain, column)) for column in zip(*batch, strict=True)]
        types[:] = [_wider_type(arrow, *pair) for pair in zip(types, columns, strict=False)]
        pickle.dump(columns, spool)
        batch.clear()

    def write(row: Sequence[Any]) -> None:
        batch.append(tuple(row))
        if len(batch) == _BATCH:
            flush()

    with tempfile.TemporaryFile() as spool:
        yield write
        if batch:
            flush()
        end = spool.tell()
        spool.seek(0)
        schema = arrow.schema(zip(header, [*types, *fixed], strict=True))
        with parquet.ParquetWriter(path, schema) as writer:
            while spool.tell() < end:
                columns = [
                    [None if value is None else cell_text(value) for value in column]
                    if kind == arrow.string()
                    else _blanks_as_nulls(column)
                    for column, kind in zip(pickle.load(spool), schema.types, strict=True)
                ]
                writer.write_table(arrow.table(columns, schema=schema))


def _blanks_as_nulls(values: list[Any]) -> list[Any]:
    """A worksheet's empty cell is read as "", which must not make text of a column of numbers."""
    return [None if isinstance(value, str) and not value else value for value in values]


def _wider_type(arrow: Any, kind: Any, values: list[Any]) -> Any:
    """A type that holds both what `kind` holds and these values; text, if no other does."""
    try:
        schemas = [
            arrow.schema([("", each)])
            for each in (kind, arrow.array(_blanks_as_nulls(values)).type)
        ]
        wider = arrow.unify_schemas(schemas, promote_options="permissive").types[0]
    except (arrow.ArrowException, OverflowError, TypeError, ValueError):
        return arrow.string()
    return arrow.string() if "struct<>" in str(wider) else wider  # Parquet has no empty struct
