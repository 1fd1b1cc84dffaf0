"""Parquet files."""

from collections.abc import Iterator
from typing import Any

from alberti.data.formats.objects import arrow_rows
from alberti.data.formats.streams import CHUNK, ByteStream, naming_damage
from alberti.data.limits import FREE_REPETITION, check_expansion
from alberti.data.options import Request
from alberti.data.table import Table, numbered
from alberti.errors import require


def parquet_table(stream: ByteStream, request: Request) -> Table:
    parquet = require("pyarrow.parquet", "tables")
    file, size = stream.seekable()
    with naming_damage(stream.name, "Parquet"):
        reader = parquet.ParquetFile(file, buffer_size=CHUNK, pre_buffer=False)
        groups = map(reader.metadata.row_group, range(reader.num_row_groups))
        check_expansion(stream.name, size, sum(group.total_byte_size for group in groups))
        header = tuple(name.strip() for name in reader.schema_arrow.names)

    def rows() -> Iterator[Any]:
        unpacked = -FREE_REPETITION
        with naming_damage(stream.name, "Parquet"):
            # Small batches, because a dictionary can repeat one long text in every row.
            for batch in reader.iter_batches(batch_size=256, use_threads=False):
                check_expansion(stream.name, size, unpacked := unpacked + batch.nbytes)
                yield from arrow_rows([batch])

    return Table(stream.name, "parquet", numbered(rows()), header)
