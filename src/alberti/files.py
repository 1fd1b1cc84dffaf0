"""Atomic writes: a file or a folder appears whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alberti.errors import CheckFailed, UsageError

PARTIAL = ".partial"
MODEL_FILES = (("config.json", "model.safetensors"), ("task.json", "model.onnx"))


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` once the block ends without an error."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Give the name of a file.")
    partial = _beside(path, PARTIAL)
    try:
        with write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            _sync(partial)
            partial.replace(path)
            _sync(path.parent)
    finally:
        if partial.exists():
            partial.unlink()


def check_output(folder: Path, *, overwrite: bool = False) -> None:
    """Refuse, before any work is done, a folder that cannot or must not be written."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. Give a new folder for the output.")
    parent = next(path for path in folder.resolve().parents if path.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise UsageError(f"Cannot create {folder}: {parent} is not a folder that you can write to.")
    if folder.resolve() == Path.cwd():
        raise UsageError("The output cannot be the current folder. Give a new folder inside it.")
    if not folder.exists() or not any(folder.iterdir()):
        return
    if not overwrite:
        raise UsageError(f"{folder} is not empty. Give a new folder, or --overwrite to replace it.")
    if not any(all((folder / name).is_file() for name in names) for names in MODEL_FILES):
        raise UsageError(
            f"{folder} does not hold a model, and --overwrite replaces only a model folder. "
            "Give a new folder."
        )


@contextmanager
def atomic_folder(folder: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a folder to fill, which becomes `folder` once the block ends without an error."""
    check_output(folder, overwrite=overwrite)
    target = folder.resolve()
    partial, old = _beside(target, PARTIAL), _beside(target, ".old")
    try:
        with write_errors(folder):
            partial.mkdir(parents=True)
            yield partial
            for path in [*partial.rglob("*"), partial]:
                _sync(path)
            check_output(folder, overwrite=overwrite)  # it may have been filled in the meantime
            if target.exists():
                target.rename(old)
            partial.rename(target)
            _sync(target.parent)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(partial, ignore_errors=True)
        shutil.rmtree(old, ignore_errors=True)


@contextmanager
def write_errors(path: Path) -> Iterator[None]:
    """Report a failure to write `path` as one of our errors."""
    try:
        yield
    except OSError as error:
        raise CheckFailed(
            f"Could not write {path}: {error.strerror or error}. "
            "Check the free space and the permissions."
        ) from error


def _beside(path: Path, suffix: str) -> Path:
    # In the same folder, because a rename is atomic only within one file system.
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}{suffix}")


def _sync(path: Path) -> None:
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
