"""Which encoding some bytes are in."""

import codecs
import functools
import re

from alberti.errors import DataError

UTF8, WESTERN = "utf-8", "windows-1252"

_MARKS = {  # UTF-32 comes first, because its mark begins with that of UTF-16
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: UTF8,
}
_SAMPLE = 1 << 16
_HIGH_BYTE = re.compile(rb"[\x80-\xff]")
_ESCAPED = re.compile("[\udc80-\udcff]")
_NON_ASCII_RUN = re.compile(r"[^\x00-\x7f]+")


def marked_encoding(head: bytes) -> str | None:
    return next((name for mark, name in _MARKS.items() if head.startswith(mark)), None)


def unmarked_utf16(head: bytes) -> str | None:
    """Find UTF-16 by its zero bytes, which all fall on one side of each pair."""
    sample = head[:_SAMPLE]
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if max(even, odd) < max(2, len(sample) // 100) or min(even, odd) * 2 > max(even, odd):
        return None
    encoding, zeros = ("utf-16-le", odd) if odd > even else ("utf-16-be", even)
    breaks = sum(map(sample.decode(encoding, "replace").count, "\r\n"))
    # Chinese has few zero bytes, but has them at least beside every line break.
    by_breaks = breaks > 0 and breaks * 4 > sample.count(b"\n")
    return encoding if zeros * 4 > len(sample) or by_breaks else None


def guess_encoding(data: bytes, name: str) -> str:
    """Choose among UTF-8, GB18030, Big5 and Windows-1252, for bytes that are not all ASCII."""
    first = _HIGH_BYTE.search(data)
    sample = data[first.start() if first else 0 :][:_SAMPLE]
    text = sample.decode(UTF8, "surrogateescape")
    invalid = len(_ESCAPED.findall(text))
    valid = sum(map(len, _NON_ASCII_RUN.findall(text))) - invalid
    if valid >= invalid:  # other encodings are valid UTF-8 only here and there, by chance
        return UTF8
    share, chinese = max((_chinese_share(sample, name), name) for name in ("gb18030", "big5"))
    if share >= 0.7:
        return chinese
    runs = [len(run) for run in _NON_ASCII_RUN.findall(sample.decode("latin-1"))]
    if sum(runs) < 12 or sum(run for run in runs if run > 3) * 2 < sum(runs):
        return WESTERN  # accents come singly; other alphabets come in whole words
    raise DataError(
        f"{name} is not in UTF-8, UTF-16, Windows-1252, GB18030 or Big5. Save it as UTF-8, "
        f"or name its encoding with --encoding{_suggestion(sample)}."
    )


def codec_for(encoding: str) -> str:
    # What Windows calls Big5 has a few more characters than Python's codec of that name.
    return "cp950" if encoding.lower() == "big5" else encoding


def _chinese_share(sample: bytes, encoding: str) -> float:
    """The share of everyday characters in a row: a wrong codec gives rare or lonely ones."""
    runs = _NON_ASCII_RUN.findall(sample.decode(codec_for(encoding), "replace"))
    common = sum(sum(map(_is_everyday, run)) for run in runs if len(run) > 1)
    return common / max(1, sum(map(len, runs)))


@functools.cache
def _is_everyday(character: str) -> bool:
    # Both standards put their punctuation and their frequent characters in blocks of their own.
    simplified = character.encode("gb2312", "ignore")
    return (
        b"\xa1\xa1" <= simplified <= b"\xa3\xfe"
        or b"\xb0\xa1" <= simplified <= b"\xd7\xf9"
        or b"\xa4\x40" <= character.encode("big5", "ignore") <= b"\xc6\x7e"
    )


def _suggestion(sample: bytes) -> str:
    from charset_normalizer import from_bytes  # slow to import, and seldom needed

    match = from_bytes(sample).best()
    return f" (it may be {match.encoding})" if match else ""
