"""Block and sparse attention, as small dense attentions over gathered tokens.

Training and the engine share these indices. `[CLS]`, `[SEP]` and a question are global: they
see every token, and every token sees them. Beyond those, a token sees:

- `block`: the block of `span` tokens that it lies in. For a sixth of the heads it is the next
  block, and for another sixth the one before, where there is one.
- `sparse`: the tokens up to `span` places away.
"""

from typing import NamedTuple

import numpy as np


class Group(NamedTuple):
    """N attentions, each of Q queries over K keys. Indices are of packed tokens."""

    queries: np.ndarray  # [N, Q]
    asking: np.ndarray  # [N, Q]: which queries are not padding
    keys: np.ndarray  # [N, heads or 1, K]
    allowed: np.ndarray  # [N, heads or 1, Q or 1, K]


def head_shifts(heads: int) -> np.ndarray:
    """The block that each head attends to, relative to the query's own: -1, 0 or 1."""
    shifts, count = np.zeros(heads, np.int64), (heads + 4) // 6
    shifts[:count], shifts[count : 2 * count] = 1, -1
    return shifts if heads > 2 else shifts.clip(0)


def global_tokens(lengths: np.ndarray, segments: np.ndarray, *, question: bool) -> np.ndarray:
    """`[T]`. If there is a `question`, it is the whole first segment."""
    marks, ends = np.zeros(len(segments), bool), lengths.cumsum()
    marks[:-1] = segments[1:] > segments[:-1]
    marks[ends - 1] = marks[ends - lengths] = True
    return marks | (segments == 0) if question else marks


def padded(rows: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`rows` as `[B, most]`, padded with each sequence's last row, and the mask of real ones."""
    # At least two: a one-row product has its own kernel, which rounds in another order.
    columns = np.arange(max(2, counts.max()))
    places = (counts.cumsum() - counts)[:, None] + np.minimum(columns, counts[:, None] - 1)
    return rows[places], columns < counts[:, None]


def attention_groups(
    lengths: np.ndarray, marks: np.ndarray, shape: tuple[str, int, int], reads: np.ndarray | None
) -> tuple[Group, Group]:
    """The global tokens' attention, and the others'. `shape` is the pattern, span and heads.

    If only global tokens are read, the second group is cut to one block, all of it padding.
    """
    pattern, span, heads = shape
    starts = lengths.cumsum() - lengths
    everything, real = padded(np.arange(len(marks)), lengths)
    global_rows, is_global_row = padded(
        np.flatnonzero(marks), np.add.reduceat(marks, starts, dtype=np.int64)
    )
    wide = Group(global_rows, is_global_row, everything[:, None], real[:, None, None])

    # The other tokens attend in blocks of `span` queries. Each has an owner and a number in it.
    blocks = (lengths + span - 1) // span
    owner = np.arange(len(lengths)).repeat(blocks)  # [N]
    number = np.arange(len(owner)) - (blocks.cumsum() - blocks)[owner]
    reads_only_global = reads is not None and marks[reads].all()
    if reads_only_global:
        owner, number = owner[:1], number[:1]
    start, length = starts[owner, None, None], lengths[owner, None, None]
    own = (number * span)[:, None, None] + np.arange(max(2, min(span, lengths.max())))  # [N, 1, Q]
    if pattern == "block":
        seen = (number[:, None] + head_shifts(heads)).clip(0, blocks[owner, None] - 1)
        near = own + ((seen - number[:, None]) * span)[:, :, None]  # [N, heads, Q]
        within = np.ones((1, 1, 1, 1), bool)
    else:
        near = (own[..., :1] - span).clip(0) + np.arange(min(3 * span, lengths.max()))
        within = np.abs(own[..., None] - near[:, :, None]) <= span  # [N, 1, Q, K]
    queries, keys = (start + np.minimum(places, length - 1) for places in (own, near))
    asking = (own < length) & ~marks[queries] & (not reads_only_global)
    within = within & ((near < length) & ~marks[keys])[:, :, None]  # no key is counted twice
    # Every block also sees the global tokens of its text.
    count = global_rows.shape[1]
    extra = np.broadcast_to(global_rows[owner, None], (*keys.shape[:2], count))
    is_extra = np.broadcast_to(is_global_row[owner, None, None], (*within.shape[:3], count))
    keys, within = np.concatenate([keys, extra], -1), np.concatenate([within, is_extra], -1)
    return wide, Group(queries[:, 0], asking[:, 0], keys, within)


def gathering(groups: tuple[Group, Group], heads: int, tokens: int) -> np.ndarray:
    """`[T, heads]`: where each token's results lie among those of both groups, `[N, heads, Q]`."""
    places, offset = np.zeros((tokens, heads), np.int64), 0
    for queries, asking, *_ in groups:
        results = offset + np.arange(queries.size * heads).reshape(len(queries), heads, -1)
        places[queries[asking]] = results.transpose(0, 2, 1)[asking]
        offset += results.size
    return places
