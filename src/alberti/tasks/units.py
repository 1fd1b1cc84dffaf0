"""The units that a tagger tags: runs of letters, single Chinese characters and single symbols.

Each is read at its first token. They come from the text alone, so training and prediction see the
same ones.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from alberti.data.examples.tags import UNSPACED
from alberti.tasks.parts.answering import Item
from alberti.text import Pieces, Tokenizer, window_starts
from alberti.text.vocabularies import EMOJI, EMOJI_MARKS

# The runtime gets these classes of characters as a table, and has the patterns in its units.c.
LETTER, SYMBOL = rf"[^\W_{UNSPACED}]", r"[^\w\s]"
MARK = r"[\u0300-\u036f\u20d0-\u20ff\ufe00-\ufe0f\U0001f3fb-\U0001f3ff]"  # accents, skin tones
EMOJI_PART, EMOJI_MARK = rf"[{EMOJI}\u200d\U000e0020-\U000e007f]", f"[{EMOJI_MARKS}]"
LINE_BREAK = "[\n\v\f\r\x85\u2028\u2029]"

UNIT = re.compile(rf"(?:{LETTER}{MARK}*)+|\S(?:{MARK}|\u200d{SYMBOL})*")
EMOJI_RUN = re.compile(rf"(?:.{EMOJI_MARK}++|{EMOJI_PART})++")
BREAK = re.compile(LINE_BREAK)

Place = tuple[int, int]


class Unit(NamedTuple):
    start: int
    end: int
    first: int  # the index of its first token or, in a word, of its first unit
    after_break: bool = False  # whether it follows a line break that the model cannot see


def in_windows(
    text: str, pieces: Pieces, tokenizer: Tokenizer, max_length: int, *, truncate: bool
) -> Item:
    """A text as a tagger's windows. They read each unit's first token; the layout lists units."""
    units = grouped(pieces.offsets, [match.span() for match in UNIT.finditer(text)])
    if not tokenizer.is_byte_level and BREAK.search(text):
        units[1:] = [
            unit._replace(after_break=bool(BREAK.search(text, before.end, unit.start)))
            for before, unit in pairwise(units)
        ]
    room = max_length - 2
    long = len(pieces.ids) > room
    starts = window_starts(len(pieces.ids), room, room * 3 // 4)
    starts = tokenizer.truncated(starts, 1) if truncate else starts
    # Windows overlap, and a unit is read in the one that gives it context on both sides.
    borders = [
        starts[0],
        *((a + room + b) // 2 for a, b in pairwise(starts)),
        starts[-1] + room,
    ]
    firsts = [unit.first for unit in units]
    cuts = [bisect_left(firsts, border) for border in borders]
    windows = [
        tokenizer.join(pieces.ids[start : start + room])._replace(
            reads=[1 + first - start for first in firsts[a:b]]
        )
        for start, (a, b) in zip(starts, pairwise(cuts), strict=True)
        if a < b
    ]
    return Item(
        windows or [tokenizer.join([])],
        truncated=long and truncate,
        windowed=long and not truncate,
        layout=units[cuts[0] : cuts[-1]],
    )


def grouped(parts: Sequence[Place], wholes: Sequence[Place]) -> list[Unit]:
    """Gather parts by the wholes that they lie in. Wholes that share a part become one."""
    starts = [start for start, _ in wholes]
    groups: list[Unit] = []
    for index, (start, end) in enumerate(parts):
        first, last = bisect_right(starts, start) - 1, bisect_left(starts, end) - 1
        if first < 0 or wholes[first][1] <= start:  # The part starts in a gap.
            first += 1
        if start == end or first > last:
            continue
        if groups and wholes[first][0] < groups[-1].end:
            groups[-1] = groups[-1]._replace(end=max(groups[-1].end, wholes[last][1]))
        else:
            groups.append(Unit(wholes[first][0], wholes[last][1], index))
    return groups
