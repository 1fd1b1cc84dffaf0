"""A frozen encoder's vectors, made fit to compare."""

from collections.abc import Callable, Sequence

import numpy as np

from alberti.data import Example

Embed = Callable[[list[str]], np.ndarray]


def directions(vectors: np.ndarray, centre: np.ndarray | float = 0.0) -> np.ndarray:
    """Of length 1 from the centre, since an encoder's raw vectors are all much alike."""
    centred = vectors - centre
    return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-12)


def embedded(examples: Sequence[Example], embed: Embed) -> np.ndarray:
    """Directions from their own centre. A pair has both, their distances and their products."""

    def centred(texts: list[str]) -> np.ndarray:
        vectors = embed(texts)
        return directions(vectors, vectors.mean(0))

    first = centred([example.text for example in examples])
    if examples[0].pair is None:
        return first
    second = centred([example.pair or "" for example in examples])
    parts = (first, second, np.abs(first - second), first * second * first.shape[1] ** 0.5)
    return np.hstack(parts) / 2
