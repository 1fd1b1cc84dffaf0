"""A folder as a table: a file for each text, in a folder for each label; RACE; or ATIS."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from alberti.data.columns.names import RACE_KEYS
from alberti.data.formats.decoding import REMEDY, TextStream
from alberti.data.formats.jsons import parse_json
from alberti.data.formats.objects import column_table, record_table
from alberti.data.formats.streams import open_bytes
from alberti.data.table import Table, numbered, warn
from alberti.errors import DataError

_TABLES = (".csv", ".tsv", ".jsonl", ".json", ".xlsx", ".parquet", ".gz")
_SEQUENCES = {"seq.in": "text", "seq.out": "tags", "label": "label"}
_LITTER = (".", "__MACOSX", "Thumbs.db", "desktop.ini")


def folder_table(folder: Path, encoding: str | None) -> Table:
    name, files = folder.resolve().name, _files(folder)
    if passages := _race_files(folder, files):
        records = (_race_record(*file) for file in _contents(folder, passages, encoding))
        return replace(record_table(name, enumerate(records, 1), 1), format="folder")
    if found := next((path for path in files if path.name == "seq.in"), None):
        if len(found.parts) > 1:
            raise DataError(f"{folder} holds splits. Give one, such as {folder / found.parent}.")
        # ATIS and SNIPS keep the texts, their tags and their intents in three files, line by line.
        parts = _contents(folder, [p for p in map(Path, _SEQUENCES) if p in files], encoding)
        columns = {_SEQUENCES[path.name]: text.splitlines() for path, text in parts}
        return replace(column_table(name, columns), format="folder")

    documents = _without_loose_files(files)
    if table := next((path for path in documents if path.suffix.lower() in _TABLES), None):
        raise DataError(f"{folder} is a folder of tables. Give one file, such as {folder / table}.")
    if deep := next((path for path in documents if len(path.parts) > 2), None):
        raise DataError(
            f"{folder} has folders inside folders, so its labels are unclear. Give the folder that "
            f"holds one folder for each label, such as {(folder / deep).parents[1]}."
        )
    if loose := sorted(set(files) - set(documents)):
        warn(name, f"left out {len(loose)} outside any label's folder, as {loose[0]}.")
    texts = _contents(folder, documents, encoding)
    rows = numbered((path.as_posix(), text, path.parent.name) for path, text in texts)
    header = ("file", "text", "label")
    return Table(name, "folder", rows, header, sample_size=1, roles=("", "text", "label"))


def files_read(folder: Path) -> list[Path]:
    """The files from which `folder_table` takes its rows."""
    files = _files(folder)
    return [folder / path for path in _race_files(folder, files) or _without_loose_files(files)]


def _files(folder: Path) -> list[Path]:
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(p for p in found if not any(part.startswith(_LITTER) for part in p.parts))


def _without_loose_files(files: list[Path]) -> list[Path]:
    """Beside folders of labels, a loose file is a README or a licence."""
    return [path for path in files if len(path.parts) > 1] or files


def _race_files(folder: Path, files: list[Path]) -> list[Path]:
    passages = [path for path in files if not path.name.upper().startswith(("README", "LICEN"))]
    try:
        first = next(_contents(folder, passages, None), None)
        if not first or not set(RACE_KEYS) <= _race_record(*first).keys():
            return []
    except DataError:
        return []
    if {"train"} < (parts := {path.parts[0] for path in passages}) and parts & {"dev", "test"}:
        raise DataError(f"{folder} holds several splits. Give one, such as {folder / 'train'}.")
    return passages


def _race_record(path: Path, text: str) -> dict[str, object]:
    if not isinstance(value := parse_json(text, str(path)), dict):
        raise DataError(f"{path} is not a JSON object, unlike the files beside it. Move it away.")
    return value | {"id": path.as_posix()}


def _contents(folder: Path, files: list[Path], encoding: str | None) -> Iterator[tuple[Path, str]]:
    doubtful = []
    for path in files:
        with open_bytes(folder / path) as stream:
            text = TextStream(stream, encoding)
            yield path, text.read()
        if text.assumed or text.bad_lines:
            doubtful.append(f"{path}, which was read as {text.encoding}")
    if doubtful:
        warn(folder.name, f"{len(doubtful):,} are not valid UTF-8, as {doubtful[0]}. {REMEDY}")
