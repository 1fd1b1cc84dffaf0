"""Bytes to text, as a stream. A bad byte spoils one character, and is reported."""

import codecs
import io
import itertools
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from alberti.data.formats import charsets
from alberti.data.formats.charsets import UTF8, WESTERN
from alberti.data.formats.streams import ByteStream
from alberti.data.limits import MAX_DOCUMENT, MAX_ROW
from alberti.errors import DataError

log = logging.getLogger("alberti")

_MARK, _REPLACEMENT = "\ufeff", "\ufffd"
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
# No encoding that is guessed has these bytes inside a character, so a block may end after one.
_BOUNDARIES = (b"\n\r", b' ,"')
_STRAY = {0xDC00 + byte: bytes([byte]).decode(WESTERN, "replace") for byte in range(0x80, 0x100)}


class TextStream:
    """Decoded text, to be consumed once: as `blocks`, by `lines()` or by `read()`."""

    def __init__(self, stream: ByteStream, encoding: str | None = None) -> None:
        self.name, self.suffix = stream.name, stream.suffix
        known = encoding or charsets.marked_encoding(stream.head)
        found = known or charsets.unmarked_utf16(stream.head)
        self.encoding = found or UTF8
        self._assumed = not known
        self._bad_lines = self._first_bad_line = self._line = 0
        blocks = self._decode(stream.chunks) if found else self._guess_and_decode(stream.chunks)
        self.head = ("".join(blocks) if stream.whole else next(blocks, "")).removeprefix(_MARK)
        self.blocks: Iterator[str] = itertools.chain([self.head], blocks)
        start = self.head[:4096]
        if len(_CONTROL.findall(start)) > max(4, len(start) // 20):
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
        """What was assumed or mended in the text that has been read so far."""
        found = []
        if self._assumed and self.encoding != UTF8:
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
        codec = charsets.codec_for(self.encoding)
        try:
            b"\0\0\0\0".decode(codec, "replace")  # also refuses codecs that do not give text
            for block in codecs.iterdecode(chunks, codec, "replace"):
                if _REPLACEMENT in block:
                    for number, line in enumerate(block.split("\n"), self._line + 1):
                        if _REPLACEMENT in line:
                            self._note_bad_line(number)
                self._line += block.count("\n")
                yield block
        except LookupError:
            raise DataError(
                f"--encoding {self.encoding} is not a known encoding. "
                "Try utf-8, utf-16, windows-1252, gb18030 or big5."
            ) from None
        except UnicodeError as error:
            raise DataError(
                f"{self.name} cannot be read as {self.encoding}: {error}. Try another --encoding."
            ) from error

    def _guess_and_decode(self, chunks: Iterable[bytes]) -> Iterator[str]:
        decided = False
        for block in _whole_characters(chunks):
            # The first byte outside ASCII may come late, and nothing before it tells anything.
            if not decided and not block.isascii():
                self.encoding, decided = charsets.guess_encoding(block, self.name), True
            try:
                yield block.decode(UTF8 if self.encoding == WESTERN else self._codec)
            except UnicodeDecodeError:
                lines = enumerate(block.splitlines(keepends=True), self._line + 1)
                yield "".join(self._mend(line, number) for number, line in lines)
            self._line += block.count(b"\n")

    @property
    def _codec(self) -> str:
        return charsets.codec_for(self.encoding)

    def _mend(self, line: bytes, number: int) -> str:
        # UTF-8 goes before Windows-1252, which accepts anything: a guess that rests on one stray
        # byte must not garble the lines after it.
        for codec in (UTF8, WESTERN) if self.encoding == WESTERN else (self._codec,):
            try:
                return line.decode(codec)
            except UnicodeDecodeError:
                continue
        self._note_bad_line(number)
        if self.encoding == UTF8:  # a stray byte in UTF-8 was most likely pasted from Windows
            return line.decode(UTF8, "surrogateescape").translate(_STRAY)
        return line.decode(self._codec, "replace")

    def _note_bad_line(self, number: int) -> None:
        self._bad_lines += 1
        self._first_bad_line = self._first_bad_line or number


@contextmanager
def decoded(stream: ByteStream, encoding: str | None = None) -> Iterator[TextStream]:
    """Decode a stream, and afterwards warn of whatever had to be assumed or mended."""
    text = TextStream(stream, encoding)
    try:
        yield text
    finally:
        for warning in text.warnings():
            log.warning(warning)


def _whole_characters(chunks: Iterable[bytes]) -> Iterator[bytes]:
    pending = b""
    for chunk in chunks:
        pending += chunk
        end = next(filter(None, (max(map(pending.rfind, ends)) + 1 for ends in _BOUNDARIES)), 0)
        if not end and len(pending) > MAX_ROW:
            end = len(pending)  # let it through to be refused, rather than hold ever more
        if end:
            yield pending[:end]
            pending = pending[end:]
    if pending:
        yield pending
