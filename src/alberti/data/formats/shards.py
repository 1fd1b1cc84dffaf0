"""The files of a folder or a glob as one table. Each is read as it would be alone."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from alberti.batches.stream import concatenated
from alberti.data.options import Request
from alberti.data.table import Row, Table
from alberti.errors import DataError
from alberti.listing import are_named_alike, list_tables, partitions

Opener = Callable[[Path, str], AbstractContextManager[Table]]  # from a file, and what to call it


def sharded_table(source: Path, open_file: Opener, request: Request) -> Table:
    root, files = list_tables(source, labelled=request.labelled)
    heads: dict[Path, Table] = {}  # each file's table, without the rows that would keep it open
    filled = []
    for path in files:
        with open_file(root / path, str(path)) as shard:
            schemas = shard.arrow and shard.arrow._replace(batches=())
            heads[path] = replace(shard, rows=iter(()), arrow=schemas)
            filled += [path] if any(shard.header) or next(shard.rows, None) else []
    heads = {path: heads[path] for path in filled} or heads  # An empty file may have no columns.
    widest, keys = max(heads.values(), key=lambda head: len(head.header)), partitions([*heads])
    may_be_unrelated = source == root and not are_named_alike(files)
    for head in heads.values():
        if any(widest.class_names.get(name) != own for name, own in head.class_names.items()):
            raise DataError(f"{head.name} and {widest.name} differ in their classes. Give one.")
        if may_be_unrelated and set(head.header) - set(widest.header):
            raise DataError(
                f"{root / head.name} and {root / widest.name} have different columns. Give one "
                f"of them or, if they are one table, the glob '{root / '*'}'."
            )
    own_columns = [column for head in heads.values() for column in _columns(head)]
    columns = dict.fromkeys(own_columns + [(key, 0) for key in keys])
    skipped: dict[str, list[int]] = defaultdict(list)

    def opened() -> Iterator[Table]:
        for path in heads:
            with open_file(root / path, str(path)) as shard:
                yield shard

    def rows() -> Iterator[Row]:
        last = 0
        for index, shard in enumerate(opened()):
            before, own = last, _columns(shard)
            blank = dict.fromkeys(columns) | {(key, 0): keys[key][index] for key in keys}
            for number, cells in shard.rows:
                record = blank | dict(zip(own, cells, strict=True))
                yield Row(last := before + number, [*record.values()])
            for reason, numbers in shard.skipped.items():
                skipped[reason] += [before + number for number in numbers]
                last = max([last, *skipped[reason]])

    parts, batches = [head.arrow for head in heads.values()], (s.arrow.batches for s in opened())
    details = [f"{len(files):,} files"] * (len(files) > 1) + [f"by {key}" for key in keys]
    return replace(
        widest,
        name=str(root.resolve().name / source.relative_to(root)),
        header=tuple(name for name, _ in columns),
        rows=rows(),
        details=(*widest.details, *details),
        skipped=skipped,
        arrow=concatenated(parts, batches, keys) if all(parts) else None,
    )


def _columns(table: Table) -> list[tuple[str, int]]:
    """Each name, with a number that tells apart the columns that share it."""
    return [(name, table.header[:at].count(name)) for at, name in enumerate(table.header)]
