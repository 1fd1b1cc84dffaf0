"""Pickling a loaded model for another process, which may be on another machine."""

import hashlib
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from alberti import checkpoint
from alberti.checkpoint import hub
from alberti.checkpoint.contents import MODEL
from alberti.errors import ModelError

Files = Mapping[str, bytes]  # by their paths in a model's folder

KEPT_MODELS = 4
_unpickled: dict[tuple[Any, ...], Any] = {}  # from the oldest to the newest


@dataclass(eq=False)
class ModelSource:
    """Where a loaded model came from, and so what its pickle holds."""

    path: str  # of its folder, which may be on another machine
    files: Files = field(default_factory=dict)  # only if they are not on this disk
    hub_id: str | None = None  # with its commit

    def __str__(self) -> str:
        return self.path

    @cached_property
    def folder(self) -> Path:
        """Files that came in a pickle are written out only now, for as long as this lasts."""
        if not self.files:
            return Path(self.path)
        folder = Path(tempfile.mkdtemp(prefix="alberti-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return write_files(self.files, folder)

    def packed(self) -> tuple[str, Files]:
        """The arguments for `unpickle`. Each worker fetches a model from the hub for itself."""
        if self.hub_id:
            return self.hub_id, {}
        return self.path, self.files or model_files(self.folder)


def source_of(model: checkpoint.Model | ModelSource, folder: Path | None) -> ModelSource:
    """The source of a model that was read from `folder`."""
    if isinstance(model, ModelSource):
        return model
    assert folder
    is_local, folder = Path(model).expanduser().is_dir(), folder.absolute()
    return ModelSource(str(folder), hub_id=None if is_local else hub.pinned_name(folder))


@contextmanager
def readable(model: checkpoint.Model | ModelSource) -> Iterator[checkpoint.Model]:
    """Yield a name to read the model by. A pickle's files stay on disk only inside the block.

    A worker may be killed at any time, and would leave longer-lived files behind.
    """
    if not isinstance(model, ModelSource):
        yield model
        return
    with tempfile.TemporaryDirectory(prefix="alberti-") as scratch:
        yield write_files(model.files, Path(scratch))


def unpickle(kind: Any, name: str, files: Files, options: dict[str, Any]) -> Any:
    """Recent models are cached, so a worker loads each only once."""
    digests = [(path, hashlib.sha256(content).digest()) for path, content in files.items()]
    key = (name, repr(options), *digests)
    if (model := _unpickled.get(key)) is None:
        is_here = not files or _holds(Path(name), files)
        model = _unpickled[key] = kind(name if is_here else ModelSource(name, files), **options)
        for old in [*_unpickled][:-KEPT_MODELS]:
            _unpickled.pop(old, None)
    return model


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


def _holds(folder: Path, files: Files) -> bool:
    with suppress(OSError, ModelError):
        return model_files(folder) == files
    return False
