"""The files that a folder or a glob stands for, and what Hive's names of folders say of them."""

import glob
import logging
import os
import re
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from alberti.checkpoint.contents import WORK
from alberti.checkpoint.ownership import has_run, own_files
from alberti.errors import DataError

log = logging.getLogger("alberti")

# Hadoop, Hive and Athena give their files numbers and no suffix.
_TABLE = re.compile(
    r"(.*\.(parquet|parq|pq|arrow|feather|ipc|jsonl?|ndjson|csv|tsv|xlsx)"
    r"|(part-\d{5}|\d{6,}_\d)[\w-]*)(\.gz)?",
    re.IGNORECASE,
)
# What Spark and Hugging Face's `datasets` keep beside a table's files.
_BOOKKEEPING = re.compile(r"_[^=]*|(state|dataset_(info|infos|dict))\.json|cache-.*\.arrow")
_HIDDEN = (".", "__MACOSX", "Thumbs.db", "desktop.ini")  # how such names begin
_TRANSACTION_LOGS = ("_delta_log", ".hoodie", "metadata/*.metadata.json")
_SPLIT = re.compile(r"(?<![a-z])(train|test|dev|val|valid|validation)(?![a-z])", re.IGNORECASE)
# What varies among the paths of one table: all below a partition, a UUID, a number, compression.
_VARYING = re.compile(r"=[^/]*/.*|[0-9a-f-]{20,}|[0-9]+|\.gz$")
_INT32 = re.compile(r"0|-?[1-9][0-9]{0,8}")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class Listing(NamedTuple):
    root: Path  # the folder, or the one in which the glob begins
    files: list[Path]  # under the root, with part-2 before part-10


def list_files(source: Path) -> Listing:
    """Hidden files are left out, as are our own models and runs, and what lies beside tables."""
    root = _root(source)
    pattern = str(source.relative_to(root))
    matches = [root / name for name in glob.glob(pattern, root_dir=root, recursive=True)]  # noqa: PTH207
    walked = (step for match in matches for step in os.walk(match, followlinks=True))
    inside = (Path(folder, name) for folder, _, names in walked for name in names)
    found = {path for path in (*matches, *inside) if path.is_file()}
    files = [path.relative_to(root) for path in found]
    files = _without_outputs(root, [path for path in files if not _is_hidden(path)])
    if holds_tables(files):
        files = [path for path in files if not _is_bookkeeping(path)]
    return Listing(root, sorted(files, key=_natural_order))


def list_tables(source: Path, *, labelled: bool) -> Listing:
    """The shards of one table. A glob says which belong together, and a folder is checked."""
    root, listed = list_files(source)
    listed = [path for path in listed if not is_notice(path)]
    files = [path for path in listed if is_table(path) and not _is_bookkeeping(path)] or listed
    if not files:
        raise DataError(f"No file of data matches {source}. Check the name and the folder.")
    others = sorted(set(listed) - set(files))
    if source == root:
        _check_one_table(root, files if len(others) <= len(files) else files + others, labelled)
    if others:
        log.warning(f"{source}: left out {len(others):,} that are not tables, such as {others[0]}.")
    return Listing(root, files)


def would_list(source: Path, new: Path) -> bool:
    """Whether a file that is yet to be written would be among the tables of a folder or a glob."""
    root, new = _root(source), new.resolve()
    if not (new.is_relative_to(root.resolve()) and is_table(new)):
        return False
    path, pattern = new.relative_to(root.resolve()), source.relative_to(root)
    if _is_hidden(path) or _is_bookkeeping(path) or not _matches(path.parts, pattern.parts):
        return False
    return any(map(is_table, list_files(source).files))


def holds_tables(files: Sequence[Path]) -> bool:
    """Whether these are the files of a table, and not folders of texts with a table beside them."""
    files = [path for path in files if not (is_notice(path) or _is_bookkeeping(path))]
    in_folders = [path for path in files if len(path.parts) > 1]
    return any(map(is_table, in_folders or files)) or sum(map(is_table, files)) > len(in_folders)


def are_named_alike(files: Sequence[Path]) -> bool:
    """Whether the paths differ only as those of one table do."""
    return len({_VARYING.sub("", path.as_posix()) for path in files}) == 1


def is_glob(source: str | os.PathLike[str]) -> bool:
    """A file that really has such a name is no glob."""
    return glob.has_magic(os.fspath(source)) and not os.path.lexists(source)


def is_table(path: Path) -> bool:
    return bool(_TABLE.fullmatch(path.name))


def is_notice(path: Path) -> bool:
    return path.name.upper().startswith(("README", "LICEN")) and not is_table(path)


def partitions(files: list[Path]) -> dict[str, list[str | int | None]]:
    """For each key in folders such as `year=2024`, every file's value. `007` stays text."""
    pairs = ([part.split("=", 1) for part in path.parent.parts if "=" in part] for path in files)
    named = [{unquote(key): unquote(value) for key, value in each} for each in pairs]
    columns: dict[str, list[str | int | None]] = {}
    for key in dict.fromkeys(key for each in named for key in each):
        values = [each.get(key, _HIVE_NULL) for each in named]
        kind = int if all(map(_INT32.fullmatch, set(values) - {_HIVE_NULL})) else str
        columns[key] = [None if value == _HIVE_NULL else kind(value) for value in values]
    return columns


def _root(source: Path) -> Path:
    return next(path for path in (source, *source.parents) if os.path.isdir(path))  # noqa: PTH112


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(_HIDDEN) for part in path.parts)


def _without_outputs(root: Path, files: list[Path]) -> list[Path]:
    """Leave out what Alberti wrote under the root. A user's file in a model's folder stays."""
    folders = {folder for path in files for folder in path.parents}
    ours = {path.relative_to(root) for folder in folders for path in own_files(root / folder)}
    runs = {folder for folder in folders if folder.name == WORK and has_run(root / folder)}
    return [path for path in files if path not in ours and runs.isdisjoint(path.parents)]


def _is_bookkeeping(path: Path) -> bool:
    return any(map(_BOOKKEEPING.fullmatch, path.parts))


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether a glob matches the path, or a folder that it lies in."""
    if not (pattern and parts):
        return not pattern
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatch(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _check_one_table(folder: Path, files: list[Path], labelled: bool) -> None:
    if any(any(folder.glob(name)) for name in _TRANSACTION_LOGS):
        raise DataError(
            f"{folder} is a Delta Lake, Iceberg or Hudi table, whose files may hold deleted rows. "
            "Read it with its own library, and save the rows as Parquet."
        )

    def may_be_split(part: str) -> bool:
        """`label=train_ticket` is none. Nor is `split=test`, where texts are only answered."""
        return "=" not in part or (labelled and bool(_SPLIT.fullmatch(part.partition("=")[2])))

    paths = [" ".join(filter(may_be_split, path.parts)) for path in files]
    splits = sorted({split for path in paths for split in _SPLIT.findall(path)[:1]})
    if len(splits) > 1:
        wanted = next((split for split in splits if split.lower() == "train"), splits[0])
        raise DataError(
            f"{folder} holds the splits {', '.join(splits)}. "
            f"Give one, such as the glob '{folder / '**' / f'*{wanted}*'}'."
        )
    kinds = [*dict.fromkeys(Path(path.name.removesuffix(".gz")).suffix for path in files)]
    if len(kinds) > 1:
        raise DataError(
            f"{folder} holds files of several kinds. Give one file, or a glob such as "
            f"'{folder / '**' / f'*{files[0].suffix}'}'."
        )


def _natural_order(path: Path) -> tuple[str, Path]:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), path.as_posix()), path
