"""A loaded model on its way to another process, which may be on another machine."""

import hashlib
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping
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


def received(load: Callable[..., Any], source: str, files: Files, options: dict[str, Any]) -> Any:
    """A process loads a model once, however many tasks bring it. A hub's model has no `files`."""
    digests = [(name, hashlib.sha256(content).digest()) for name, content in files.items()]
    key = (source, repr(options), *digests)
    if (model := _received.get(key)) is None:
        is_here = not files or _holds(Path(source), files)
        model = load(source, **options) if is_here else _unpacked(load, files, options)
        _received[key] = model
        for old in [*_received][:-KEPT_MODELS]:
            _received.pop(old, None)
    return model


def _holds(folder: Path, files: Files) -> bool:
    with suppress(OSError, ModelError):
        return model_files(folder) == files
    return False


def _unpacked(load: Callable[..., Any], files: Files, options: dict[str, Any]) -> Any:
    """The folder lasts as long as the model, which a worker may pickle again for another."""
    folder = Path(tempfile.mkdtemp(prefix="alberti-"))
    try:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        model = load(folder, **options)
    except BaseException:
        shutil.rmtree(folder)
        raise
    weakref.finalize(model, shutil.rmtree, folder, ignore_errors=True)
    return model
