"""More text for a model to label, made by altering real text. It need not keep its meaning."""

import random
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from alberti.data import Example
from alberti.data.examples.tags import UNSPACED
from alberti.tasks import Task

_WORD = re.compile(rf"[{UNSPACED}]\s*|[^\s{UNSPACED}]+\s*")  # with the space after it
CHANGED = 0.15  # the share of words that are dropped or replaced


def altered_copies(task: Task, real: Sequence[Example], count: int, seed: int) -> Iterator[Example]:
    alters_pairs = task.head_kind in ("sequence", "pool")
    return islice(augmented(real, seed, pairs=alters_pairs), max(0, count))


def augmented(examples: Sequence[Example], seed: int, *, pairs: bool) -> Iterator[Example]:
    """Altered copies of each example in turn, without end. `pairs` alters second texts too."""
    chance = random.Random(seed)
    while examples:
        for example in examples:
            other = chance.choice(examples)
            text, pair = example.text, example.pair
            if pairs and pair and chance.random() < 0.5:
                pair = _altered(pair, other.pair or "", chance)
            else:
                text = _altered(text, other.text, chance)
            yield Example(text, pair, options=example.options)


def _altered(text: str, other: str, chance: random.Random) -> str:
    words, others = spaced_words(text), spaced_words(other)
    way = ("crop", "drop", "replace", "splice")[chance.randrange(4)]
    if way == "crop":
        words = _part(words, chance)
    elif way == "drop":
        words = [word for word in words if chance.random() > CHANGED]
    elif way == "replace":
        words = [chance.choice(others) if chance.random() < CHANGED else w for w in words]
    else:
        words = [*_part(words, chance), *_part(others, chance)]
    return "".join(words).strip() or text


def spaced_words(text: str) -> list[str]:
    """The text's words or Chinese characters, each with the space after it, to be joined again."""
    return _WORD.findall(text if re.match(f"[{UNSPACED}]", text[-1:]) else f"{text} ") or [""]


def _part(words: list[str], chance: random.Random) -> list[str]:
    count = max(1, round(len(words) * chance.uniform(0.25, 0.8)))
    start = chance.randint(0, len(words) - count)
    return words[start : start + count]
