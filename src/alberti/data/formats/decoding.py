"""Bytes to text, as a stream. A bad byte spoils one character, and is reported."""

import codecs
import io
import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager

from alberti.data.formats.streams import HEAD, ByteStream
from alberti.data.limits import MAX_ROW, MAX_TEXT, SAMPLE, TOP
from alberti.data.table import SHOWN_ROWS, warn
from alberti.errors import DataError

# The encodings that chardet may choose among, and what to call them. It does worse with all.
_CERTAIN = {"ascii": "utf-8", "utf-8-sig": "utf-8"} | {e: e for e in ("utf-8", "utf-16", "utf-32")}
_NAMES = _CERTAIN | {f"cp{n}": f"windows-{n}" for n in (1250, 1251, 1252)} | {"big5hkscs": "big5"}
_NAMES |= {name: name for name in ("utf-16-le", "utf-16-be", "cp932", "cp949", "gb18030")}
REMEDY = "If the texts look wrong, name the encoding with --encoding."
_NOT_TEXT = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_BAD = "\udfff"  # It marks a bad byte, since valid text may hold U+FFFD but not half a character.
codecs.register_error("alberti", lambda error: (_BAD, error.end))


class TextStream:
    """Decoded text, to be consumed once: as `blocks`, by `lines()` or by `read()`."""

    def __init__(self, stream: ByteStream, encoding: str | None = None) -> None:
        self.name, self.suffix, self.path = stream.name, stream.suffix, stream.path
        self.encoding = encoding or _encoding_of(stream.head)
        self.assumed = not encoding and self.encoding not in _CERTAIN
        self.bad_lines: list[int] = []  # the first few in which a byte was replaced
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
        for block in filter(None, self.blocks):
            lines = io.StringIO(block, newline="").readlines()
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

    def read(self, limit: int = MAX_TEXT) -> str:
        """The whole text, which is refused as soon as it is over the limit."""
        content = io.StringIO()
        for block in self.blocks:
            if content.tell() + len(block) > limit:
                raise DataError(f"{self.name} is over the limit of {limit:,} characters. Split it.")
            content.write(block)
        return content.getvalue()

    def _decode(self, chunks: Iterator[bytes]) -> Iterator[str]:
        # What Windows calls Big5 has a few more characters than Python's codec of that name.
        line, codec = 1, "cp950" if self.encoding.lower() == "big5" else self.encoding
        try:
            b"\0\0\0\0".decode(codec, "replace")  # This refuses codecs that do not give text.
            for block in codecs.iterdecode(chunks, codec, "alberti"):
                if _BAD in block and len(self.bad_lines) <= SHOWN_ROWS:
                    lines = enumerate(block.split("\n"), line)
                    self.bad_lines += [number for number, text in lines if _BAD in text]
                line += block.count("\n")
                yield block.replace(_BAD, "\ufffd")
        except (LookupError, UnicodeError) as error:
            problem = f"{self.name} cannot be read as {self.encoding}: {error}"
            raise DataError(f"{problem}. Give another --encoding, such as utf-8.") from error


def _encoding_of(head: bytes) -> str:
    import chardet  # It is slow to import.

    found = chardet.detect(
        head,
        max_bytes=2 * HEAD,
        include_encodings=_NAMES,
        compat_names=False,
        no_match_encoding="utf-8",  # Bytes that fit no encoding are mostly damaged UTF-8.
    )
    return _NAMES[found["encoding"] or "utf-8"]


@contextmanager
def decoded(stream: ByteStream, encoding: str | None = None) -> Iterator[TextStream]:
    """Decode a stream, and afterwards warn of whatever had to be assumed or replaced."""
    text = TextStream(stream, encoding)
    try:
        yield text
    finally:
        text.blocks = iter(())  # They refer to the stream, and the cycle would keep its head.
        if text.assumed:
            warn(text.name, f"it is not UTF-8, so {text.encoding} was assumed. {REMEDY}")
        if text.bad_lines:
            warn(text.name, f"replaced bytes that are not valid text. {REMEDY}", text.bad_lines)
