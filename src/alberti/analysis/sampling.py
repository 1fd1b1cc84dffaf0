"""Which rows are most worth labelling.

A row is covered as far as it resembles a labelled one. Each pick is the row that adds most cover
to itself and its neighbours, weighted toward those that are unsure or of a rare class. This is
greedy facility location. With no labels all weigh alike, and it picks each cluster's typical rows.
"""

import heapq
from collections.abc import Iterator

import numpy as np

from alberti.analysis.directions import cosines, nearest_others
from alberti.tasks.calibration import best_temperature, log_softmax, softmax

NEIGHBOURS = 29
USUAL_TEMPERATURE = 0.07  # of cosines
SKIPPED_WEIGHT = 0.01  # of a row that resembles one which a person left blank
DIFFUSE = 0.5  # The mean of a diffuse class's directions is shorter than this.


def best_first(vectors: np.ndarray, labelled: np.ndarray, weights: np.ndarray) -> Iterator[int]:
    """The numbers of the rows, each the best pick after those before it.

    `vectors` `[rows, H]` and `labelled` `[others, H]` are directions. `weights` are `[rows]`.
    """
    others, likeness = nearest_others(vectors, NEIGHBOURS)
    neighbours = np.c_[np.arange(len(vectors)), others]  # A pick covers itself too.
    likeness = np.c_[np.ones(len(vectors), likeness.dtype), likeness]
    cover = np.concatenate([block.max(1, initial=0) for _, block in cosines(vectors, labelled)])

    def gain(row: int) -> float:
        near = neighbours[row]
        return float(weights[near] @ (likeness[row] - cover[near]).clip(0))

    # Gains only fall, so a row whose new gain still beats all the old ones is the best.
    waiting = sorted((-gain(row), row) for row in range(len(vectors)))
    while waiting:
        _, row = heapq.heappop(waiting)
        if waiting and (entry := (-gain(row), row)) > waiting[0]:
            heapq.heappush(waiting, entry)
        else:
            yield row
            np.maximum(cover, vectors @ vectors[row], out=cover)


def class_probabilities(vectors: np.ndarray, known: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """`[rows, classes]`, by the cosine to each class's centroid among `known`, and by its share.

    The temperature is fitted on rows that are left out in turn, so that the probabilities are
    flat where the vectors say little about the labels.
    """
    counts = np.bincount(classes)
    sums = np.zeros((len(counts), known.shape[1]), np.float32)
    np.add.at(sums, classes, known)
    centroids, prior = _centroids(sums, counts), np.log(counts)

    has_others = counts[classes] > 1
    rows, own = known[has_others], classes[has_others]
    left_out, places = rows @ centroids.T, (np.arange(len(own)), own)
    left_out[places] = (rows * _centroids(sums[own] - rows, counts[own] - 1)).sum(1)

    def loss(factor: float) -> float:
        return -log_softmax(left_out / (USUAL_TEMPERATURE * factor) + prior)[places].sum()

    return softmax(vectors @ centroids.T / (USUAL_TEMPERATURE * best_temperature(loss)) + prior)


def weights_for_classes(probabilities: np.ndarray) -> np.ndarray:
    """Each row's weight: high if its two likeliest classes are close, or if it may be rare.

    Doubt counts only as far as the classifier explains the labels. A weak one is unsure of rows
    that are ambiguous in themselves, and those teach less than typical rows do.
    """
    shares = probabilities.mean(0).clip(1 / len(probabilities))
    explained = 1 - _entropy(probabilities).mean() / max(_entropy(shares), 1e-9)
    return (probabilities @ (1 / shares)) * (1 - margins(probabilities)) ** max(explained, 0)


def margins(scores: np.ndarray) -> np.ndarray:
    """`[rows]`: by how much the best of each row's scores `[rows, C]` leads the second."""
    second, first = np.partition(scores, -2)[:, -2:].T
    return first - second


def weights_for_sets(probabilities: np.ndarray) -> np.ndarray:
    """For sets, in which each label is there or not: the doubt of the least certain one."""
    return 1 - np.abs(2 * probabilities - 1).min(1)


def weights_for_scope(
    vectors: np.ndarray, known: np.ndarray, are_skipped: np.ndarray
) -> np.ndarray:
    """Low for a row whose nearest `known` one was skipped, as fitting no label.

    Texts that are out of scope always look unsure, and would otherwise fill ever more of a round.
    """
    if not are_skipped.any():
        return np.ones(len(vectors), np.float32)
    nearest = np.concatenate([block.argmax(1) for _, block in cosines(vectors, known)])
    return np.where(are_skipped[nearest], SKIPPED_WEIGHT, 1)


def _centroids(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Unit centroids, but shorter for a diffuse class such as "other", which has no direction."""
    lengths = np.maximum(np.linalg.norm(sums, axis=1), DIFFUSE * counts, dtype=sums.dtype)
    return sums / lengths[:, None]


def _entropy(probabilities: np.ndarray) -> np.ndarray:
    return -(probabilities * np.log(probabilities.clip(1e-12))).sum(-1)
