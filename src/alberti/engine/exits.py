"""When a text is sure enough of its answer to leave early."""

from dataclasses import dataclass

import numpy as np

EASED_PASSES = 24  # any lead is enough by then, and more could overflow


@dataclass(frozen=True)
class ExitRule:
    """Exit 0 reads n-grams, and exit d follows pass d. A threshold of 1 closes its exit."""

    thresholds: tuple[float, ...]
    easing: float = 1.0
    multilabel: bool = False

    def is_open(self, depth: int) -> bool:
        return depth < len(self.thresholds) and self.thresholds[depth] < 1

    def sharpness(self, depth: int) -> float:
        """What logits are multiplied by for the test, and for nothing else.

        A late exit is close to the last one, so a small lead there settles as much as a large one
        does early on.
        """
        return self.easing ** min(max(0, depth - 1), EASED_PASSES)

    def leaves(self, logits: np.ndarray, depth: int) -> np.ndarray:
        """Which of the rows `[B, C]` take this open exit."""
        sureness = confidence(logits * self.sharpness(depth), multilabel=self.multilabel)
        return sureness >= self.thresholds[depth]


def confidence(logits: np.ndarray, *, multilabel: bool) -> np.ndarray:
    """The probability of the likeliest class, or set of labels, for logits `[..., C]`."""
    if multilabel:
        return np.exp(-np.log1p(np.exp(-np.abs(logits))).sum(-1))
    return 1 / np.exp(logits - logits.max(-1, keepdims=True)).sum(-1)
