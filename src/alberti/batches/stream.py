"""Bringing batches whose columns or types differ to one schema."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

from alberti.errors import DataError, require


class Batches(NamedTuple):
    """A table's rows in Arrow. Both parts may be lazy, and are iterated once."""

    schemas: Iterable[Any]  # every schema that a batch may have
    batches: Iterable[Any]
    is_inferred: bool = False  # The file stores no types, so they were found from its values.


def concatenated(
    files: Sequence[Batches], batches: Iterable[Iterable[Any]], keys: Mapping[str, Sequence[Any]]
) -> Batches:
    """The schemas of these files, and the `batches` of each as it is opened again.

    `keys` has each file's value of each partition key, which becomes a column.
    """
    types = {key: "int32" if int in map(type, each) else "string" for key, each in keys.items()}

    def with_keys(batch: Any, index: int) -> Any:
        arrow = require("pyarrow", "tables")
        for key in (key for key in keys if key not in batch.schema.names):
            value = arrow.scalar(keys[key][index], types[key])
            batch = batch.append_column(key, arrow.repeat(value, len(batch)))
        return batch

    own = ((schema, index) for index, file in enumerate(files) for schema in file.schemas)
    return Batches(
        (with_keys(schema.empty_table(), index).schema for schema, index in own),
        (with_keys(batch, index) for index, each in enumerate(batches) for batch in each),
        any(file.is_inferred for file in files),
    )


def batch_reader(source: Any) -> Any:
    """`Batches` or a data frame as a `RecordBatchReader`, or None if Arrow cannot hold it.

    A column is null in the batches that lack it, and text if its types have none in common.
    """
    arrow = require("pyarrow", "tables")
    # A column of JSON or of pandas may hold any mixture of values, and two may share a name.
    with suppress(arrow.ArrowException, OverflowError, TypeError, ValueError):
        if not isinstance(source, Batches):
            frame = source.to_arrow() if hasattr(type(source), "to_arrow") else source
            return None if frame is None else arrow.table(frame).to_reader()
        if schemas := [schema for schema, _ in groupby(source.schemas)]:
            schema = _common_schema(schemas)
            batches = (_conformed(batch, schema) for batch in source.batches)
            return arrow.RecordBatchReader.from_batches(schema, batches)
    return None


def common_type(types: Iterable[Any]) -> Any:
    """A type that holds the values of all these, and that Parquet can store; or else text."""
    arrow = require("pyarrow", "tables")
    with suppress(arrow.ArrowException):
        schemas = [arrow.schema([("", each)]) for each in types]
        [wider] = arrow.unify_schemas(schemas, promote_options="permissive").types
        if "struct<>" not in str(wider):  # Parquet has no struct without fields.
            return wider
    return arrow.string()


def gathered(parts: Iterable[Any], most_bytes: int, most_rows: int | None = None) -> Iterator[Any]:
    """Join consecutive tables without copying them. Each result ends as it reaches a limit."""
    arrow = require("pyarrow", "tables")
    group, size, rows = [], 0, 0
    for part in parts:
        group.append(part)
        size, rows = size + part.nbytes, rows + len(part)
        if size >= most_bytes or (most_rows and rows >= most_rows):
            yield arrow.concat_tables(group)
            group, size, rows = [], 0, 0
    if group:
        yield arrow.concat_tables(group)


def _common_schema(schemas: list[Any]) -> Any:
    """Raises an Arrow error if a column cannot be converted, as a list cannot be to text."""
    arrow = require("pyarrow", "tables")
    if len(schemas) == 1:
        return schemas[0]
    fields = []
    for name in dict.fromkeys(name for schema in schemas for name in schema.names):
        if any(schema.names.count(name) > 1 for schema in schemas):
            raise arrow.ArrowInvalid(f"Two columns are called {name!r}.")
        own = [schema.field(name) for schema in schemas if name in schema.names]
        types = dict.fromkeys(field.type for field in own)
        common = common_type(types)
        for each in types:
            arrow.nulls(1, each).cast(common)
        nullable = len(own) < len(schemas) or any(field.nullable for field in own)
        fields.append(own[0].with_type(common).with_nullable(nullable))
    return arrow.schema(fields, schemas[0].metadata)


def _conformed(batch: Any, schema: Any) -> Any:
    if batch.schema == schema:
        return batch
    arrow, names, columns = require("pyarrow", "tables"), set(batch.schema.names), []
    for field in schema:
        values = batch[field.name] if field.name in names else arrow.nulls(len(batch), field.type)
        try:
            columns.append(values.cast(field.type))
        except arrow.ArrowException as error:
            raise DataError(
                f"The column {field.name!r} holds both {values.type} and {field.type}, and a value "
                f"would be altered ({error}). Give it one type, or write a .jsonl file."
            ) from error
    return arrow.record_batch(columns, schema=schema)
