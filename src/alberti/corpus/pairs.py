"""Pairs of segments, drawn from a store as they are needed."""

import random
from typing import NamedTuple

from alberti.corpus.store import Split

SHORT_SHARE = 0.1  # of examples get a shorter target, as texts in fine-tuning are


class Pair(NamedTuple):
    first: list[int]
    second: list[int]
    label: int | None  # 0 if the second follows the first, 1 if not; None for a single sentence


class Pairs:
    """Example n comes from the nth stretch of the split's tokens, so an epoch covers all of it."""

    def __init__(self, split: Split, length: int, specials: int = 3) -> None:
        """Examples of up to `length` tokens, of which `specials` are added to the text."""
        self._split, self._room = split, length - specials
        tokens, documents = len(split.tokens), len(split.documents) - 1
        self.count = max(tokens // self._room, documents)
        self.size = min(length, specials + 2 * tokens // self.count)  # an example's most tokens

    def draw(self, number: int, kind: str, rng: random.Random) -> Pair:
        """`kind` is `sop`, `nsp` or `none`."""
        split = self._split
        target = rng.randint(2, self._room) if rng.random() < SHORT_SHARE else self._room
        place = int((number + rng.random()) * len(split.tokens) / self.count)
        document, start, stop = self._gather(place, target, 2)
        if stop - start < 2:
            return Pair(self._cut(start, stop, target, rng), [], None)
        middle = rng.randint(start + 1, stop - 1)
        label = int(kind != "none" and rng.random() < 0.5)
        segments = [(start, middle), (middle, stop)]
        if label and kind == "sop":
            segments.reverse()
        elif label:
            # The random segment is as long as the true one, so that its length is no clue.
            wanted, (low, high) = self._length(middle, stop), self._span(document)
            if high - low == len(split.tokens):
                return Pair(self._cut(start, stop, target, rng), [], None)
            place = rng.randrange(len(split.tokens) - (high - low))
            if place >= low:  # It must come from another document.
                place += high - low
            segments[1] = self._gather(place, wanted, 1)[1:]
        a, b = (self._length(*segment) for segment in segments)
        shorter = min(a, b, target // 2) if a + b > target else min(a, b)
        rooms = (target - shorter, shorter) if a > b else (shorter, target - shorter)
        first, second = (self._cut(*s, room, rng) for s, room in zip(segments, rooms, strict=True))
        return Pair(first, second, None if kind == "none" else label)

    def _gather(self, place: int, target: int, fewest: int) -> tuple[int, int, int]:
        """The document of the token at `place`, and its sentences from there that fit `target`."""
        starts = self._split.sentences
        start = int(starts.searchsorted(min(place, starts[-1] - 1), "right")) - 1
        document = int(self._split.documents.searchsorted(start, "right")) - 1
        low, high = self._split.documents[document : document + 2].tolist()
        stop = int(starts.searchsorted(starts[start] + target, "right")) - 1
        stop = min(high, max(stop, start + fewest))
        if stop == high:  # At the document's end, earlier sentences fill the room that is left.
            earliest = int(starts.searchsorted(starts[stop] - target))
            start = max(low, min(start, stop - fewest, earliest))
        return document, start, stop

    def _span(self, document: int) -> list[int]:
        return self._split.sentences[self._split.documents[document : document + 2]].tolist()

    def _length(self, start: int, stop: int) -> int:
        return int(self._split.sentences[stop] - self._split.sentences[start])

    def _cut(self, start: int, stop: int, room: int, rng: random.Random) -> list[int]:
        """Truncate at both ends, so that the place of a broken sentence is no clue to the order."""
        length = self._length(start, stop)
        begin = self._split.sentences[start] + rng.randint(0, max(0, length - room))
        return self._split.tokens[begin : begin + min(length, room)].tolist()
