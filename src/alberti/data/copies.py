"""Which texts are copies of each other: exactly, by a fingerprint, or nearly, by a sketch.

Model folders store both in place of the texts, so a change here hides leaks from saved models.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import dropwhile

import numpy as np

from alberti.checkpoint import SplitRecord
from alberti.data.example import Example
from alberti.data.examples.tags import UNSPACED

# A sketch is a MinHash with one byte for each minimum. Two texts agree in about the share of
# their bytes that they have in common of their runs of eight bytes.
SKETCH_BYTES, BAND_BYTES, LEAST_AGREEING = 16, 4, 12
# In letters, of which a Chinese character counts as three. In a shorter text any word may matter.
SHORT_TEXT = 80
SHORTEST_MESSAGE = 12  # bytes. If its additions leave less, they are what the text says.

_FORWARDING = re.compile(r"\brt\b(?: @[!-~]+)?|^(?:(?:re|fwd?): ?)+")
_LINK = r"<?https?://|www\.|(?<![a-z0-9.-])[a-z0-9.-]+\.[a-z]{2,}/"  # also t.co/abc
_ADDITIONS = re.compile(rf"(?:{_LINK}|(?:\bvia |(?<!\w))@)[!-~]+")
_MARK = (
    r"[.,!?;:\"'*~|\-¡¿«»\u060c\u061f\u06d4\u0964\u200b\u2013-\u201f\u3001\u3002\u300c-\u3011]"
    r"|(?<![:;=-])[()\[\]]"  # The bracket of a smiley is no mere mark.
)
_MARKS, _HASHTAG_OR_MARKS = re.compile(_MARK), re.compile(rf"(?:{_MARK})*+(?:#.*)?")
_UNSPACED = re.compile(f"[{UNSPACED}]")
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # odd, with well-mixed bits
_STARTS = np.arange(SKETCH_BYTES, dtype=np.uint64) << np.uint64(60)


def fingerprint(example: Example) -> str:
    """A hash of the texts that ignores case, white space and Unicode form."""
    # Folding leaves no line break, so the boundary between the two texts is unambiguous.
    folded = f"{fold(example.text)}\n{fold(example.pair or '')}"
    return hashlib.sha256(folded.encode(errors="surrogatepass")).hexdigest()[:16]


def sketch(example: Example) -> str:
    """In hexadecimal. Pairs agree in a byte only where both of their texts do."""
    own = _sketch(example.text)
    return (own ^ _sketch(example.pair)[::-1] if example.pair else own).tobytes().hex()


class NearCopies:
    """Finds a near copy among the sketches that it was given, in constant time.

    A sketch is compared only with the first one that shares each band of it.
    """

    def __init__(self, sketches: Iterable[str] = ()) -> None:
        self._first: dict[str, str] = {}
        for each in sketches:
            self.add(each)

    def add(self, own: str) -> None:
        for band in _bands(own):
            self._first.setdefault(band, own)

    def of(self, own: str) -> set[str]:
        others = {self._first[band] for band in _bands(own) if band in self._first}
        return {other for other in others if _agreeing(own, other) >= LEAST_AGREEING}


def trained_on(record: SplitRecord, examples: Sequence[Example]) -> list[bool]:
    """For each row, whether it or a near copy trained the model. Those that it held out did not."""
    if not record.train:
        return [False] * len(examples)
    near = NearCopies(sorted(record.sketches))
    return [
        key in record.train or (key not in record.valid and bool(near.of(sketch(example))))
        for key, example in zip(map(fingerprint, examples), examples, strict=True)
    ]


def fold(text: str) -> str:
    """Without differences of case, white space and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _message(text: str) -> str:
    """The text without punctuation, links, mentions, "RT" or the hashtags at its ends."""
    folded = fold(text)
    own = _FORWARDING.sub(" ", folded)
    words = _ADDITIONS.sub(" ", own).split()
    for _ in ("end", "start"):
        words = [*dropwhile(_HASHTAG_OR_MARKS.fullmatch, reversed(words))]
    for kept in (" ".join(words), own):
        message = " ".join(_MARKS.sub(" ", kept).split())
        if len(message.encode(errors="surrogatepass")) >= SHORTEST_MESSAGE:
            break
    return message or folded


def _sketch(text: str) -> np.ndarray:
    message = (characters := _message(text)).encode(errors="surrogatepass")
    if len(characters) + 2 * len(_UNSPACED.findall(characters)) < SHORT_TEXT:
        return np.frombuffer(hashlib.sha256(message).digest()[:SKETCH_BYTES], np.uint8)
    runs = np.ndarray(len(message) - 7, "<u8", message, strides=1)
    hashes = np.sort(runs * _MULTIPLIER)
    # The first hash after each of 16 points does for the least under each of 16 hash functions.
    least = hashes.take(hashes.searchsorted(_STARTS), mode="wrap")
    return (least >> np.uint64(36)).astype(np.uint8)


def _bands(own: str) -> list[str]:
    return [own[2 * at : 2 * (at + BAND_BYTES)] for at in range(0, SKETCH_BYTES, BAND_BYTES)]


def _agreeing(own: str, other: str) -> int:
    return sum(own[at : at + 2] == other[at : at + 2] for at in range(0, 2 * SKETCH_BYTES, 2))
