"""When a text is sure enough of its answer to leave early."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ExitRule:
    """Exit 0 reads n-grams, and exit d follows pass d. A threshold of 1 closes its exit."""

    thresholds: tuple[float, ...]
    multilabel: bool = False
    floors: tuple[float, ...] = ()  # A text must also be as sure as its likeliest label's floor.

    def is_open(self, depth: int) -> bool:
        return depth < len(self.thresholds) and self.thresholds[depth] < 1

    def leaves(self, logits: np.ndarray, depth: int, reads: np.ndarray | None = None) -> np.ndarray:
        """Which sequences take this open exit. The arguments are those of `confidence`."""
        needed = np.maximum(self.thresholds[depth], self.floors or 0, dtype=np.float32)
        if self.floors:
            needed = needed[logits.argmax(-1)]
        return confidence(logits, reads, multilabel=self.multilabel) >= needed


def confidence(
    logits: np.ndarray, reads: np.ndarray | None = None, *, multilabel: bool
) -> np.ndarray:
    """The probability of each sequence's likeliest class, set of labels or run of tags.

    `logits` are `[R, C]`, and `reads` says how many of those rows each has, if not one.
    """
    if multilabel:
        each = np.exp(-np.log1p(np.exp(-np.abs(logits))).sum(-1))
    else:
        each = 1 / np.exp(logits - logits.max(-1, keepdims=True)).sum(-1)
    return each if reads is None else np.multiply.reduceat(each, reads.cumsum() - reads)
