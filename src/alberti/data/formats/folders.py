"""A folder as a table: a folder of texts for each label, or a known layout of several files."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from alberti.data.columns.names import RACE_KEYS, count_known, words
from alberti.data.formats.decoding import REMEDY, TextStream
from alberti.data.formats.grid import trimmed
from alberti.data.formats.jsons import parse_json
from alberti.data.formats.objects import record_table
from alberti.data.formats.streams import open_bytes
from alberti.data.limits import MAX_DOCUMENT, MAX_TEXT
from alberti.data.table import Table, numbered, warn
from alberti.data.values import at_path, listed
from alberti.errors import DataError
from alberti.listing import holds_tables, is_glob, is_notice, is_table, list_files

_LABELS = words("label labels lbl y categories classes intents target targets tgt")
_ROLES = dict.fromkeys(_LABELS, "label") | {"tags": "tags", "out": "tags"}
_FILLERS = {*_ROLES, *words("text texts sentences words data x in seq src txt csv tsv")}
_BRAT_ENTITY = re.compile(  # One that has gaps does not quote its text whole.
    r"(?m)^T\d+\t(?P<label>\S+) (?P<start>\d+) (?P<gaps>[\d; ]* )?(?P<end>\d+)\t"
    r"(?(gaps)|(?P<text>[^\r\n]*))"
)
_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_RACE = (".txt", ".json")


def folder_table(folder: Path, encoding: str | None) -> Table | None:
    """None if its files are tables themselves."""
    name, files = folder.resolve().name, sorted(list_files(folder).files)
    records: Iterator[Any] | None = None
    if passages := _race_files(folder, files):
        records = (_race_record(*file) for file in _contents(folder, passages, encoding))
    elif notes := [path for path in files if path.suffix == ".ann"]:  # brat's, each beside its text
        texts = _contents(folder, [path.with_suffix(".txt") for path in notes], encoding)
        found = (_BRAT_ENTITY.finditer(text) for _, text in _contents(folder, notes, encoding))
        marks = ([entity.groupdict() for entity in entities] for entities in found)
        records = ({"id": str(path), "text": text, "entities": next(marks)} for path, text in texts)
    elif intents := [path for path in files if "_usersays_" in path.name]:  # Dialogflow's
        records = (
            {"data": at_path(phrase, "data"), "intent": path.name.partition("_usersays_")[0]}
            for path, text in _contents(folder, intents, encoding)
            for phrase in listed(parse_json(text, str(path)))
        )
    if records:
        return replace(record_table(name, enumerate(records, 1), 1, live=True), format="folder")
    # Among the many files of a label's folder, two may be so named by chance.
    if (groups := _aligned(files)) and len(files) < 10 * len(groups):
        if len(groups) > 1 or groups[0]["text"].parent.name:
            one = folder / groups[-1]["text"]
            raise DataError(f"{folder} holds splits. Give one, such as {one}.")
        if table := _aligned_table(folder, groups[0], encoding):
            return table

    if holds_tables(files):
        return None
    documents = _without_loose_files(files)
    if {path.suffix.lower() for path in documents} == {".xml"}:
        raise DataError(f"{folder} holds XML, which is not read. Save the examples as CSV.")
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


def texts_beside_labels(path: Path, encoding: str | None) -> Table | None:
    """None unless a file of labels with as many lines lies beside this file of texts."""
    for group in _aligned([Path(other.name) for other in path.parent.glob("*")]):
        with suppress(DataError):
            if group["text"].name == path.name:
                return _aligned_table(path.parent, group, encoding)
    return None


def _aligned(files: list[Path]) -> list[dict[str, Path]]:
    """Files that match line by line, as `train_text.txt` and `train_labels.txt`, or ATIS's, do."""
    files = [path for path in files if path.suffix in _DELIMITERS or not is_table(path)]
    found = {path: {*words(path.name)} for path in files if not is_notice(path)}
    texts = {path: own - _FILLERS for path, own in found.items() if own.isdisjoint(_ROLES)}
    groups: dict[Path, dict[str, Path]] = {}
    for path in sorted(found.keys() - texts.keys()):
        # Its texts are in the file with the same words in its name, or the only one that has them.
        name = found[path] - _FILLERS
        beside = [text for text in texts if text.parent == path.parent and name <= texts[text]]
        beside = [text for text in beside if is_table(path) or not is_table(text)]
        if len(beside := [text for text in beside if name == texts[text]] or beside) == 1:
            role = _ROLES[min(found[path] & _ROLES.keys())]
            groups.setdefault(beside[0], {"text": beside[0]})[role] = path
    return [*groups.values()]


def _aligned_table(folder: Path, group: dict[str, Path], encoding: str | None) -> Table | None:
    """None if a CSV or TSV file among them has further columns, and so is a table of its own."""
    lines, sheets = {}, {}
    for path, text in _contents(folder, [*group.values()], encoding, MAX_DOCUMENT):
        lines[path] = [line.removesuffix("\n") for line in io.StringIO(text, newline=None)]
        if is_table(path):
            file = io.StringIO(text, newline="")
            sheets[path] = [*csv.reader(file, delimiter=_DELIMITERS[path.suffix])]
    # Each may have the same ids before its column, as pandas writes its index.
    ids = {tuple(cells[0] for cells in sheet if len(cells) == 2) for sheet in sheets.values()}
    width = 2 if len(sheets) > 1 and len(ids) == 1 and any(ids) else 1
    for path, sheet in sheets.items():
        if {*map(len, sheet)} - {0} != {width} or re.search("[;\t]", "".join(sheet[0])):
            return None
        lines[path] = ["".join(cells[-1:]) for cells in sheet]
    # A header has a usual name, which does not come again as a label would.
    if any(count_known(sheet[0], ()) and sheet.count(sheet[0]) == 1 for sheet in sheets.values()):
        lines |= {path: lines[path][1:] for path in sheets}
    name, columns = " and ".join(path.name for path in lines), lines.values()
    if min(map(len, columns)) < max(len(trimmed(column)) for column in columns):
        counts = " and ".join(f"{len(column):,}" for column in columns)
        raise DataError(f"{name} have {counts} lines. Make them of one length: a line a text.")
    return Table(name, "folder", numbered(zip(*columns, strict=False)), tuple(group))


def files_read(source: Path) -> list[Path]:
    """The files from which a folder or a glob takes its rows."""
    root, files = list_files(source)
    if not (is_glob(source) or holds_tables(files)):
        files = _race_files(root, files) or _without_loose_files(files)
    return [root / path for path in files]


def _without_loose_files(files: list[Path]) -> list[Path]:
    """Beside folders of labels, a loose file is a README or a licence."""
    return [path for path in files if len(path.parts) > 1] or files


def _race_files(folder: Path, files: list[Path]) -> list[Path]:
    passages = [path for path in files if not is_notice(path)]
    try:
        first = next(_contents(folder, [p for p in passages[:1] if p.suffix in _RACE], None), None)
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


def _contents(
    folder: Path, files: list[Path], encoding: str | None, limit: int = MAX_TEXT
) -> Iterator[tuple[Path, str]]:
    doubtful = []
    for path in files:
        with open_bytes(folder / path) as stream:
            text = TextStream(stream, encoding)
            yield path, text.read(limit)
        if text.assumed or text.bad_lines:
            doubtful.append(f"{path}, which was read as {text.encoding}")
    if doubtful:
        warn(folder.name, f"{len(doubtful):,} are not valid UTF-8, as {doubtful[0]}. {REMEDY}")
