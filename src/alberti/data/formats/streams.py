"""Bytes from a file, a pipe or stdin: unpacked if they are gzip, with their start open to view."""

import gzip
import io
import itertools
import os
import select
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from alberti.data.limits import check_expansion
from alberti.errors import AlbertiError, DataError
from alberti.files import File

CHUNK = 1 << 18
HEAD = 1 << 20  # how much is looked at to find the format
PAUSE = 1.0  # seconds of silence after which a live pipe is judged by what it has sent


class ByteStream:
    """An unbuffered file, to be consumed once: as `chunks`, or through `seekable()`."""

    def __init__(self, name: str, file: Any, stack: ExitStack, live: bool = False) -> None:
        self.name, self._file, self._stack = name, file, stack
        self.suffix = Path(name.lower().removesuffix(".gz")).suffix
        self.path: Path | None = None  # if it can be opened again, as a pipe cannot
        self.whole = True  # whether the head is all there is
        head, rest = bytearray(), _chunks(name, file)
        for chunk in rest:
            head += chunk
            if len(head) >= HEAD or (live and chunk.endswith(b"\n") and self._is_silent()):
                self.whole = False
                break
        self.head = bytes(head)
        self.chunks = itertools.chain([self.head], rest)

    def seekable(self) -> tuple[IO[bytes], int]:
        """The bytes as a file, and their number. What came through a pipe is stored first."""
        file = self._file
        if not (isinstance(file, io.FileIO) and file.seekable()):
            file = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            file.writelines(self.chunks)
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        return file, size

    def _is_silent(self) -> bool:
        try:
            return not select.select([self._file], [], [], PAUSE)[0]
        except (OSError, ValueError):  # not a real file, or Windows
            return False


@contextmanager
def open_bytes(path: File, name: str = "", *, live: bool = False) -> Iterator[ByteStream]:
    """Open a path, or stdin for "-". With `live`, do not wait for a pipe to fill the head."""
    with ExitStack() as stack:
        if path == "-":
            # Unbuffered: Python aborts at exit if a waiting thread holds the lock of the buffer.
            name, file = "stdin", getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
        else:
            name, file = name or Path(path).name, stack.enter_context(_open(Path(path)))
        stream = ByteStream(name, file, stack, live)
        if stream.head.startswith(b"\x1f\x8b"):
            packed, size = stream.seekable()
            file = stack.enter_context(gzip.open(packed))
            # A first pass finds a bomb or damage at the speed of gzip, before any row is used.
            with naming_damage(name, "gzip"):
                while file.read(CHUNK):
                    check_expansion(name, size, file.tell())
            file.rewind()
            stream = ByteStream(name, file, stack)
        stream.path = Path(path) if path != "-" and Path(path).is_file() else None
        yield stream


def _chunks(name: str, file: Any) -> Iterator[bytes]:
    """It must not refer to its stream, or a cycle would keep each file's head in memory."""
    try:
        yield from iter(lambda: file.read(CHUNK), b"")
    except OSError as error:
        raise DataError(f"Cannot read {name}: {error.strerror or error}.") from error


def _open(path: Path) -> IO[bytes]:
    try:
        return path.open("rb", buffering=0)
    except FileNotFoundError:
        raise DataError(f"No such file: {path}. Check the name and the folder.") from None
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot open {path}: {getattr(error, 'strerror', error)}.") from error


@contextmanager
def naming_damage(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except (AlbertiError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # Damage shows as errors of any type, and as Rust's panics.
        raise DataError(
            f"{name} is a damaged or unfinished {kind} file ({str(error).strip() or repr(error)}). "
            "Save or copy it again, or name its real format with --format."
        ) from error
