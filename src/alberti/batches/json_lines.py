"""A JSON Lines file through Arrow's parser, which makes no Python object for a row.

`pyarrow.dataset` is not used, since it takes the columns from the first block of the first file.
"""

import gzip
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

from alberti.batches.stream import Batches
from alberti.errors import DataError, require

BLOCK_BYTES = 1 << 20
LONGEST_LINE = 16 << 20  # bytes
EXACT_INTEGERS = 2**53  # Past this, a float64 rounds whole numbers.


def json_batches(path: Path) -> Batches | None:
    """None unless the file is strict JSON that Arrow holds exactly. It is then read row by row.

    It is read once here for its schemas, since the last line may add a column or widen a type.
    """
    with suppress(require("pyarrow", "tables").ArrowException):
        schemas = [schema for schema, _ in groupby(batch.schema for batch in _batches(path))]
        return Batches(schemas, _batches(path), is_inferred=True)
    return None


def _batches(path: Path) -> Iterator[Any]:
    arrow, schema = require("pyarrow", "tables"), None
    for block in _blocks(path):
        try:
            table = _parse(block, schema)
        except arrow.ArrowException:  # Its types may only differ from those of the last block.
            table = _parse(block, None)
        table.validate(full=True)
        types = (_exact_type(column.combine_chunks()) for column in table.columns)
        schema = arrow.schema(zip(table.column_names, types, strict=True))
        yield from (table if table.schema == schema else _parse(block, schema)).to_batches()


def _blocks(path: Path) -> Iterator[bytes]:
    """Runs of whole lines. A line that is too long is cut, and so fails to parse."""
    try:
        with path.open("rb") as stored:
            file = gzip.open(stored) if stored.peek(2).startswith(b"\x1f\x8b") else stored  # noqa: SIM115
            while block := file.read(BLOCK_BYTES):
                yield block + file.readline(LONGEST_LINE)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror or error}.") from error


def _parse(block: bytes, schema: Any) -> Any:
    """The types of any columns that `schema` lacks are inferred."""
    arrow, json = require("pyarrow", "tables"), require("pyarrow.json", "tables")
    whole = json.ReadOptions(use_threads=False, block_size=len(block) + 1)
    return json.read_json(arrow.BufferReader(block), whole, json.ParseOptions(schema))


def _exact_type(values: Any) -> Any:
    """The type of these values, but with text where Arrow took a text for a time."""
    arrow, compute = require("pyarrow", "tables"), require("pyarrow.compute", "tables")
    if arrow.types.is_list(values.type):
        return arrow.list_(_exact_type(values.flatten()))
    if arrow.types.is_struct(values.type):
        if not values.type.num_fields:
            raise arrow.ArrowInvalid("Parquet cannot store an object without keys.")
        names = (field.name for field in values.type)
        return arrow.struct(zip(names, map(_exact_type, values.flatten()), strict=True))
    if arrow.types.is_floating(values.type):
        if compute.less(compute.abs(values), float(EXACT_INTEGERS)).false_count:
            raise arrow.ArrowInvalid("A value is NaN, or a long whole number that may be rounded.")
        return values.type
    return arrow.string() if arrow.types.is_timestamp(values.type) else values.type
