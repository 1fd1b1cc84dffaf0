"""The indices through which a block's graph pads packed tokens for attention, and packs them."""

from itertools import pairwise

import numpy as np


class Layout:
    """For the `sequences` of a longer run of packed ones, which take up its `tokens`."""

    def __init__(self, lengths: np.ndarray, sequences: slice, heads: int) -> None:
        start = int(lengths[: sequences.start].sum())
        lengths = lengths[sequences]
        rows = np.arange(lengths.sum())
        self.sequences, self.tokens = sequences, slice(start, start + len(rows))
        self._heads = heads
        slots, self.real = _pad(rows, lengths)  # [B, L]
        query = self._by_head(slots)
        mask = np.where(self.real, np.float32(0), np.float32(-np.inf))[:, None, None, :]
        self.inputs = {"key": query + heads, "value": query + 2 * heads, "mask": mask}
        self.inputs |= _queries(query, self.real, rows)

    @classmethod
    def batches(cls, lengths: np.ndarray, heads: int, budget: int) -> list["Layout"]:
        """Neighbouring sequences, in even batches of about `budget` tokens."""
        ends = lengths.cumsum()
        count = -(-int(ends[-1]) // budget)
        cuts = [
            np.searchsorted(ends, ends[-1] * part // count, "right") for part in range(1, count)
        ]
        bounds = pairwise(sorted({0, *map(int, cuts), len(lengths)}))
        return [cls(lengths, slice(*pair), heads) for pair in bounds]

    def reading(self, reads: np.ndarray, counts: np.ndarray) -> dict[str, np.ndarray]:
        """The inputs that make a block compute only these rows of the whole run."""
        first, counts = counts[: self.sequences.start].sum(), counts[self.sequences]
        rows = reads[first : first + counts.sum()] - self.tokens.start
        slots, real = _pad(rows, counts)
        return self.inputs | _queries(self._by_head(slots), real, rows)

    def _by_head(self, slots: np.ndarray) -> np.ndarray:
        """Tokens `[B, L]` as the rows `[B, heads, L]` of their queries in the fused product."""
        return 3 * self._heads * slots[:, None, :] + np.arange(self._heads)[:, None]


def _queries(query: np.ndarray, real: np.ndarray, rows: np.ndarray) -> dict[str, np.ndarray]:
    unpad = np.arange(query.size).reshape(query.shape).transpose(0, 2, 1)[real]
    asking = real[:, None, :, None].astype(np.float32)
    return {"query": query, "unpad": unpad, "rows": rows, "asking": asking}


def _pad(rows: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`rows` as `[B, most]`, padded with each sequence's own last row; and which are real."""
    # At least two: a one-row product has its own kernel, which rounds in another order.
    columns = np.arange(max(2, counts.max()))
    places = (counts.cumsum() - counts)[:, None] + np.minimum(columns, counts[:, None] - 1)
    return rows[places], columns < counts[:, None]
