"""Between a span of a passage's characters and its tokens, in the windows that a reader sees."""

import re
import unicodedata
from typing import NamedTuple, Self

import numpy as np

from alberti.data import Span
from alberti.tasks.passages import Sentences
from alberti.text import Pieces, window_starts

STRIDE = 128
MOST_OVERLAP = 384  # Long windows go further apart, or each token would be read dozens of times.
CANDIDATES = 20  # starts, and ends, tried in each window
# A run of digits or of letters, over the characters' `_kind`s. A longer one may not fit an answer.
_RUN = re.compile("(?<!0)0{2,24}(?!0)|(?<!a)a{2,24}(?!a)")

SpanLogits = dict[tuple[int, int], float]  # by start and end in the passage, the best first


class PassageWindows(NamedTuple):
    """A passage's tokens and windows. Arrays have a row for each token that is read."""

    offsets: np.ndarray  # [tokens, 2]
    starts: list[int]  # of each window among those tokens
    width: int  # of every window
    edges: np.ndarray  # [tokens, 2]: whether an answer may start, and end, at each
    places: np.ndarray  # [tokens]: of each in the whole passage
    matches: np.ndarray  # [tokens]: how well its sentence matches the question, up to 1

    def ends_of(self, answer: Span | None) -> np.ndarray:
        """The answer's first and last read in each window `[windows, 2]`; [CLS] if absent."""
        ends = np.zeros((len(self.starts), 2), np.int64)
        if answer is None:
            return ends
        begins, stops = self.offsets.T
        tokens = np.flatnonzero((begins < stops) & (stops > answer.start) & (begins < answer.end))
        parts = [tokens[(tokens >= start) & (tokens < start + self.width)] for start in self.starts]
        most = max(map(len, parts))  # all of it, unless no window is long enough
        for row, start, part in zip(ends, self.starts, parts, strict=True):
            if len(part) == most > 0:
                row[:] = 1 + part[[0, -1]] - start
        return ends

    def spans(
        self, outputs: np.ndarray, most_tokens: int, match_weight: float
    ) -> tuple[SpanLogits, float]:
        """The likeliest spans, and the logit of "no answer"."""
        windows = outputs.reshape(len(self.starts), 1 + self.width, 2).astype(np.float64)
        found: list[tuple[float, int, int]] = []  # each span's negated logit, its start and its end
        for start, window in zip(self.starts, windows, strict=True):
            own = slice(start, start + self.width)
            offsets, places, edges = self.offsets[own], self.places[own], self.edges[own]
            start_logits, end_logits = window[1:].T  # The first read is [CLS].
            firsts, lasts = _best(start_logits, edges[:, 0]), _best(end_logits, edges[:, 1])
            lengths = places[lasts] - places[firsts, None]  # [firsts, lasts]
            rows, columns = np.nonzero((lengths >= 0) & (lengths < most_tokens))
            firsts, lasts = firsts[rows], lasts[columns]
            logits = start_logits[firsts] + end_logits[lasts]
            logits -= match_weight * (1 - self.matches[own][firsts])
            begins, ends = offsets[firsts, 0].tolist(), offsets[lasts, 1].tolist()
            found += zip((-logits).tolist(), begins, ends, strict=True)
        spans: SpanLogits = {}
        for negated, begin, end in sorted(found):  # Windows overlap, and a span's best one counts.
            spans.setdefault((begin, end), -negated)
        return spans, float(windows[:, 0].sum(1).min())


class Passage(NamedTuple):
    """A passage as tokens, which all the questions about it share."""

    ids: np.ndarray  # [tokens]
    offsets: np.ndarray  # [tokens, 2]
    edges: np.ndarray  # as in `PassageWindows`
    sentences: Sentences

    @classmethod
    def of(cls, text: str, pieces: Pieces, *, by_sentence: bool) -> Self:
        """Unless `by_sentence`, every token matches every question."""
        offsets = np.array(pieces.offsets, np.int64).reshape(-1, 2)
        sentences = Sentences.of(text if by_sentence else "")
        return cls(np.array(pieces.ids, int), offsets, answer_edges(text, offsets), sentences)

    def windows(self, question: str, focus: float, *, room: int) -> PassageWindows:
        """Windows of up to `room` tokens, over the sentences that match at least to `focus`."""
        matches = self.sentences.matches(question)[self.sentences.at(self.offsets[:, 0])]
        kept = np.flatnonzero(matches >= focus)
        width = min(len(kept), room)
        stride = max(min(STRIDE, width // 2), width - MOST_OVERLAP)
        starts = window_starts(len(kept), width, stride)
        return PassageWindows(
            self.offsets[kept], starts, width, self.edges[kept], kept, matches[kept]
        )


def answer_edges(text: str, offsets: np.ndarray) -> np.ndarray:
    """`[tokens, 2]`: whether an answer may start, and end, at each token.

    No answer cuts a run of digits or of cased letters. Other scripts may have no spaces.
    """
    edges = np.ones(len(text) + 1, bool)
    for run in _RUN.finditer("".join(map(_kind, text))):
        edges[run.start() + 1 : run.end()] = False
    return edges[offsets] & (offsets[:, :1] < offsets[:, 1:])


def _best(logits: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """The `allowed` tokens with the highest logits."""
    tokens = np.flatnonzero(allowed)
    return tokens[np.argsort(-logits[tokens], kind="stable")[:CANDIDATES]]


def _kind(letter: str) -> str:
    is_letter = letter.lower() != letter.upper() or unicodedata.combining(letter)
    return "0" if letter.isdecimal() else "a" if is_letter else " "
