"""Which sentences of a passage can hold the answer to a question, by the words that they share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from alberti.data import Example
from alberti.data.examples.tags import UNSPACED

_SENTENCE_END = re.compile(r"""[.!?؟।]["”’)]*\s+|[。！？；\n]+\s*""")
_WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")
STEM_LETTERS = 5
# What a term counts for when it is only in the sentence before, which a pronoun may refer to, or
# in the one after.
BEFORE, AFTER = 0.5, 0.25

# Each `focus` to try, with the share of the training rows' answers that it may skip.
SAFE_FOCUSES = {0.2: 0.015, 0.1: 0.015}
MOST_SAFE_FOCUS = max(SAFE_FOCUSES)  # Up to this, sentences are skipped only to save time.
# A model that learns the task from few rows learns far more from short passages, and would miss
# most of the answers that those lack anyway.
FEW_ROWS = 4000
FOCUSES_FOR_FEW_ROWS = {0.7: 0.25, 0.4: 0.25} | SAFE_FOCUSES

Term = str | tuple[str, str]


@dataclass(frozen=True)
class Sentences:
    bounds: np.ndarray  # [sentences + 1]: where each starts in the passage, and then its end
    with_term: dict[Term, list[int]]  # the sentences that have it

    @classmethod
    def of(cls, passage: str) -> Self:
        ends = [match.end() for match in _SENTENCE_END.finditer(passage.rstrip())]
        bounds = [0, *(end for end in ends if end < len(passage.rstrip())), len(passage)]
        with_term: dict[Term, list[int]] = {}
        for number, (start, end) in enumerate(pairwise(bounds)):
            for term in _terms(passage[start:end]):
                with_term.setdefault(term, []).append(number)
        return cls(np.array(bounds), with_term)

    def matches(self, question: str) -> np.ndarray:
        """How well each sentence matches the question, from 0 to 1. Rare terms count for more."""
        count = len(self.bounds) - 1
        totals = np.zeros(count)
        for having in filter(None, map(self.with_term.get, _terms(question))):
            present = np.zeros(count + 2)
            present[np.add(having, 1)] = 1
            near = np.maximum.reduce([present[1:-1], BEFORE * present[:-2], AFTER * present[2:]])
            totals += near * np.log((count + 1) / (len(having) + 0.5))
        return totals / totals.max() if totals.any() else np.ones(count)

    def at(self, offsets: np.ndarray) -> np.ndarray:
        """The number of the sentence that each of these characters is in."""
        return np.searchsorted(self.bounds[1:-1], offsets, "right")


def choose_focus(examples: Sequence[Example], *, learns_from_few_rows: bool) -> float:
    """The highest `focus` that skips few enough of these rows' answers."""
    by_passage = {text: Sentences.of(text) for text in {e.pair or "" for e in examples}}

    def best_match(example: Example) -> float:
        """The highest focus that keeps both ends of one of its answers."""
        sentences = by_passage[example.pair or ""]
        ends = np.array([[span.start, span.end - 1] for span in example.spans])  # [answers, 2]
        return float(sentences.matches(example.text)[sentences.at(ends)].min(1).max())

    matches = np.array([best_match(example) for example in examples if example.spans])
    for focus, share in (FOCUSES_FOR_FEW_ROWS if learns_from_few_rows else SAFE_FOCUSES).items():
        if (matches < focus).sum() <= share * len(matches):
            return focus
    return 0.0


def _terms(text: str) -> list[Term]:
    """A text's distinct stems and stem bigrams. A Chinese character is a stem."""
    stems = [word[:STEM_LETTERS] for word in _WORD.findall(text.casefold())]
    return list(dict.fromkeys([*stems, *pairwise(stems)]))
