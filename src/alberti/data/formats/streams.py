"""Bytes from a file, a pipe or stdin: unpacked if they are gzip, with their start open to view."""

import gzip
import io
import itertools
import os
import select
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from alberti.data.limits import MAX_EXPANSION, expands_too_far, expansion_refusal
from alberti.errors import DataError

CHUNK = 1 << 18
HEAD = 1 << 20  # how much is looked at to find the format
PAUSE = 1.0  # seconds of silence after which a live pipe is judged by what it has sent

_GZIP = b"\x1f\x8b"


@dataclass(frozen=True)
class ByteStream:
    name: str
    suffix: str  # in lower case, without ".gz"
    head: bytes
    chunks: Iterator[bytes]  # everything, starting with the head
    whole: bool  # the head is all there is
    file: Path | None  # set if these bytes can be read again from there


@contextmanager
def open_bytes(path: str | os.PathLike[str], *, live: bool = False) -> Iterator[ByteStream]:
    """Open a path, or stdin for "-". With `live`, do not wait for a pipe to fill the head."""
    stdin = path == "-"
    location = Path(path)
    name = "stdin" if stdin else location.name
    with ExitStack() as stack:
        file = _stdin() if stdin else stack.enter_context(_open(location))
        chunks = _chunks(file, name)
        head, whole = _gather(chunks, file if live else None)
        packed = head.startswith(_GZIP)
        if packed:
            chunks = _gunzip(itertools.chain([head], chunks), name)
            head, whole = _gather(chunks)
        yield ByteStream(
            name=name,
            suffix=Path(name.lower().removesuffix(".gz")).suffix,
            head=head,
            chunks=itertools.chain([head], chunks),
            whole=whole,
            file=location if not stdin and not packed and location.is_file() else None,
        )


def _stdin() -> BinaryIO:
    # Unbuffered: Python aborts at exit if a waiting thread holds the lock of stdin's buffer.
    return getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)


def _open(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except FileNotFoundError:
        raise DataError(f"No such file: {path}. Check the name and the folder.") from None
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot open {path}: {getattr(error, 'strerror', error)}.") from error


def _chunks(file: BinaryIO, name: str) -> Iterator[bytes]:
    read = getattr(file, "read1", file.read)  # read1 returns what a pipe has, without waiting
    try:
        while chunk := read(CHUNK):
            yield chunk
    except OSError as error:
        raise DataError(f"Cannot read {name}: {error.strerror or error}.") from error


def _gather(chunks: Iterator[bytes], live: BinaryIO | None = None) -> tuple[bytes, bool]:
    """The first bytes, and whether they are all."""
    head = bytearray()
    for chunk in chunks:
        head += chunk
        if len(head) >= HEAD or (live and head.endswith(b"\n") and _is_silent(live)):
            return bytes(head), False
    return bytes(head), True


def _is_silent(file: BinaryIO) -> bool:
    try:
        return not select.select([file], [], [], PAUSE)[0]
    except (OSError, ValueError):  # not a real file, or Windows
        return False


class _ChunkFile(io.RawIOBase):
    """Chunks as a file, since a pipe cannot be rewound to the bytes that were looked at."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._current, self.count = chunks, io.BytesIO(), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (size := self._current.readinto(buffer)):
            self._current = io.BytesIO(next(self._chunks, b""))
            size = self._current.readinto(buffer)
        self.count += size
        return size


def _gunzip(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    # Output is held back while it runs ahead of the allowed ratio, so that a bomb is refused
    # at the speed of gzip and not at the speed of whatever consumes the rows.
    held: list[bytes] = []
    packed, unpacked = _ChunkFile(chunks), 0
    try:
        with gzip.open(io.BufferedReader(packed)) as file:
            while piece := file.read(CHUNK):
                held.append(piece)
                if expands_too_far(packed.count, unpacked := unpacked + len(piece)):
                    raise DataError(expansion_refusal(name))
                if unpacked <= MAX_EXPANSION * (packed.count - CHUNK):  # gzip reads ahead.
                    yield from held
                    held.clear()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(
            f"{name} is a damaged or unfinished gzip file. Copy or download it again."
        ) from error
    yield from held
