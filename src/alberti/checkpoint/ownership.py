"""Which files in a folder Alberti wrote. Only those may be removed; a name alone proves nothing."""

import hashlib
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from alberti.checkpoint import contents, sentence_transformers
from alberti.checkpoint.contents import EXPORT, MARK, MODEL, RECORD, RUN_LOGS, STAGES, WORK
from alberti.checkpoint.description import read_json
from alberti.errors import ModelError
from alberti.files import PARTIAL_NAME, atomic_file

FORMAT = 1

# An unfinished run's files change too often for a record, so they are known by their name and by
# how they begin. In a safetensors file, eight bytes precede the header.
RUN_FILES = {
    re.escape(contents.CHECKPOINT): (8, b'{"__metadata__":{"alberti":'),
    r"stages/notes\.json": (0, b'{"format": '),
    r"stages/[^/]+\.step": (8, b'{"__metadata__": {"format": "pt", "crc32": '),
    # Earlier releases kept their steps under these names.
    r"stages/([0-9a-f]{32}|(heads|ranking|teacher|(exits|teacher)-\w+)\.safetensors)": (8, b'{"'),
}
# A stage that trains is a run in a folder of its own. Earlier releases left its model there too.
STAGE_FOLDER = re.compile(r"\w+-\d+|student|teacher-int8")


def write_record(folder: Path) -> None:
    """Record the hash of every file in a folder that holds only what was just written."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    hashes = {path.relative_to(folder).as_posix(): _digest(path) for path in paths}
    (folder / RECORD).write_text(json.dumps({"format": FORMAT, "sha256": hashes}, indent=2) + "\n")


def own_files(folder: Path) -> list[Path]:
    """The files of our model or export, in the order in which to remove them.

    A file that has been edited is the user's, unless it is an essential part of a whole model.
    """
    hashes = _entry(folder / RECORD, "sha256")
    names: list[str] = []
    for kind in (MODEL, EXPORT):
        is_whole = all((folder / name).is_file() for name in (kind.manifest, kind.weights))
        if is_whole and kind.weights in hashes:
            names += kind.essential
        elif is_whole and not hashes:
            names += _unrecorded(folder, kind)
    # Only names that Alberti writes count, so an edited record cannot claim any other file.
    standalone = filter(contents.STANDALONE_FILE.fullmatch, hashes)
    for name in (*MODEL.written, *EXPORT.written, *standalone):
        path = folder / name
        if name in hashes.keys() - names and path.is_file() and hashes[name] == _digest(path):
            names.append(name)
    if hashes:
        names.append(RECORD)
    paths = [folder / name for name in names]
    return [path for path in paths if path.is_file() or path.is_symlink()]


def has_run(work: Path) -> bool:
    """Whether a run has worked in this folder. The first release left no mark."""
    if (work / MARK).is_file():
        return True
    with suppress(OSError, SafetensorError), safe_open(work / contents.CHECKPOINT, "np") as file:
        return "alberti" in (file.metadata() or {})
    if "identity" in _entry(work / STAGES / contents.STAGE_NOTES):
        return True
    history = _entry(work.parent / MODEL.manifest, "alberti", "history")
    return (work / contents.LOCK).is_file() and "identity" in history


def unfinished_files(work: Path) -> list[Path]:
    """What a run keeps until it ends: its checkpoint, and its own files in `stages/`."""
    found = []
    for path in [work / contents.CHECKPOINT, *work.glob(f"{STAGES}/*")]:
        if PARTIAL_NAME.fullmatch(path.name) or _is_run_file(path, work):
            found.append(path)
        elif STAGE_FOLDER.fullmatch(path.name):
            found += stage_files(path)
    return found


def stage_files(stage: Path) -> list[Path]:
    """Our files in one stage's folder. The mark is removed last, since it lists the logs."""
    work = stage / WORK
    if stage.is_symlink() or (stage / RECORD).exists():  # No stage is saved with a record.
        return []
    logs = [path for name in own_logs(work) for path in work.glob(name)]
    partial = [path for path in work.glob(".*") if PARTIAL_NAME.fullmatch(path.name)]
    marks = [path for path in (work / contents.LOCK, work / MARK) if path.is_file()]
    return [*own_files(stage), *unfinished_files(work), *logs, *partial, *marks]


def own_logs(work: Path) -> set[str]:
    """The logs that the run's mark lists. Earlier releases kept no list, so any log counts."""
    if not has_run(work):
        return set()
    listed = _entry(work / MARK, "logs")
    return {name for name in RUN_LOGS if listed.get(name, any(work.glob(name)))}


def record_logs(work: Path, names: Iterable[str]) -> None:
    """Mark the folder as a run's, and these logs as its own."""
    own = set(names)
    with atomic_file(work / MARK) as partial:
        partial.write_text(json.dumps({"logs": {name: name in own for name in RUN_LOGS}}) + "\n")


def _unrecorded(folder: Path, kind: contents.Contents) -> list[str]:
    """Earlier releases kept no record, but their manifest shows what they wrote beside it."""
    if kind is EXPORT:
        is_ours = {"name", "max_length"} <= _entry(folder / kind.manifest).keys()
        return [*kind.essential] if is_ours else []
    if not _entry(config := folder / kind.manifest, "alberti"):
        return []
    card = (folder / contents.CARD).read_bytes() if (folder / contents.CARD).is_file() else b""
    is_embedder = _entry(config, "alberti", "task").get("name") == "embed"
    is_resaved = "__version__" in _entry(folder / sentence_transformers.GENERAL)
    extras = {
        contents.CARD: card.split()[:3] == [b"---", b"library_name:", b"alberti"],
        contents.SPLIT: _is_split(folder / contents.SPLIT),
        contents.FRONTIER: "compression" in _entry(config, "alberti", "history"),
    } | dict.fromkeys(sentence_transformers.FILES, is_embedder and not is_resaved)
    return [*kind.essential, *(name for name, is_ours in extras.items() if is_ours)]


def _is_run_file(path: Path, work: Path) -> bool:
    """Whether its name and first bytes are those of `RUN_FILES`, even if it was truncated."""
    for name, (offset, start) in RUN_FILES.items():
        if re.fullmatch(name, path.relative_to(work).as_posix()) and path.is_file():
            with path.open("rb") as file:
                head = file.read(offset + len(start))
            return start.startswith(head[offset:]) and (len(head) > offset or not head)
    return False


def _is_split(path: Path) -> bool:
    """Whether Alberti wrote this `split.json`: it lists hashes, not row numbers or texts."""
    with suppress(OSError, ValueError, AttributeError, TypeError):
        stored = json.loads(path.read_bytes())
        rows = [*stored.get("train", ()), *stored.get("valid", ())]
        return bool(rows) and all(len(bytes.fromhex(row)) == 8 for row in rows)
    return False


def _entry(path: Path, *keys: str) -> dict[str, Any]:
    """The object under these keys in a JSON file, or an empty one if there is none."""
    with suppress(OSError, ModelError, LookupError, TypeError):
        return {**reduce(getitem, keys, read_json(path))}
    return {}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
