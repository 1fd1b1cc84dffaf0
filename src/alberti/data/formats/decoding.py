"""Bytes to text, as a stream. A bad byte spoils one character, and is reported."""

import codecs
import io
import itertools
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from alberti.data.formats.streams import CHUNK, HEAD, ByteStream
from alberti.data.limits import MAX_DOCUMENT, MAX_ROW, SAMPLE, TOP
from alberti.errors import DataError

log = logging.getLogger("alberti")

# Left to choose among all encodings, the library gets half of the ordinary files wrong.
_CANDIDATES = ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030", "cp950", "cp1252"]
_USUAL_NAMES = {"cp950": "big5", "cp1252": "windows-1252"}
_REPLACEMENT = "\ufffd"
_NOT_TEXT = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")


class TextStream:
    """Decoded text, to be consumed once: as `blocks`, by `lines()` or by `read()`."""

    def __init__(self, stream: ByteStream, encoding: str | None = None) -> None:
        self.name, self.suffix = stream.name, stream.suffix
        self.encoding = encoding or "utf-8"
        self._given, self._assumed = bool(encoding), False
        self._bad_lines = self._first_bad_line = 0
        blocks = self._decode(stream.chunks)
        self.head = ("".join(blocks) if stream.whole else next(blocks, "")).removeprefix("\ufeff")
        self.blocks: Iterator[str] = itertools.chain([self.head], blocks)
        # Asking for more rows than a pipe has sent so far would keep their answers waiting, and
        # asking for many rows that are each huge would fill the memory.
        arrived = max(self.head.count("\n"), self.head.count("\r"))
        fewest = SAMPLE if stream.whole else 1 if len(stream.head) < HEAD else TOP
        self.sample_size = min(SAMPLE, max(arrived, fewest))
        start = self.head[:4096]
        if len(_NOT_TEXT.findall(start)) > max(4, len(start) // 20):
            raise DataError(
                f"{self.name} is not text, an xlsx workbook or Parquet. If it is an archive, "
                "unpack it; if it is text, name its encoding with --encoding."
            )

    def lines(self) -> Iterator[str]:
        """Yield lines with their ends. Only CR, LF and CRLF end a line."""
        pending, count = "", 0
        for block in self.blocks:
            lines = io.StringIO(block, newline="").readlines()
            if not lines:
                continue
            if pending.endswith("\r") and lines[0] != "\n":
                lines.insert(0, pending)
            else:
                lines[0] = pending + lines[0]
            if len(lines[0]) > MAX_ROW:
                raise DataError(
                    f"{self.name}, row {count + 1} is longer than the limit of {MAX_ROW:,} "
                    "characters. Split it, or check that this is the right file."
                )
            pending = "" if lines[-1].endswith("\n") else lines.pop()
            count += len(lines)
            yield from lines
        if pending:
            yield pending

    def read(self, limit: int = MAX_DOCUMENT) -> str:
        blocks, size = [], 0
        for block in self.blocks:
            blocks.append(block)
            if (size := size + len(block)) > limit:
                raise DataError(
                    f"{self.name} is longer than the limit of {limit:,} characters. Split it."
                )
        return "".join(blocks)

    def warnings(self) -> list[str]:
        """What was assumed or replaced in the text that has been read so far."""
        found = []
        if self._assumed:
            found.append(
                f"{self.name} is not UTF-8, so {self.encoding} was assumed. "
                "If the texts look wrong, name the encoding with --encoding."
            )
        if self._bad_lines:
            more = f" and {self._bad_lines - 1:,} more" if self._bad_lines > 1 else ""
            found.append(
                f"{self.name}, row {self._first_bad_line}{more}: replaced bytes that are not valid "
                f"{self.encoding}. If the file has another encoding, name it with --encoding."
            )
        return found

    def _decode(self, chunks: Iterable[bytes]) -> Iterator[str]:
        line, rest = 1, iter(chunks)
        # ASCII says nothing of the encoding, so the first other chunk is the sample.
        for chunk in () if self._given else rest:
            if not chunk.isascii() or b"\0" in chunk:
                self._choose_encoding(chunk)
                rest = itertools.chain([chunk], rest)
                break
            line += chunk.count(b"\n")
            yield chunk.decode()
        # What Windows calls Big5 has a few more characters than Python's codec of that name.
        codec = "cp950" if self.encoding.lower() == "big5" else self.encoding
        try:
            b"\0\0\0\0".decode(codec, "replace")  # This refuses codecs that do not give text.
            for block in codecs.iterdecode(rest, codec, "replace"):
                lines = enumerate(block.split("\n"), line) if _REPLACEMENT in block else ()
                if bad := [number for number, text in lines if _REPLACEMENT in text]:
                    self._bad_lines += len(bad)
                    self._first_bad_line = self._first_bad_line or bad[0]
                line += block.count("\n")
                yield block
        except (LookupError, UnicodeError) as error:
            raise DataError(
                f"{self.name} cannot be read as {self.encoding}: {error}. "
                "Try --encoding utf-8, utf-16, windows-1252, gb18030 or big5."
            ) from error

    def _choose_encoding(self, chunk: bytes) -> None:
        """UTF-8 is the default, even with a stray byte. The library names any other encoding."""
        text = chunk.decode(errors="replace")
        invalid = text.count(_REPLACEMENT) - chunk.count(_REPLACEMENT.encode())
        if invalid * 2 <= len(text) - len(text.encode("ascii", "ignore")) and "\0" not in text:
            return
        from charset_normalizer import from_bytes  # It is slow to import, and seldom needed.

        match = from_bytes(_sample(chunk), cp_isolation=_CANDIDATES).best()
        if match is None and invalid > max(4, len(text) // 20):
            raise DataError(
                f"{self.name} is not text in UTF-8, UTF-16, Windows-1252, GB18030 or Big5. "
                "Save it as UTF-8, or name its encoding with --encoding."
            )
        if match is not None:
            codec = codecs.lookup(match.encoding).name
            self.encoding = _USUAL_NAMES.get(codec, codec)
            self._assumed = not match.bom and codec != "utf-8"


def _sample(chunk: bytes) -> bytes:
    """The part of a chunk that shows its encoding, with no character cut in half."""
    if b"\0" in chunk:  # UTF-16 and UTF-32 have characters of two and four bytes.
        return chunk[: len(chunk) // 4 * 4]
    lines = [line for line in chunk.splitlines(keepends=True) if not line.isascii()]
    if len(chunk) >= CHUNK:
        lines[-1] = lines[-1].rstrip(bytes(range(0x80, 0x100)))
    return b"".join(lines)


@contextmanager
def decoded(stream: ByteStream, encoding: str | None = None) -> Iterator[TextStream]:
    """Decode a stream, and afterwards warn of whatever had to be assumed or replaced."""
    text = TextStream(stream, encoding)
    try:
        yield text
    finally:
        for warning in text.warnings():
            log.warning(warning)
