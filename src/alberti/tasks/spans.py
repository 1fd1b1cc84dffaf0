"""Between a span of a passage's characters and its tokens, in the windows that a reader sees."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np

from alberti.data import Span

CANDIDATES = 20  # starts, and ends, tried in each window
_RUN = re.compile("(?<!0)0{2,24}(?!0)|(?<!a)a{2,24}(?!a)")  # a longer one may not fit an answer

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
        found: list[tuple[float, int, int]] = []
        for start, window in zip(self.starts, windows, strict=True):
            offsets = self.offsets[start : start + self.width]
            allowed = (np.flatnonzero(side) for side in self.edges[start : start + self.width].T)
            firsts, lasts = (
                tokens[np.argsort(-window[1 + tokens, side], kind="stable")[:CANDIDATES]]
                for side, tokens in enumerate(allowed)
            )
            length = self.places[start + lasts] - self.places[start + firsts, None]
            i, j = np.nonzero((length >= 0) & (length < most_tokens))
            logits = window[1 + firsts[i], 0] + window[1 + lasts[j], 1]
            logits -= match_weight * (1 - self.matches[start + firsts[i]])
            columns = (-logits, offsets[firsts[i], 0], offsets[lasts[j], 1])
            found += zip(*(column.tolist() for column in columns), strict=True)
        spans: dict[tuple[int, int], float] = {}
        for cost, begin, end in sorted(found):
            spans.setdefault((begin, end), -cost)
        return spans, float(windows[:, 0].sum(1).min())


def answer_edges(text: str, offsets: np.ndarray) -> np.ndarray:
    """`[tokens, 2]`: whether an answer may start, and end, at each token.

    No answer cuts a run of digits or of cased letters. Other scripts may have no spaces.
    """
    edges = np.ones(len(text) + 1, bool)
    for run in _RUN.finditer("".join(map(_kind, text))):
        edges[run.start() + 1 : run.end()] = False
    return edges[offsets] & (offsets[:, :1] < offsets[:, 1:])


def _kind(letter: str) -> str:
    is_letter = letter.lower() != letter.upper() or unicodedata.combining(letter)
    return "0" if letter.isdecimal() else "a" if is_letter else " "
