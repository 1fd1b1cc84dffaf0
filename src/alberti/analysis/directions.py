"""A frozen encoder's vectors, centred and normalised, and the cosines between them."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from alberti.data import Example
from alberti.tasks.embed import unit_length

Embed = Callable[[list[str]], np.ndarray]

ROWS_AT_ONCE = 256  # A matrix of all rows by all rows would not fit in memory.


def directions(vectors: np.ndarray, centre: np.ndarray | float = 0.0) -> np.ndarray:
    """The vectors centred and scaled to length 1, since an encoder's raw ones are much alike."""
    return unit_length(vectors - centre)


def cosines(vectors: np.ndarray, others: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each block's start and its cosines `[rows, others]`. Both inputs are unit vectors."""
    for start in range(0, len(vectors), ROWS_AT_ONCE):
        yield start, vectors[start : start + ROWS_AT_ONCE] @ others.T


def nearest_others(vectors: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Each unit vector's nearest neighbours `[rows, count]`, and its cosines to them."""
    count, neighbours, similarities = min(most, len(vectors) - 1), [], []
    for start, block in cosines(vectors, vectors):
        np.fill_diagonal(block[:, start:], -np.inf)
        neighbours.append(np.argpartition(-block, count)[:, :count].copy())
        similarities.append(np.take_along_axis(block, neighbours[-1], 1))
    return np.concatenate(neighbours), np.concatenate(similarities)


def embedded(examples: Sequence[Example], embed: Embed) -> np.ndarray:
    """Each example's centred unit vector. A pair joins both with their difference and product."""

    def centred(texts: list[str]) -> np.ndarray:
        vectors = embed(texts)
        return directions(vectors, vectors.mean(0))

    first = centred([example.text for example in examples])
    if examples[0].pair is None:
        return first
    second = centred([example.pair or "" for example in examples])
    parts = (first, second, np.abs(first - second), first * second * first.shape[1] ** 0.5)
    return np.hstack(parts) / 2
