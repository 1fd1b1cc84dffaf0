"""Tags on words, in any of the usual schemes, and the entities that they mark."""

import re
from collections.abc import Sequence
from itertools import pairwise

from alberti.data.columns.profile import mostly
from alberti.data.example import Span

TAG = re.compile(r"O|[BIESLUM][-_]\S.*")
BARE = frozenset("BIES")  # the tags of a file with one type of entity
UNSPACED = r"\u3001-\u30ff\u3400-\u9fff\uff01-\uff65\U00020000-\U0003ffff"  # with their punctuation

_UNSPACED = re.compile(f"[{UNSPACED}]")


def is_tag(value: str) -> bool:
    """Whether a value says by its form that it is a tag."""
    return value in BARE or (" " not in value and bool(TAG.fullmatch(value)))


def column_of_tags(columns: Sequence[Sequence[str]]) -> int | None:
    """The last one, unless it only adds nested or predicted entities to an earlier one's."""
    found, types = None, {""}
    for at, column in enumerate(columns):
        own = {tag[2:] for tag in column if tag != "O"}
        if mostly(is_tag, column) and (found is None or (own and own.isdisjoint(types))):
            found, types = at, own
    return found


def plain_prefix(tags: Sequence[str]) -> str:
    """The prefix that a file's tags lack, or "" if they have their own.

    Among many `O`, neighbours such as `LOCATION LOCATION` are one entity. Parts of speech have
    no `O`, and each word is a span.
    """
    typed = [tag for tag in tags if tag != "O"]
    if sum(tag in BARE or bool(TAG.fullmatch(tag)) for tag in typed) * 2 >= len(typed):
        return ""
    return "I-" if (len(tags) - len(typed)) * 5 >= len(tags) else "S-"


def split_tag(tag: str) -> tuple[str, str]:
    """A word's place in its entity, such as B, and the entity's type."""
    return (tag[0], tag[2:]) if TAG.fullmatch(tag) else ("I", tag)


def tagged_runs(tags: Sequence[str]) -> list[Span]:
    """Entities as ranges of words, from IOB1, BIO, BIOES, BILOU or BMES tags.

    As in the CoNLL script and seqeval, an inside tag that continues nothing begins an entity.
    """
    runs: list[Span] = []
    continues = None  # the type that the next word may go on with
    for index, tag in enumerate(tags):
        if tag == "O":
            continues = None
            continue
        place, kind = split_tag(tag)
        if place in "BSU" or kind != continues:
            runs.append(Span(index, index + 1, kind))
        else:
            runs[-1] = runs[-1]._replace(end=index + 1)
        continues = None if place in "ESLU" else kind
    return runs


def join_words(words: Sequence[str]) -> tuple[str, tuple[tuple[int, int], ...]]:
    """The text as it would be written, with no spaces in Chinese, and where each word lies."""
    by_character = all(len(word) <= 1 for word in words) and (
        " " in words or any(map(_UNSPACED.match, words))
    )
    parts: list[str] = []
    places, end = [], 0
    for before, word in pairwise(["", *words]):
        tight = not parts or by_character or _UNSPACED.search(before[-1:] + word[:1])
        parts.append(word if tight else f" {word}")
        end += len(parts[-1])
        places.append((end - len(word), end))
    return "".join(parts), tuple(places)
