"""Answers in Parquet: in fixed types, and beside the input's own columns where that is Arrow."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from itertools import islice
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from alberti.data.write import distinct
from alberti.errors import require
from alberti.files import atomic_file
from alberti.tasks import Answer

BATCH_ROWS = 1024  # answers that are held as Python values at once
GROUP_BYTES = 32 << 20  # of one row group


def answer_types(answer: Answer) -> list[Any]:
    """From its declared fields, so that a column of nulls or of empty lists has its type too."""
    arrow = require("pyarrow", "tables")
    scalars = {str: arrow.string(), int: arrow.int64(), float: arrow.float64()}

    def arrow_type(hint: Any) -> Any:
        if get_origin(hint) is UnionType:  # with None
            return arrow_type(get_args(hint)[0])
        if get_origin(hint) in (list, tuple):
            return arrow.list_(arrow_type(get_args(hint)[0]))
        if is_dataclass(hint):
            return arrow.struct({name: arrow_type(h) for name, h in get_type_hints(hint).items()})
        return arrow.bool_() if hint is bool else scalars[hint]

    hints = get_type_hints(type(answer))
    return [arrow_type(hints[name]) for name in answer.to_dict()]


def own_columns(source: Any) -> Any:
    """A table's `arrow` as a reader of batches, or None if Arrow cannot hold it."""
    arrow = require("pyarrow", "tables")
    if source is None or isinstance(source, arrow.RecordBatchReader):
        return source
    # A column of pandas may hold any mixture of objects, and two may share a name.
    with suppress(arrow.ArrowException, OverflowError, TypeError, ValueError):
        return arrow.table(
            source.to_arrow() if hasattr(type(source), "to_arrow") else source
        ).to_reader()
    return None


def write_beside(
    path: Path, own: Any, names: Sequence[str], types: Sequence[Any], answers: Iterator[Answer]
) -> int:
    """Copy the batches of `own` with their metadata, and add an answer to each row."""
    arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
    fields = [*own.schema, *map(arrow.field, names, types)]
    titles = distinct([field.name for field in fields])
    schema = arrow.schema(map(arrow.Field.with_name, fields, titles), own.schema.metadata)

    def groups() -> Iterator[Any]:
        group, size = [], 0
        for part in (b.slice(at, BATCH_ROWS) for b in own for at in range(0, len(b), BATCH_ROWS)):
            rows = [answer.to_dict().values() for answer in islice(answers, len(part))]
            added = map(arrow.array, zip(*rows, strict=True), types)
            group.append(arrow.record_batch([*part.columns, *added], schema=schema))
            if (size := size + group[-1].nbytes) > GROUP_BYTES:
                yield arrow.Table.from_batches(group)
                group, size = [], 0
        next(answers, None)  # The reader gives its last warnings as it ends.
        yield arrow.Table.from_batches(group, schema)

    count = 0
    # Reading fails only with a DataError, so any OSError is the writer's.
    with atomic_file(path) as partial, parquet.ParquetWriter(partial, schema) as writer:
        for group in groups():
            writer.write_table(group)
            count += len(group)
    return count
