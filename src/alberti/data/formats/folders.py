"""A folder as a table: a file for each text, in a folder for each label; RACE; or ATIS."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from alberti.data.examples.passages import RACE_KEYS
from alberti.data.formats.decoding import TextStream, decoded
from alberti.data.formats.jsons import parse_json
from alberti.data.formats.objects import column_table, record_table
from alberti.data.formats.streams import open_bytes
from alberti.data.limits import MAX_TEXT
from alberti.data.table import Row, Table
from alberti.errors import DataError

log = logging.getLogger("alberti")

_TABLES = (".csv", ".tsv", ".jsonl", ".json", ".xlsx", ".parquet", ".gz")
_SEQUENCES = {"seq.in": "text", "seq.out": "tags", "label": "label"}
_LITTER = ("__MACOSX", "Thumbs.db", "desktop.ini")


def folder_table(folder: Path, encoding: str | None) -> Table:
    name = folder.resolve().name
    files = _files(folder)
    if passages := _race_files(folder, files):
        return _race_table(name, folder, passages, encoding)
    if found := next((path for path in files if path.name == "seq.in"), None):
        if len(found.parts) > 1:
            raise DataError(f"{folder} holds splits. Give one, such as {folder / found.parent}.")
        return _sequence_table(name, folder, encoding)
    documents = _without_loose_files(files)
    if table := next((path for path in documents if path.suffix.lower() in _TABLES), None):
        raise DataError(f"{folder} is a folder of tables. Give one file, such as {folder / table}.")
    if deep := next((path for path in documents if len(path.parts) > 2), None):
        raise DataError(
            f"{folder} has folders inside folders, so its labels are unclear. Give the folder that "
            f"holds one folder for each label, such as {(folder / deep).parents[1]}."
        )
    if len(documents) < len(files):
        loose = [str(path) for path in files if len(path.parts) == 1]
        log.warning(f"{name}: left out {len(loose)} outside any label's folder, as {loose[0]}.")
    return Table(
        name=name,
        format="folder",
        header=("file", "text", "label"),
        rows=_rows(folder, documents, encoding),
        sample_size=1,
        roles=("", "text", "label"),
    )


def files_read(folder: Path) -> list[Path]:
    """The files from which `folder_table` takes its rows."""
    files = _files(folder)
    return [folder / path for path in _race_files(folder, files) or _without_loose_files(files)]


def _files(folder: Path) -> list[Path]:
    found = (path for path in folder.rglob("*") if _is_document(path, folder))
    return sorted(path.relative_to(folder) for path in found)


def _without_loose_files(files: list[Path]) -> list[Path]:
    """Beside folders of labels, a loose file is a README or a licence."""
    return [path for path in files if len(path.parts) > 1] or files


def _race_files(folder: Path, files: list[Path]) -> list[Path]:
    passages = [path for path in files if not path.name.upper().startswith(("README", "LICEN"))]
    try:
        if not passages or not set(RACE_KEYS) <= _json_file(folder / passages[0], None).keys():
            return []
    except DataError:
        return []
    if {"train"} < (parts := {path.parts[0] for path in passages}) and parts & {"dev", "test"}:
        raise DataError(f"{folder} holds several splits. Give one, such as {folder / 'train'}.")
    return passages


def _race_table(name: str, folder: Path, passages: list[Path], encoding: str | None) -> Table:
    records = ({**_json_file(folder / p, encoding), "id": p.as_posix()} for p in passages)
    return replace(record_table(name, enumerate(records, 1), 1), format="folder")


def _sequence_table(name: str, folder: Path, encoding: str | None) -> Table:
    """ATIS and SNIPS keep the texts, their tags and their intents in three files, line by line."""
    columns = {}
    for file in filter(lambda file: (folder / file).is_file(), _SEQUENCES):
        with open_bytes(folder / file) as stream, decoded(stream, encoding) as text:
            columns[_SEQUENCES[file]] = [line.rstrip("\r\n") for line in text.lines()]
    return replace(column_table(name, columns), format="folder")


def _json_file(path: Path, encoding: str | None) -> dict[str, Any]:
    with open_bytes(path) as stream:
        value = parse_json(TextStream(stream, encoding).read(MAX_TEXT), str(path))
    if not isinstance(value, dict):
        raise DataError(f"{path} is not a JSON object, unlike the files beside it. Move it away.")
    return value


def _is_document(path: Path, folder: Path) -> bool:
    parts = path.relative_to(folder).parts
    return path.is_file() and not any(part.startswith(".") or part in _LITTER for part in parts)


def _rows(folder: Path, documents: list[Path], encoding: str | None) -> Iterator[Row]:
    doubts = []
    for number, path in enumerate(documents, 1):
        with open_bytes(folder / path) as stream:
            text = TextStream(stream, encoding)
            content = text.read(MAX_TEXT)
        doubts += [f"{path.parent}/{warning}" for warning in text.warnings()[:1]]
        yield Row(number, (path.as_posix(), content, path.parent.name))
    if doubts:
        log.warning(doubts[0] + (f" Likewise {len(doubts) - 1} more." if len(doubts) > 1 else ""))
