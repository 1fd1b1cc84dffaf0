"""When a text is sure enough of its answer to leave early."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ExitRule:
    """Exit 0 reads n-grams, and exit d follows pass d. A threshold of 1 closes its exit."""

    thresholds: tuple[float, ...]
    multilabel: bool = False

    def is_open(self, depth: int) -> bool:
        return depth < len(self.thresholds) and self.thresholds[depth] < 1

    def leaves(self, logits: np.ndarray, depth: int) -> np.ndarray:
        """Which of the rows `[B, C]` take this open exit."""
        return confidence(logits, multilabel=self.multilabel) >= self.thresholds[depth]


def confidence(logits: np.ndarray, *, multilabel: bool) -> np.ndarray:
    """The probability of the likeliest class, or set of labels, for logits `[..., C]`."""
    if multilabel:
        return np.exp(-np.log1p(np.exp(-np.abs(logits))).sum(-1))
    return 1 / np.exp(logits - logits.max(-1, keepdims=True)).sum(-1)
