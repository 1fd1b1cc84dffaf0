"""Sequences laid end to end, so that no work goes to padding."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np


class Tokens(NamedTuple):
    """One sequence as the encoder sees it, special tokens included."""

    ids: list[int]
    second: int  # where the second segment starts; len(ids) if there is none
    reads: Sequence[int] = (0,)  # positions whose output is wanted, rising; at least one


class Packed(NamedTuple):
    """B sequences with T tokens in all, of which R are read."""

    ids: np.ndarray  # [T]
    positions: np.ndarray  # [T]
    segments: np.ndarray  # [T]
    lengths: np.ndarray  # [B]
    reads: np.ndarray  # [R], indices into T
    read_counts: np.ndarray  # [B]


def pack(sequences: Sequence[Tokens]) -> Packed:
    lengths = np.array([len(tokens.ids) for tokens in sequences], np.int64)
    read_counts = np.array([len(tokens.reads) for tokens in sequences], np.int64)
    starts = lengths.cumsum() - lengths
    ids = np.fromiter(chain.from_iterable(tokens.ids for tokens in sequences), np.int64)
    positions = np.arange(len(ids)) - starts.repeat(lengths)
    second = np.array([tokens.second for tokens in sequences]).repeat(lengths)
    reads = np.fromiter(chain.from_iterable(tokens.reads for tokens in sequences), np.int64)
    reads += starts.repeat(read_counts)
    segments = (positions >= second).astype(np.int64)
    return Packed(ids, positions, segments, lengths, reads, read_counts)


def batch_by_tokens(
    indices: Iterable[int], sizes: Sequence[int], budget: int
) -> Iterator[list[int]]:
    """Group indices, shortest first, into batches of at most `budget` tokens.

    Only attention pads, so similar lengths go together. A sequence over the budget goes alone.
    """
    batch: list[int] = []
    total = 0
    for index in sorted(indices, key=sizes.__getitem__):
        size = sizes[index]
        padding = size * len(batch) - total
        if batch and (total + size > budget or padding > budget):
            yield batch
            batch, total = [], 0
        batch.append(index)
        total += size
    if batch:
        yield batch
