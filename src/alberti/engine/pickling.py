"""Pickling a loaded model for another process, which may be on another machine."""

import hashlib
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from alberti.checkpoint.contents import MODEL
from alberti.errors import ModelError

Files = Mapping[str, bytes]  # by their paths in a model's folder

KEPT_MODELS = 4
_received: dict[tuple[Any, ...], Any] = {}  # from the oldest to the newest


def model_files(folder: Path) -> Files:
    paths = [path for path in MODEL.paths(folder) if path.is_file()]
    if folder / MODEL.manifest not in paths:
        raise ModelError(f"The model in {folder} is gone, so it cannot be pickled. Load it again.")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def write_files(files: Files, folder: Path) -> Path:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def unpacked(files: Files, owner: object) -> Path:
    """Write the files to a temporary folder that lasts as long as `owner`."""
    folder = Path(tempfile.mkdtemp(prefix="alberti-"))
    weakref.finalize(owner, shutil.rmtree, folder, ignore_errors=True)
    return write_files(files, folder)


def received(kind: Any, source: str, files: Files, options: dict[str, Any]) -> Any:
    """Unpickle a model. Recent ones are cached, so a worker loads each only once.

    A model from the hub comes without `files`.
    """
    digests = [(name, hashlib.sha256(content).digest()) for name, content in files.items()]
    key = (source, repr(options), *digests)
    if (model := _received.get(key)) is None:
        is_here = not files or _holds(Path(source), files)
        model = kind(source, **options) if is_here else kind.from_files(source, files, **options)
        _received[key] = model
        for old in [*_received][:-KEPT_MODELS]:
            _received.pop(old, None)
    return model


def _holds(folder: Path, files: Files) -> bool:
    with suppress(OSError, ModelError):
        return model_files(folder) == files
    return False
