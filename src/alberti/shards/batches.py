"""The Arrow batches of several files as one stream, with the columns of their partitions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from alberti.errors import DataError, require

BATCH_ROWS = 2048

Shard = tuple[str, Any, Mapping[str, Any]]  # a name, a reader of batches and its partition's values


def in_one_schema(
    schemas: Sequence[Any], keys: Mapping[str, Sequence[Any]], shards: Iterable[Shard]
) -> Any:
    """A reader of all the batches, or None if no type suits a column in every file.

    A column is null in the files that lack it. No batch may have more than `BATCH_ROWS`.
    """
    arrow = require("pyarrow", "tables")
    try:
        merged = arrow.unify_schemas(schemas, promote_options="permissive")
    except arrow.ArrowException:
        return None
    shared = set.intersection(*(set(schema.names) for schema in schemas))
    fields = [field if field.name in shared else field.with_nullable(True) for field in merged]
    for key in (key for key in keys if key not in merged.names):
        fields.append((key, arrow.int32() if int in map(type, keys[key]) else arrow.string()))
    schema = arrow.schema(fields, merged.metadata)
    names = schema.names

    def batches() -> Iterator[Any]:
        for shard, reader, values in shards:
            lacking = set(names) - set(reader.schema.names)
            constant = {name: arrow.array([values.get(name)] * BATCH_ROWS) for name in lacking}
            try:
                constant = {n: each.cast(schema.field(n).type) for n, each in constant.items()}
                for batch in reader:
                    columns = [
                        constant[n][: len(batch)] if n in lacking else batch[n] for n in names
                    ]
                    yield arrow.record_batch(columns, schema=schema)
            except arrow.ArrowException as error:
                raise DataError(
                    f"{shard} does not fit the other files' types: {error}. Give it alone."
                ) from error

    return arrow.RecordBatchReader.from_batches(schema, batches())
