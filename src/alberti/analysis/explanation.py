"""Each word's weight in an answer: how far the answer's score falls when the word is left out."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from alberti.data import Example
from alberti.data.examples.tags import UNSPACED
from alberti.errors import UsageError
from alberti.tasks import Item, Task
from alberti.tasks.parts.answering import Explainable, WordWeight

# The model reads an input again for each word, so the work grows with the square of its length.
# An input that would take more tokens than this is left out a phrase at a time instead.
TOKEN_BUDGET = 16_384
MIN_PHRASES = 8

_PUNCTUATION = r"!-/:-@\[-`{-~¡«»¿،؟।\u2010-\u205e"
_LETTER = rf"[^\s{UNSPACED}{_PUNCTUATION}]"  # Unlike \w, this takes vowel signs and emoji.
_WORD = re.compile(rf"[{UNSPACED}]|{_LETTER}+(?:[-'’]{_LETTER}+)*|[{_PUNCTUATION}]+")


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


def omissions(example: Example, item: Item) -> list[Example]:
    """The example without each of its phrases in turn."""
    return [without(example, phrase) for phrase in phrases(example, item)]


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
    whole, *partial = task.support(outputs, [outputs, *omitted])
    weights: dict[str, list[WordWeight]] = {"text": [], "pair": []}
    for (field, start, end), rest in zip(phrases(example, item), partial, strict=True):
        words = getattr(example, field)[start:end]
        weights[field].append(WordWeight(words, start, end, float(whole - rest)))
    # Some questions of one file have a passage and others none, but all get the same columns.
    has_pair = example.pair is not None or task.head_kind == "choice"
    return replace(
        answer, explanation=weights["text"], pair_explanation=weights["pair"] if has_pair else None
    )


def phrases(example: Example, item: Item) -> list[Phrase]:
    """Every word, or as many runs of neighbouring words as the budget allows."""
    first = [match.span() for match in _WORD.finditer(example.text)]
    second = [match.span() for match in _WORD.finditer(example.pair or "")]
    allowed = max(MIN_PHRASES, TOKEN_BUDGET // item.size)
    # The shorter text of a pair, such as a query, gets up to half. The longer one gets the rest.
    for_first = min(len(first), max(allowed // 2, allowed - len(second)))
    return [
        *(Phrase("text", *span) for span in _merged(first, for_first)),
        *(Phrase("pair", *span) for span in _merged(second, allowed - for_first)),
    ]


def without(example: Example, phrase: Phrase) -> Example:
    """No double space is left, and no two words run together, since either changes the tokens."""
    text = getattr(example, phrase.field)
    before, after = text[: phrase.start], text[phrase.end :]
    if not before or before[-1].isspace():
        after = after.lstrip()
    if not after:
        before = before.rstrip()
    gap = " " if re.fullmatch(_LETTER * 2, before[-1:] + after[:1]) else ""
    changes: dict[str, Any] = {phrase.field: before + gap + after}
    return replace(example, **changes)


def _merged(words: list[tuple[int, int]], most: int) -> list[tuple[int, int]]:
    if len(words) <= most:
        return words
    bounds = (len(words) * number // most for number in range(most + 1))
    return [(words[start][0], words[stop - 1][1]) for start, stop in pairwise(bounds)]
