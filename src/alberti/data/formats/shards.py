"""The files of a folder or a glob as one table. Each is read as it would be alone.

`pyarrow.dataset` is not used, since it opens no Arrow stream, and in JSON it turns texts into
times and drops the fields that the first file lacks.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from alberti.data.table import Row, Table
from alberti.errors import DataError
from alberti.shards.batches import in_one_schema
from alberti.shards.listing import list_tables, partitions

Opener = Callable[[Path, str], AbstractContextManager[Table]]  # from a file, and what to call it


def sharded_table(source: Path, open_file: Opener, *, labelled: bool) -> Table:
    root, files = list_tables(source, labelled=labelled)
    heads: dict[Path, Table] = {}  # without their rows, and with a schema as their `arrow`
    filled = []
    for path in files:
        with open_file(root / path, str(path)) as shard:
            schema = shard.arrow and shard.arrow.schema
            heads[path] = replace(shard, rows=iter(()), encoding=lambda: None, arrow=schema)
            filled += [path] if next(shard.rows, None) else []
    heads = {path: heads[path] for path in filled} or heads  # An empty file may have no columns.
    widest, keys = max(heads.values(), key=lambda head: len(head.header)), partitions([*heads])
    for head in heads.values():
        if any(widest.class_names.get(name) != own for name, own in head.class_names.items()):
            raise DataError(f"{head.name} and {widest.name} differ in their classes. Give one.")
        if source == root and set(head.header) - set(widest.header):
            raise DataError(
                f"{root / head.name} and {root / widest.name} have different columns. Give one "
                f"of them or, if they are one table, the glob '{root / '*'}'."
            )
    own_columns = [column for head in heads.values() for column in _columns(head)]
    columns = dict.fromkeys(own_columns + [(key, 0) for key in keys])
    skipped: dict[str, list[int]] = defaultdict(list)

    def opened() -> Iterator[tuple[Table, dict[str, Any]]]:
        for number, path in enumerate(heads):
            with open_file(root / path, str(path)) as shard:
                yield shard, {key: values[number] for key, values in keys.items()}

    def rows() -> Iterator[Row]:
        last = 0
        for shard, values in opened():
            before, own = last, _columns(shard)
            blank = {column: values.get(column[0]) for column in columns}
            for number, cells in shard.rows:
                record = blank | dict(zip(own, cells, strict=True))
                yield Row(last := before + number, [*record.values()])
            for reason, numbers in shard.skipped.items():
                skipped[reason] += [before + number for number in numbers]
                last = max([last, *skipped[reason]])

    schemas = [head.arrow for head in heads.values()]
    shards = ((shard.name, shard.arrow, values) for shard, values in opened())
    details = [f"{len(files):,} files"] * (len(files) > 1) + [f"by {key}" for key in keys]
    return replace(
        widest,
        name=str(root.resolve().name / source.relative_to(root)),
        header=tuple(name for name, _ in columns),
        rows=rows(),
        details=(*widest.details, *details),
        skipped=skipped,
        arrow=in_one_schema(schemas, keys, shards) if all(schemas) else None,
    )


def _columns(table: Table) -> list[tuple[str, int]]:
    """Each name, with a number that tells apart the columns that share it."""
    return [(name, table.header[:at].count(name)) for at, name in enumerate(table.header)]
