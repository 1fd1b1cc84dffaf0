"""What workbooks and Parquet files have in common."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from alberti.data.formats.streams import ByteStream
from alberti.errors import AlbertiError, DataError


@contextmanager
def seekable(stream: ByteStream) -> Iterator[IO[bytes]]:
    """Both formats keep their index at the end, so a pipe has to be stored first."""
    with stream.file.open("rb") if stream.file else tempfile.TemporaryFile() as file:
        if not stream.file:
            file.writelines(stream.chunks)
            file.seek(0)
        yield file


@contextmanager
def naming_damage(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except (AlbertiError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # damage shows as errors of any type, and as Rust's panics
        raise DataError(
            f"{name} is damaged or is not {kind} ({str(error).strip() or type(error).__name__}). "
            "Save it again, or name its real format with --format."
        ) from error
