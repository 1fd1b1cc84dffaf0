"""Which tokens go on to the next pass. Training and the engine share this rule."""

import numpy as np

FEWEST = 4  # [CLS], two words, and [SEP], which heads attend to when they have nothing to find


def kept_counts(lengths: np.ndarray, keep: float, depth: int) -> np.ndarray:
    """How many tokens are left after `depth` passes, of sequences that began at these lengths."""
    return np.maximum(np.ceil(lengths * keep**depth).astype(np.int64), np.minimum(lengths, FEWEST))


def strongest(received: np.ndarray, lengths: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Sorted indices of each sequence's `[CLS]` and most attended tokens, `wanted` in all."""
    starts = lengths.cumsum() - lengths
    weakness = -received
    weakness[starts] = -np.inf
    order = np.lexsort((weakness, starts.repeat(lengths)))
    return np.sort(order[np.arange(len(order)) < (starts + wanted).repeat(lengths)])
