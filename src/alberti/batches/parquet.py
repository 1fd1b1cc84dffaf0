"""A stream of Arrow tables into a Parquet file."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from alberti.batches.stream import gathered
from alberti.errors import require
from alberti.files import sync

GROUP_BYTES = 8 << 20  # of one row group
# A column with more distinct values is stored plainly. By default Parquet tries a dictionary for
# most of a row group, which nearly doubles the time for texts, ids and scores.
DICTIONARY_BYTES = 32 << 10


def write_parquet(path: Path, schema: Any, tables: Iterable[Any]) -> int:
    """Each row group goes to the disk while the next is made. Returns the number of rows."""
    parquet = require("pyarrow.parquet", "tables")

    def write(group: Any) -> None:
        writer.write_table(group)
        sync(path)  # Otherwise the whole file would wait for the disk at the end.

    count = 0
    writing: Future[None] | None = None
    with (
        parquet.ParquetWriter(path, schema, dictionary_pagesize_limit=DICTIONARY_BYTES) as writer,
        ThreadPoolExecutor(1) as thread,
    ):
        for group in gathered(tables, GROUP_BYTES):
            if writing:
                writing.result()
            writing, count = thread.submit(write, group), count + len(group)
        if writing:
            writing.result()
    return count
