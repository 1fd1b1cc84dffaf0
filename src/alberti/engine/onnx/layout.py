"""The indices through which a block's graph pads packed tokens for attention, and packs them."""

import math
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np

from alberti.config import Config
from alberti.text.patterns import attention_groups, gathering, padded

# The indices for a lone text up to this long are cached, since making them would slow it down.
CACHED_TOKENS = 128


class AttentionFeeds:
    """The gather indices and the mask for one batch of attention.

    The batch is the slice `sequences` of the packed sequences, and covers the slice `tokens`.
    """

    def __init__(self, lengths: np.ndarray, sequences: slice, config: Config) -> None:
        start = int(lengths[: sequences.start].sum())
        self._lengths, self._config = lengths[sequences], config
        self._rows = np.arange(self._lengths.sum())
        self.tokens = slice(start, start + len(self._rows))
        slots, self.real = padded(self._rows, self._lengths)  # [B, L]
        self._keys = self._key_inputs(slots[:, None], self.real[:, None, None])

    @cached_property
    def inputs(self) -> dict[str, np.ndarray]:
        """The graph inputs that make a block compute every row."""
        return self._inputs(self._rows, self._lengths)

    def reading(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The inputs that make a block compute only these rising rows of the whole run."""
        start = self.tokens.start
        bounds = rows.searchsorted(np.append(start, start + self._lengths.cumsum()))
        return self._inputs(rows[bounds[0] : bounds[-1]] - start, np.diff(bounds))

    def _inputs(self, rows: np.ndarray, counts: np.ndarray) -> dict[str, np.ndarray]:
        slots, real = padded(rows, counts)
        query = self._by_head(slots[:, None])
        unpad = np.arange(query.size).reshape(query.shape).transpose(0, 2, 1)[real]
        asking = real[:, None, :, None].astype(np.float32)
        return self._keys | _row_inputs(rows) | {"query": query, "unpad": unpad, "asking": asking}

    def _key_inputs(self, keys: np.ndarray, allowed: np.ndarray) -> dict[str, np.ndarray]:
        rows, heads = self._by_head(keys), self._config.heads
        mask = np.where(allowed, np.float32(0), np.float32(-np.inf))
        return {"key": rows + heads, "value": rows + 2 * heads, "mask": mask}

    def _by_head(self, tokens: np.ndarray) -> np.ndarray:
        """Tokens `[B, 1 or heads, L]` as the rows of their queries in the fused product."""
        return 3 * self._config.heads * tokens + np.arange(self._config.heads)[:, None]


class PatternFeeds(AttentionFeeds):
    """The indices for block or sparse attention, where only global tokens see every key."""

    def __init__(
        self, lengths: np.ndarray, sequences: slice, config: Config, is_global: np.ndarray
    ) -> None:
        super().__init__(lengths, sequences, config)
        self._is_global = is_global[self.tokens]

    def _inputs(self, rows: np.ndarray, counts: np.ndarray) -> dict[str, np.ndarray]:
        config = self._config
        shape = config.pattern, config.span, config.heads
        wide, near = groups = attention_groups(self._lengths, self._is_global, shape, rows)
        near_inputs = self._key_inputs(near.keys, near.allowed)
        near_inputs["query"] = self._by_head(near.queries[:, None])
        inputs = self._keys | _row_inputs(rows)
        inputs["query"] = self._by_head(wide.queries[:, None])
        inputs["unpad"] = gathering(groups, config.heads, len(self._rows))[rows]
        return inputs | {f"near_{name}": array for name, array in near_inputs.items()}


def _row_inputs(rows: np.ndarray) -> dict[str, np.ndarray]:
    return {"rows": rows, "onward": np.arange(len(rows))}


@lru_cache(CACHED_TOKENS)
def _single_text(length: int, config: Config) -> AttentionFeeds:
    return AttentionFeeds(np.array([length]), slice(0, 1), config)


def batches(
    lengths: np.ndarray, config: Config, budget: int, is_global: np.ndarray | None
) -> list[AttentionFeeds]:
    """Divide consecutive sequences into even batches of about `budget` tokens."""
    if len(lengths) == 1 and lengths[0] <= CACHED_TOKENS and is_global is None:
        return [_single_text(int(lengths[0]), config)]
    ends = lengths.cumsum()
    count = math.ceil(ends[-1] / budget)
    cuts = [np.searchsorted(ends, ends[-1] * part // count, "right") for part in range(1, count)]
    parts = [slice(*pair) for pair in pairwise(sorted({0, *map(int, cuts), len(lengths)}))]
    if is_global is None:
        return [AttentionFeeds(lengths, part, config) for part in parts]
    return [PatternFeeds(lengths, part, config, is_global) for part in parts]
