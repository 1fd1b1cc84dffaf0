"""A stream of Arrow batches into a Parquet file."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from alberti.engine.arrow import gathered
from alberti.errors import require
from alberti.files import atomic_file

GROUP_BYTES = 16 << 20  # of one row group
# A column with more distinct values is stored plainly. By default Parquet tries a dictionary for
# most of a row group, which nearly doubles the time for texts, ids and scores.
DICTIONARY_BYTES = 64 << 10


def write_batches(path: Path, schema: Any, batches: Iterable[Any]) -> int:
    """Each row group is written while the next is made. Returns the number of rows."""
    parquet = require("pyarrow.parquet", "tables")
    count, writing = 0, list[Future[None]]()
    # Reading fails only with a DataError, so any OSError is the writer's.
    with (
        atomic_file(path) as partial,
        parquet.ParquetWriter(
            partial, schema, dictionary_pagesize_limit=DICTIONARY_BYTES
        ) as writer,
        ThreadPoolExecutor(1) as thread,
    ):
        for group in gathered(batches, GROUP_BYTES):
            if writing:
                writing.pop().result()
            writing.append(thread.submit(writer.write_table, group))
            count += len(group)
        if writing:
            writing.pop().result()
    return count
