"""Parquet files."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from alberti.data.formats.binary import naming_damage, seekable
from alberti.data.formats.objects import arrow_rows
from alberti.data.formats.streams import CHUNK, ByteStream
from alberti.data.limits import FREE_REPETITION, expands_too_far, expansion_refusal
from alberti.data.options import Request
from alberti.data.table import Row, Table
from alberti.errors import DataError, require


@contextmanager
def open_parquet(stream: ByteStream, request: Request) -> Iterator[Table]:
    parquet = require("pyarrow.parquet", "tables")

    def batches() -> Iterator[Any]:
        unpacked = 0
        # Small batches, because a dictionary can repeat one long text in every row.
        for batch in reader.iter_batches(batch_size=256, use_threads=False):
            unpacked += batch.nbytes
            if expands_too_far(size, unpacked - FREE_REPETITION):
                raise DataError(expansion_refusal(stream.name))
            yield batch

    def rows() -> Iterator[Row]:
        with naming_damage(stream.name, "a Parquet file"):
            yield from itertools.starmap(Row, enumerate(arrow_rows(batches()), 1))

    with seekable(stream) as file:
        size = file.seek(0, os.SEEK_END)
        with naming_damage(stream.name, "a Parquet file"):
            reader = parquet.ParquetFile(file, buffer_size=CHUNK, pre_buffer=False)
            groups = map(reader.metadata.row_group, range(reader.num_row_groups))
            if expands_too_far(size, sum(group.total_byte_size for group in groups)):
                raise DataError(expansion_refusal(stream.name))
            header = tuple(name.strip() for name in reader.schema_arrow.names)
        yield Table(name=stream.name, format="parquet", header=header, rows=rows())
