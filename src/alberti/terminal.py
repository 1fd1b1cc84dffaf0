"""Users' text on a terminal: made harmless, and broken into lines between its words."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import TextIO

from rich.cells import cell_len, chop_cells

PROSE_WIDTH = 100  # Longer lines are hard to read, however wide the terminal is.

# Chinese and Japanese have no spaces. A line may end at any of their characters, but it may not
# end with an opening mark or start with a closing one.
_UNSPACED = "\u3001-\u30ff\u3400-\u9fff\uff01-\uff60\U00020000-\U0003ffff"
_OPENING, _CLOSING = r"(\[“‘（《「『【", r")\]”’）》」』】，。、；：！？…～,.;:!?%"
_BETWEEN_WORDS = re.compile(
    rf"(?<= )(?! )|(?:(?<=[{_UNSPACED}])|(?=[{_UNSPACED}]))(?<![{_OPENING}])(?![ \xa0{_CLOSING}])"
)
_WITHIN_NAMES = re.compile(r"(?<=[^\W_][_/\\-])")
# Control characters, lone surrogates, and marks that reverse the rest of a line.
_HARMFUL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """The text on one line, with nothing in it that could drive the terminal."""
    return _escaped(re.sub(r"\s", " ", text))


def words(text: str) -> list[str]:
    """The parts between which a line may end. Each keeps the spaces that follow it."""
    return [word for word in _BETWEEN_WORDS.split(text) if word]


def line_starts(text: str, width: int, *, fold: bool = True) -> list[int]:
    """Where each line after the first begins. `width` is in cells; a Chinese character takes two.

    A word that is wider than a line is broken only if `fold`.
    """
    starts, place, used = [], 0, 0
    for word in words(text):
        for part in _parts(word, width) if fold else [word]:
            if used and used + cell_len(part.rstrip()) > width:
                starts.append(place)
                used = 0
            place, used = place + len(part), used + cell_len(part)
    return starts


def print_message(message: str, stream: TextIO) -> None:
    """A message is one line, which may have a blank line and a listing under it.

    Lines are broken only on a terminal, and never within a path, which may be copied.
    """
    first, gap, listing = message.partition("\n\n")
    lines = [first, *(["", *listing.split("\n")] if gap else [])]
    if stream.isatty():
        from rich.console import Console

        width = min(PROSE_WIDTH, Console(file=stream).width)
        print(*(_wrapped(line, width) for line in lines), sep="\n", file=stream, flush=True)
    else:  # A log is shown on a terminal sooner or later.
        print(*map(_escaped, lines), sep="\n", file=stream, flush=True)


def _escaped(text: str) -> str:
    return _HARMFUL.sub(lambda found: ascii(found[0])[1:-1], text)


def _wrapped(line: str, width: int) -> str:
    text = printable(line).lstrip()
    indent = " " * (len(line) - len(line.lstrip()))
    bounds = [0, *line_starts(text, width - len(indent), fold=False), len(text)]
    return "\n".join(indent + text[start:end].rstrip() for start, end in pairwise(bounds))


def _parts(word: str, width: int) -> Iterator[str]:
    """A name such as `card_not_working` is broken after its marks, if that is enough."""
    if cell_len(word.rstrip()) <= width:
        yield word
        return
    for part in filter(None, _WITHIN_NAMES.split(word)):
        bare = part.rstrip()
        *first, last = chop_cells(bare, max(2, width)) or [""]
        yield from (*first, last + part[len(bare) :])
