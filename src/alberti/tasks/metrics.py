"""Scores for predictions. One that is undefined is 0.0, never NaN, so any two can be compared."""

import math
from collections.abc import Set
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Z_95 = 1.959963984540054  # 95% of a standard normal lies within this distance of zero


def confusion(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Count each pairing of class indices, as [truth, predicted]."""
    cells = np.asarray(truth, np.int64) * classes + np.asarray(predicted, np.int64)
    return np.bincount(cells, minlength=classes * classes).reshape(classes, classes)


def accuracy(matrix: np.ndarray) -> float:
    """The share of a confusion matrix that lies on its diagonal."""
    return float(_ratio(matrix.trace(), matrix.sum()))


def macro_f1(matrix: np.ndarray, optional: ArrayLike = False) -> float:
    """The mean F1 of the labels that occur in the truth or, unless `optional`, are predicted."""
    predicted, actual = matrix.sum(axis=0), matrix.sum(axis=1)
    _, _, f1 = precision_recall_f1(matrix.diagonal(), predicted, actual)
    return float(_ratio(f1.sum(), np.count_nonzero(np.where(optional, 0, predicted) + actual)))


def matthews(matrix: np.ndarray) -> float:
    """The Matthews correlation, from -1 to 1, for any number of classes."""
    counts = matrix.astype(np.float64)  # the fourth power of 55,109 rows overflows int64
    total, predicted, actual = counts.sum(), counts.sum(axis=0), counts.sum(axis=1)
    return _correlation(
        covariance=counts.trace() * total - predicted @ actual,
        variances=(total**2 - predicted @ predicted) * (total**2 - actual @ actual),
    )


def precision_recall_f1(
    hits: ArrayLike, predicted: ArrayLike, actual: ArrayLike
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Score counts of correct, predicted and true items: one count each, or one for each label."""
    f1 = 2 * _ratio(hits, np.add(predicted, actual, dtype=np.float64))
    return _ratio(hits, predicted), _ratio(hits, actual), np.asarray(f1)


def pearson(a: np.ndarray, b: np.ndarray) -> float:
    """The linear correlation of two series."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    if not (_varies(a) and _varies(b)):
        return 0.0
    a, b = a - a.mean(), b - b.mean()
    return _correlation(covariance=a @ b, variances=(a @ a) * (b @ b))


def spearman(a: np.ndarray, b: np.ndarray) -> float:
    """The correlation of two series' ranks; tied values share their mean rank."""
    return pearson(ranks(a), ranks(b))


def r_squared(truth: np.ndarray, values: np.ndarray) -> float:
    """The share of the variance explained; under 0 for values worse than the mean."""
    error, variance = np.mean((truth - values) ** 2), np.var(truth)
    return float(1 - error / variance) if variance else float(error == 0)


def roc_auc(positive: np.ndarray, scores: np.ndarray) -> float:
    """The chance that a positive row scores above a negative one; a tie counts half."""
    count = int(positive.sum())
    wins = ranks(scores)[positive].sum() - count * (count + 1) / 2
    return 0.0 if math.isnan(wins) else float(_ratio(wins, count * (len(positive) - count)))


def average_precision(positive: np.ndarray, scores: np.ndarray) -> float:
    """The mean, over the positive rows, of the precision among the rows that score as high."""
    _, level, sizes = np.unique(-scores, return_inverse=True, return_counts=True)
    hits = np.bincount(level, positive)
    return float(_ratio(hits @ (hits.cumsum() / sizes.cumsum()), hits.sum()))


def overlap(first: Set[Any], second: Set[Any]) -> float:
    """The F1 of one set against the other. Two empty sets agree."""
    return 2 * len(first & second) / (len(first) + len(second)) if first or second else 1.0


def wilson_interval(successes: float, total: float) -> tuple[float, float]:
    """The 95% confidence interval of a proportion; with no trials, all of 0 to 1."""

    def lower_bound(count: float) -> float:
        if count <= 0:
            return 0.0
        spread = Z_95 * math.sqrt(count * (1 - count / total) + Z_95**2 / 4)
        return float((count + Z_95**2 / 2 - spread) / (total + Z_95**2))

    return lower_bound(successes), 1 - lower_bound(total - successes)


def _ratio(numerator: ArrayLike, denominator: ArrayLike) -> np.ndarray:
    """The quotient, or 0 where the denominator is 0."""
    return np.divide(numerator, np.where(denominator, denominator, np.inf))


def _correlation(*, covariance: float, variances: float) -> float:
    # Rounding can carry a perfect correlation just past 1.
    return min(max(float(_ratio(covariance, math.sqrt(variances))), -1.0), 1.0)


def _varies(values: np.ndarray) -> bool:
    """Whether the values are finite and not all equal. A diverged model predicts NaN."""
    return bool(np.isfinite(values).all() and (values != values[:1]).any())


def ranks(values: np.ndarray) -> np.ndarray:
    _, inverse, ties = np.unique(values, return_inverse=True, return_counts=True)
    ranks = ties.cumsum() - (ties - 1) / 2  # [distinct values]
    return np.where(np.isnan(values), np.nan, ranks[inverse])
