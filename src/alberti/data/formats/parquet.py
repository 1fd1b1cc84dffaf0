"""Parquet and Arrow files."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from alberti.batches.stream import Batches
from alberti.data.formats.objects import arrow_rows, class_names
from alberti.data.formats.streams import CHUNK, ByteStream, naming_damage
from alberti.data.limits import FREE_REPETITION, check_expansion
from alberti.data.options import Request
from alberti.data.table import Table, numbered
from alberti.data.values import at_path
from alberti.errors import require

ARROW_FILE, ARROW_STREAM = b"ARROW1\0\0", b"\xff\xff\xff\xff"  # how each begins
BATCH_ROWS, BATCH_BYTES = 16_384, 2 << 20


def parquet_table(stream: ByteStream, request: Request) -> Table:
    parquet = require("pyarrow.parquet", "tables")
    file, size = stream.seekable()
    with naming_damage(stream.name, "Parquet"):
        reader = parquet.ParquetFile(file, buffer_size=CHUNK, pre_buffer=False)
        schema = reader.schema_arrow
        groups = map(reader.metadata.row_group, range(reader.num_row_groups))
        check_expansion(stream.name, size, stored := sum(g.total_byte_size for g in groups))

    def read() -> Iterable[Any]:
        # The stored size understates a row's, if a dictionary repeats one long text in all.
        first = next(reader.iter_batches(16, use_threads=False), None)
        row = max(first.nbytes // len(first), stored // reader.metadata.num_rows, 1) if first else 1
        return reader.iter_batches(min(BATCH_BYTES // row or 1, BATCH_ROWS), use_threads=False)

    return _table(stream.name, "Parquet", size, schema, read)


def arrow_table(stream: ByteStream, request: Request) -> Table:
    """Hugging Face's `datasets` saves Arrow's streams, and Feather is Arrow's file."""
    arrow = require("pyarrow", "tables")
    file, size = stream.seekable()
    source = arrow.PythonFile(file, "r")
    with naming_damage(stream.name, "Arrow"):
        if stream.head.startswith(ARROW_FILE):
            reader = arrow.ipc.open_file(source)
            read = partial(map, reader.get_batch, range(reader.num_record_batches))
            return _table(stream.name, "Arrow", size, reader.schema, read)

        def from_start() -> Any:
            return arrow.ipc.open_stream(source.get_stream(0, size))

        return _table(stream.name, "Arrow", size, from_start().schema, from_start)


def _table(name: str, kind: str, size: int, schema: Any, read: Callable[[], Iterable]) -> Table:
    def batches(most: int) -> Iterator[Any]:
        unpacked = -FREE_REPETITION
        with naming_damage(name, kind):
            for batch in read():
                batch.validate(full=True)
                check_expansion(name, size, unpacked := unpacked + batch.get_total_buffer_size())
                yield from (batch.slice(at, most) for at in range(0, len(batch), most))

    notes = (schema.metadata or {}).get(b"huggingface", b"").decode()
    classes = class_names(at_path(notes, "info.features") or {})
    rows, header = numbered(arrow_rows(batches(256))), tuple(map(str.strip, schema.names))
    arrow = Batches([schema], batches(BATCH_ROWS))
    return Table(name, kind.lower(), rows, header, class_names=classes, arrow=arrow)
