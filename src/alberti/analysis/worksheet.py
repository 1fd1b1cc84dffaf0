"""The file in which a person labels the rows that `suggest` chose."""

import tempfile
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from alberti.analysis.pool import Pool, PoolRow
from alberti.data.columns.names import SUGGESTED
from alberti.data.values import cell_text
from alberti.data.write import write_rows
from alberti.errors import UsageError


def check_worksheet(path: Path) -> None:
    """Refuse a file that may hold someone's work, or a format that cannot be written."""
    if path.exists() and path.stat().st_size:
        raise UsageError(
            f"{path} exists, and may hold someone's labels. Give a new name, or delete it first."
        )
    with tempfile.TemporaryDirectory() as folder:
        write_rows(Path(folder, path.name), [], [])


def write_worksheet(
    path: Path, pool: Pool, rows: Sequence[PoolRow], guesses: Sequence[str]
) -> None:
    """The pool's columns, then those of `suggested` and the label that it lacks."""
    blank = dict.fromkeys((SUGGESTED, *pool.columns_to_fill), "")
    header = [*pool.header, *(name for name in blank if name not in pool.header)]
    table = []
    for row, guess in zip(rows, guesses, strict=True):
        ours = blank | {SUGGESTED: guess}
        table.append([ours.get(name, cell) for name, cell in zip_longest(header, row.cells)])
    # Excel reads a CSV file as UTF-8 only if it starts with a byte-order mark.
    is_ascii = all(cell_text(cell).isascii() for cells in (header, *table) for cell in cells)
    check_worksheet(path)  # It may have appeared in the meantime.
    write_rows(path, header, table, encoding="utf-8" if is_ascii else "utf-8-sig")
