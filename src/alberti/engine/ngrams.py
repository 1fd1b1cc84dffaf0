"""Exit 0: a linear model on the TF-IDF of a text's n-grams, before any pass. NumPy only."""

import numpy as np

from alberti.checkpoint import Weights
from alberti.config import NGRAMS
from alberti.errors import ModelError
from alberti.text import Packed
from alberti.text.ngrams import bucket_count, ngram_buckets

# Every text has three known n-grams, made of [CLS] and [SEP]. To leave here it needs two more,
# and this share of all that it has.
FEWEST_KNOWN, LEAST_KNOWN_SHARE = 5, 0.375  # 3/8, so that every runtime computes it exactly
MOST_GATHERED = 1_000_000  # weights at once, so that many labels take no more memory


class NgramExit:
    """Exit 0, as a table with a row for each known n-gram. Row 0 stands for all unknown ones.

    An unknown n-gram adds nothing to the logits, but it counts in the vector's length as the
    rarest one does. So the less of a text is known, the less sure its answer is.
    """

    def __init__(self, weights: Weights, vocab_size: int) -> None:
        self._vocab_size = vocab_size
        buckets, idf = weights[f"{NGRAMS}.bucket"], weights[f"{NGRAMS}.idf"]
        if buckets.dtype.kind != "i" or not 0 <= buckets.min() <= buckets.max() < self.size:
            raise ModelError("The model's table of n-grams is damaged. Copy the model again.")
        self.buckets = buckets
        self.row_of_bucket = np.zeros(self.size, np.uint16)
        self.row_of_bucket[buckets] = np.arange(1, len(buckets) + 1)
        self.levels = np.pad(weights[f"{NGRAMS}.weight"], ((1, 0), (0, 0)))  # [1 + N, C] in int8
        self.scales = np.pad(weights[f"{NGRAMS}.scale"] * idf, (1, 0))  # [1 + N]
        self.squared_idf = np.square(np.pad(idf, (1, 0), constant_values=idf.max()))  # [1 + N]
        self.bias = weights[f"{NGRAMS}.bias"]

    @property
    def size(self) -> int:
        return bucket_count(self._vocab_size)

    def __call__(self, batch: Packed) -> tuple[np.ndarray, np.ndarray]:
        """Logits `[B, C]`, and whether enough of each text is known to trust them, `[B]`."""
        buckets = ngram_buckets(batch.ids, batch.positions, self._vocab_size)
        rows = self.row_of_bucket[buckets.ravel()].astype(np.intp)
        counts = 2 * batch.lengths
        starts = counts.cumsum() - counts
        sums, scales = np.empty((len(starts), len(self.bias)), np.float32), self.scales[rows, None]
        step = max(1, MOST_GATHERED // len(rows))
        for first in range(0, len(self.bias), step):
            labels = slice(first, first + step)
            sums[:, labels] = np.add.reduceat(self.levels[rows, labels] * scales, starts)
        norms = np.sqrt(np.add.reduceat(self.squared_idf[rows], starts))
        known = np.add.reduceat(rows > 0, starts, dtype=np.intp)
        has_coverage = known >= np.maximum(FEWEST_KNOWN, LEAST_KNOWN_SHARE * counts)
        return sums / norms[:, None] + self.bias, has_coverage
