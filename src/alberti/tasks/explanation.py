"""Each word's weight in an answer: how far its log-odds fall when the word is left out.

A probability would saturate, and give a sure answer's words only noise. A regression has its value.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from alberti.data import Example
from alberti.data.examples.tags import UNSPACED
from alberti.errors import UsageError
from alberti.tasks import Item, Task
from alberti.tasks.parts.answering import Explainable, WordWeight
from alberti.tasks.regress import Regress

# The model reads an input again for each word, so the work grows with the square of its length.
# An input that would take more tokens than this is left out a phrase at a time instead.
TOKEN_BUDGET = 16_384
MIN_PHRASES = 8
CHARACTERS_A_TOKEN = 8  # More than ordinary text has.
FAINTEST = 0.1  # A smaller strength is noise: leaving out "the" can move an answer by as much.
NO_WORD_DECIDES = "No single word decides: leaving out any one barely moves the answer."

_WORD = re.compile(r"c\+*|w[w+]*(?:-w[w+]*)*|s[s+]*")  # over the characters' `_kind`s


class Phrase(NamedTuple):
    """Characters that are left out together: one word, or several in a long input."""

    field: Literal["text", "pair"]
    start: int
    end: int


def check_explainable(task: Task) -> None:
    if not isinstance(task, Explainable):
        raise UsageError(
            f"--explain does not apply to the task {task.name}. It is for a model with one answer "
            "for a whole text: classify, multilabel, regress or choice."
        )


def reading_cost(example: Example, item: Item) -> int:
    """The cost of one reading in tokens. Blanks give none, but still have to be tokenized."""
    question = len(example.text) * max(1, len(example.options))  # It is read with each option.
    characters = question + len(example.pair or "") + sum(map(len, example.options))
    return max(1, item.size, characters // CHARACTERS_A_TOKEN)


def omissions(example: Example, item: Item) -> list[Example]:
    """The example without each of its phrases in turn, and last without any text."""
    blank = replace(example, text="", pair=example.pair and "")
    return [*(without(example, phrase) for phrase in phrases(example, item)), blank]


def explained(
    task: Task,
    answer: Any,
    example: Example,
    item: Item,
    outputs: np.ndarray,
    omitted: Sequence[np.ndarray],
) -> Any:
    """The answer with its explanation. `omitted` holds the outputs for each of the `omissions`."""
    assert isinstance(task, Explainable)
    whole, *partial, blank = task.support(outputs, [outputs, *omitted]).tolist()
    weights = [whole - rest for rest in partial]
    # A weight is judged against the answer's lead: over even odds, or over a blank text's value.
    # A lead counts as at least 1 in log-odds, or as the labels' spread. Otherwise an answer near a
    # tie, or a neutral text, would magnify the noise.
    neutral, least = (blank, task.typical_change) if isinstance(task, Regress) else (0, 1)
    scale = max([least, abs(whole - neutral), *map(abs, weights)])
    words: dict[str, list[WordWeight]] = {"text": [], "pair": []}
    for (field, start, end), weight in zip(phrases(example, item), weights, strict=True):
        strength = abs(weight) / scale if abs(weight) > FAINTEST * scale else 0.0
        text = getattr(example, field)[start:end]
        words[field].append(WordWeight(text, start, end, weight, strength))
    is_decided = any(word.strength for word in words["text"] + words["pair"])
    # Some questions of one file have a passage and others none, but all get the same columns.
    has_pair = example.pair is not None or task.head_kind == "choice"
    return replace(
        answer,
        explanation=words["text"],
        pair_explanation=words["pair"] if has_pair else None,
        explanation_note="" if is_decided else NO_WORD_DECIDES,
    )


def phrases(example: Example, item: Item) -> list[Phrase]:
    """Every word, or as many runs of neighbouring words as the budget allows."""
    first, second = _words(example.text), _words(example.pair or "")
    allowed = max(MIN_PHRASES, TOKEN_BUDGET // reading_cost(example, item))
    # The shorter text of a pair, such as a query, gets up to half. The longer one gets the rest.
    for_first = min(len(first), max(allowed // 2, allowed - len(second)))
    return [
        *(Phrase("text", *span) for span in _merged(first, for_first)),
        *(Phrase("pair", *span) for span in _merged(second, allowed - for_first)),
    ]


def without(example: Example, phrase: Phrase) -> Example:
    """The example without a phrase. No spaces double and no words join, which changes tokens."""
    text = getattr(example, phrase.field)
    before, after = text[: phrase.start], text[phrase.end :]
    if not before or before[-1].isspace():
        after = after.lstrip()
    if not after:
        before = before.rstrip()
    gap = " " if re.fullmatch("[w+]w", "".join(map(_kind, before[-1:] + after[:1]))) else ""
    changes: dict[str, Any] = {phrase.field: before + gap + after}
    return replace(example, **changes)


def _words(text: str) -> list[tuple[int, int]]:
    """The spans of the words. Punctuation is skipped: leaving it out only makes a text odd."""
    return [match.span() for match in _WORD.finditer("".join(map(_kind, text)))]


@lru_cache(maxsize=2**14)
def _kind(character: str) -> str:
    """One letter for `_WORD`: w in a word, c a word by itself, s an emoji, + a mark, - a joiner."""
    category = unicodedata.category(character)
    if category[0] in "LN":  # In Chinese and Japanese, each character is a word.
        return "c" if re.match(f"[{UNSPACED}]", character) else "w"
    if category[0] == "M" or character in "\u200c\u200d\xad🏻🏼🏽🏾🏿":  # part of what precedes it
        return "+"
    if category in ("So", "Cn"):  # emoji, including those that are newer than this Python
        return "s"
    return "-" if character in "-'’" else " "


def _merged(words: list[tuple[int, int]], most: int) -> list[tuple[int, int]]:
    if len(words) <= most:
        return words
    bounds = (len(words) * number // most for number in range(most + 1))
    return [(words[start][0], words[stop - 1][1]) for start, stop in pairwise(bounds)]
