"""Parquet files."""

from collections.abc import Iterator
from typing import Any

from alberti.data.formats.objects import arrow_rows, class_names
from alberti.data.formats.streams import CHUNK, ByteStream, naming_damage
from alberti.data.limits import FREE_REPETITION, check_expansion
from alberti.data.options import Request
from alberti.data.table import Table, numbered
from alberti.data.values import at_path
from alberti.errors import require


def parquet_table(stream: ByteStream, request: Request) -> Table:
    arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
    file, size = stream.seekable()
    with naming_damage(stream.name, "Parquet"):
        reader = parquet.ParquetFile(file, buffer_size=CHUNK, pre_buffer=False)
        groups = map(reader.metadata.row_group, range(reader.num_row_groups))
        check_expansion(stream.name, size, sum(group.total_byte_size for group in groups))
        schema = reader.schema_arrow
        notes = (schema.metadata or {}).get(b"huggingface", b"").decode()
        classes = class_names(at_path(notes, "info.features") or {})

    def batches() -> Iterator[Any]:
        unpacked = -FREE_REPETITION
        with naming_damage(stream.name, "Parquet"):
            # Small batches, because a dictionary can repeat one long text in every row.
            for batch in reader.iter_batches(batch_size=256, use_threads=False):
                check_expansion(stream.name, size, unpacked := unpacked + batch.nbytes)
                yield batch

    def rows() -> Iterator[Any]:
        with naming_damage(stream.name, "Parquet"):  # A text's bytes are checked only here.
            yield from arrow_rows(batches())

    header = tuple(map(str.strip, schema.names))
    again = arrow.RecordBatchReader.from_batches(schema, batches())
    return Table(stream.name, "parquet", numbered(rows()), header, class_names=classes, arrow=again)
