"""Which texts are copies of each other: exactly, by a fingerprint, or nearly, by a sketch.

Model folders store both in place of the texts, so a change here hides leaks from saved models.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import dropwhile, product

import numpy as np

from alberti.checkpoint import SplitRecord
from alberti.data.example import Example
from alberti.data.examples.tags import UNSPACED

# A sketch is a MinHash with one byte for each minimum. Two texts agree in about the share of
# their bytes that they have in common of their runs of eight bytes.
SKETCH_BYTES, BAND_BYTES, LEAST_AGREEING = 16, 4, 12
# In letters, of which a Chinese character counts as three. In a shorter text any word may matter.
SHORT_TEXT = 80
# In bytes. A shorter message may need its hashtags, as "feeling #happy" does. Its sketch ends in a
# hash of them, so that it is a copy of the bare message, but not of one with other hashtags.
SHORTEST_MESSAGE, HASHTAG_BYTES = 12, 4

_FORWARDING = re.compile(r"\brt\b(?: @[!-~]+)?|^(?:(?:re|fwd?): ?)+")
_LINK = r"<?https?://|www\.|(?<![a-z0-9.-])[a-z0-9.-]+\.[a-z]{2,}/"  # also t.co/abc
_ADDITIONS = re.compile(rf"(?:{_LINK}|(?:\bvia |(?<!\w))@)[!-~]+")
_MARK = (
    r"[.,!?;:\"'*~|\-¡¿«»\u060c\u061f\u06d4\u0964\u200b\u2013-\u201f\u3001\u3002\u300c-\u3011]"
    r"|(?<![:;=-])[()\[\]]"  # The bracket of a smiley is no mere mark.
)
_MARKS, _HASHTAG_OR_MARKS = re.compile(_MARK), re.compile(rf"(?:{_MARK})*+(?:#.*)?")
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # odd, with well-mixed bits
_STARTS = np.arange(SKETCH_BYTES, dtype=np.uint64) << np.uint64(60)


def fingerprint(example: Example) -> str:
    """A hash of the texts that ignores case, white space and Unicode form."""
    # Folding leaves no line break, so the boundary between the two texts is unambiguous.
    return _hash(f"{fold(example.text)}\n{fold(example.pair or '')}").hex()[:16]


def sketch(example: Example) -> str:
    """In hexadecimal. Pairs agree in a byte only where both of their texts do."""
    message, hashtags = _message(example.text)
    own = _sketch(message)
    if example.pair:
        message, more = _message(example.pair)
        own, hashtags = own ^ _sketch(message)[::-1], hashtags + more
    ending = _hash(" ".join(hashtags))[:HASHTAG_BYTES] if hashtags else b""
    return (own.tobytes() + ending).hex()


class NearCopies:
    """A set of sketches that finds the near copies of one in constant time.

    A sketch is compared only with the first one that shares each band of it, and whose hashtags
    are the same or missing on one side.
    """

    def __init__(self, sketches: Iterable[str] = ()) -> None:
        self._all: set[str] = set()  # Bands alone can miss an exact copy among filled-in forms.
        self._first: dict[tuple[str, str | None], str] = {}  # by band and hashtags, or None for any
        for each in sketches:
            self._add(each)

    def of(self, own: str) -> set[str]:
        keys = product(_bands(own), ("", _hashtags(own) or None))
        others = {self._first[key] for key in keys if key in self._first} | ({own} & self._all)
        return {other for other in others if _agreeing(own, other) >= LEAST_AGREEING}

    def add_if_new(self, own: str) -> bool:
        if is_new := not self.of(own):
            self._add(own)
        return is_new

    def _add(self, own: str) -> None:
        self._all.add(own)
        for key in product(_bands(own), (_hashtags(own), None)):
            self._first.setdefault(key, own)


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


def _message(text: str) -> tuple[str, list[str]]:
    """The text without punctuation, links, mentions, "RT" or the hashtags at its ends.

    Beside it are as many of those hashtags as a short message may need. A text that has nothing
    but additions keeps them.
    """
    folded = fold(text)
    own = _FORWARDING.sub(" ", folded)
    words = (tagged := _ADDITIONS.sub(" ", own)).split()
    for _ in ("end", "start"):
        words = [*dropwhile(_HASHTAG_OR_MARKS.fullmatch, reversed(words))]
    if not (message := _without_marks(" ".join(words))):
        return _without_marks(tagged) or _without_marks(own) or folded, []
    hashtags: list[str] = []
    for word in filter(_HASHTAG_OR_MARKS.fullmatch, tagged.split()):
        if len(_encoded(" ".join([message, *hashtags]))) >= SHORTEST_MESSAGE:
            break
        hashtags += _without_marks(word).split()
    return message, hashtags


def _without_marks(text: str) -> str:
    return " ".join(_MARKS.sub(" ", text).split())


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _hash(text: str) -> bytes:
    return hashlib.sha256(_encoded(text)).digest()


def _sketch(message: str) -> np.ndarray:
    if len(message) + 2 * len(re.findall(f"[{UNSPACED}]", message)) < SHORT_TEXT:
        return np.frombuffer(_hash(message)[:SKETCH_BYTES], np.uint8)
    encoded = _encoded(message)
    runs = np.ndarray(len(encoded) - 7, "<u8", encoded, strides=1)
    hashes = np.sort(runs * _MULTIPLIER)
    # The first hash after each of 16 points does for the least under each of 16 hash functions.
    least = hashes.take(hashes.searchsorted(_STARTS), mode="wrap")
    return (least >> np.uint64(36)).astype(np.uint8)


def _bands(own: str) -> list[str]:
    return [own[2 * at : 2 * (at + BAND_BYTES)] for at in range(0, SKETCH_BYTES, BAND_BYTES)]


def _hashtags(own: str) -> str:
    return own[2 * SKETCH_BYTES :]


def _agreeing(own: str, other: str) -> int:
    return sum(own[at : at + 2] == other[at : at + 2] for at in range(0, 2 * SKETCH_BYTES, 2))
