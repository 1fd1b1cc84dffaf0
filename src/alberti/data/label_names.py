"""`--label-names` as a list or as a file, in which each name may have a description."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from alberti.data.columns import names
from alberti.data.formats.jsons import parse_json
from alberti.data.formats.sources import open_table
from alberti.data.options import Expected, ReadOptions, Request
from alberti.data.values import cell_text, listed
from alberti.errors import DataError, UsageError
from alberti.files import File
from alberti.options import name_list

LabelNames = File | Sequence[str] | Mapping[str, str]

_TABLES = (".csv", ".tsv", ".xlsx")
_FILE_NAME = re.compile(r"[^,]*\.(txt|csv|tsv|xlsx|json)", re.IGNORECASE)
_SEPARATOR = re.compile(r":\s|：")  # A bare colon may be part of a name, as in LOC:city.
_HEADINGS = names.PLAIN_LABEL | names.CLASS | {"name", "names", "intents", "名称", "名稱"}


@dataclass(frozen=True, kw_only=True)
class DescribedReading(ReadOptions):
    """With a description for each of the `label_names`, which only a file or a mapping can give."""

    label_descriptions: tuple[str, ...] = ()


def described_labels(given: LabelNames) -> dict[str, str]:
    """Each name in order, with its description or else an empty string.

    `given` is `"a,b,c"`, a list of names, a mapping of names to descriptions, or a file.
    """
    if isinstance(given, Mapping):
        return _checked([*given.items()])
    parts = [given] if isinstance(given, str | os.PathLike) else [*given]
    if len(parts) == 1 and _is_file(path := str(parts[0])):
        if len(rows := _rows(Path(path).expanduser())) == 1 and "," in rows[0][0]:
            return described_labels(rows[0][0])
        if len(rows) < 2:
            raise DataError(f"{path} names fewer than two labels. Write one name on each line.")
        return _checked(rows)
    if len(parts) == 1 and "," not in str(parts[0]):
        parts = [re.sub("[，、]", ",", str(parts[0]))]
    return dict.fromkeys(name_list([*map(str, parts)]), "")


def _is_file(value: str) -> bool:
    if os.path.isfile(os.path.expanduser(value)):  # noqa: PTH111, PTH113 (a long list can raise)
        return True
    if _FILE_NAME.fullmatch(value):
        remedy = "Give its path, or names: a,b,c."
        raise UsageError(f"--label-names: there is no file {value}. {remedy}")
    return False


def _checked(rows: Sequence[Sequence[Any]]) -> dict[str, str]:
    """From rows of a name and any further cells, which describe it."""
    descriptions = (" ".join(" ".join(map(cell_text, row[1:])).split()) for row in rows)
    return dict(zip(name_list([cell_text(row[0]) for row in rows]), descriptions, strict=True))


def _rows(path: Path) -> list[Sequence[str]]:
    is_table = path.suffix.lower() in _TABLES
    options = ReadOptions(header=False, format=None if is_table else "lines")
    with open_table(path, Request(options, Expected(), labelled=True)) as table:
        rows = [[*map(cell_text, row.cells)] for row in table.rows]
    if is_table:
        has_heading = bool(rows) and re.sub(r"[ _]name$", "", rows[0][0].casefold()) in _HEADINGS
        return [row for row in rows[has_heading:] if "".join(row).strip()]
    if path.suffix.lower() == ".json":
        return _json_rows(parse_json("\n".join(line for (line,) in rows), path.name), path)
    lines = filter(None, (line.strip() for (line,) in rows))
    return [line.split("\t") if "\t" in line else _SEPARATOR.split(line, 1) for line in lines]


def _json_rows(value: Any, path: Path) -> list[Sequence[str]]:
    rows = [*value.items()] if isinstance(value, dict) else [(name, "") for name in listed(value)]
    if not all(isinstance(cell, str) for row in rows for cell in row):
        form = '{"refund": "wants money back", ...}'
        raise DataError(f"{path} must hold a list of names, or names with descriptions: {form}.")
    return [*rows]
