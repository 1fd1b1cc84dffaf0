"""Atomic writes: a file or a folder appears whole or not at all."""

import os
import re
import secrets
import shutil
import signal
import stat
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from types import FrameType
from typing import TypeVar

from alberti.errors import CheckFailed, UsageError

File = str | os.PathLike[str]
T = TypeVar("T")

PARTIAL_NAME = re.compile(r"\..+\.[0-9a-f]{8}\.partial")
PARTIAL_CHARACTERS = 50  # A partial file repeats this much of a name, and so fits in 255 bytes.
STOP_SIGNALS = [signal.SIGTERM] if sys.platform == "win32" else [signal.SIGTERM, signal.SIGHUP]


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` once the block ends without an error.

    A file that is replaced keeps its permissions, and a symbolic link is written through. Any
    OSError in the block is a failed write.
    """
    check_writable(path)
    target = Path(os.path.realpath(path))
    partial = partial_path(target)
    with cleanup_on_signals(), write_errors(path):
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            partial.touch(0o600 if target.exists() else 0o666)  # Private text stays private.
            yield partial
            copy_permissions(target, partial)
            sync(partial)
            partial.replace(target)
            sync(target.parent)
        finally:
            with suppress(OSError):
                partial.unlink()


@contextmanager
def atomic_folder(folder: Path) -> Iterator[Path]:
    """Yield a folder to fill, which becomes the new `folder` once the block ends without error."""
    target = folder.resolve()
    partial = partial_path(target)
    with cleanup_on_signals(), write_errors(folder):
        try:
            partial.mkdir(parents=True)
            yield partial
            for path in [*partial.rglob("*"), partial]:
                sync(path)
            check_empty(folder)  # It may have been filled in the meantime.
            partial.rename(target)
            sync(target.parent)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def check_writable(path: Path) -> None:
    """Refuse to replace anything but an ordinary file that the user may write to."""
    with write_errors(path):
        try:
            mode = path.stat().st_mode
        except FileNotFoundError:
            return
    if stat.S_ISDIR(mode):
        raise UsageError(f"{path} is a folder. Give the name of a file.")
    if not stat.S_ISREG(mode):
        raise UsageError(f"{path} is a device or a pipe. Give the name of an ordinary file.")
    # The system lets root write to anything, so the bits are checked as well.
    if not mode & 0o222 or not os.access(path, os.W_OK):
        raise UsageError(f"{path} is read-only. Make it writable, or write somewhere else.")


def check_folder(folder: Path) -> None:
    """Refuse, before any work is done, a place where an output folder cannot be."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. Give a new folder for the output.")
    target = folder.resolve()
    nearest = next(path for path in (target, *target.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UsageError(f"Cannot write {folder}: {nearest} is not a folder that you can write to.")
    if target == Path.cwd():
        raise UsageError("The output cannot be the current folder. Give a new folder inside it.")


def check_empty(folder: Path) -> None:
    if folder.is_dir() and any(folder.iterdir()):
        raise UsageError(f"{folder} is not empty. Give a new folder.")


def is_same_file(first: Path, second: Path) -> bool:
    """Whether two names lead to one file, by any kind of link. Neither needs to exist."""
    try:
        return first.samefile(second)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)


def copy_permissions(old: Path, new: Path) -> None:
    """Give `new` the mode of `old`, if that exists, and its owner, if the system allows it."""
    if not old.exists():
        return
    if sys.platform != "win32":
        status = old.stat()
        with suppress(OSError):
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)
    shutil.copymode(old, new)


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


@contextmanager
def read_apart(items: Iterable[T]) -> Iterator[Iterator[T]]:
    """Iterate inside `atomic_file` without a read error being reported as a failed write."""

    def read() -> Iterator[T]:
        try:
            yield from items
        except OSError as error:
            raise _ReadFailed(error) from None

    try:
        yield read()
    except _ReadFailed as failure:
        raise failure.args[0] from None


class _ReadFailed(Exception):
    """Carries an OSError past `write_errors`."""


@contextmanager
def cleanup_on_signals() -> Iterator[None]:
    """Let the block's `finally` clauses run before SIGTERM or SIGHUP ends the process.

    A program that handles or ignores these signals itself keeps its own behaviour.
    """
    received: list[int] = []

    def unwind(number: int, frame: FrameType | None) -> None:
        received.append(number)
        if len(received) == 1:  # A second signal must not cut the clean-up short.
            raise SystemExit(128 + number)

    is_main = threading.current_thread() is threading.main_thread()
    handled = [n for n in STOP_SIGNALS if is_main and signal.getsignal(n) == signal.SIG_DFL]
    try:
        for number in handled:
            signal.signal(number, unwind)
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


def partial_path(path: Path) -> Path:
    """A hidden name beside `path`, because a rename is atomic only within one file system."""
    return path.with_name(f".{path.name[:PARTIAL_CHARACTERS]}.{secrets.token_hex(4)}.partial")


def sync(path: Path) -> None:
    """Flush a file to the disk, or a folder if its system can: Windows and some shares cannot."""
    with suppress(OSError) if path.is_dir() else nullcontext():
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
