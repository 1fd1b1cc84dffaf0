"""Probabilities from logits, and the temperature that makes them honest."""

from collections.abc import Callable

import numpy as np

TEMPERATURES = np.geomspace(0.25, 4, 81)


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(-1, keepdims=True), dtype=np.float64)
    return odds / odds.sum(-1, keepdims=True)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))


def best_temperature(total_loss: Callable[[float], float]) -> float:
    """Minimise a summed negative log-likelihood.

    A prior around 1 keeps a few rows that are all right from claiming certainty.
    """
    costs = [total_loss(t) + 2 * np.log(t) ** 2 for t in TEMPERATURES]
    return round(float(TEMPERATURES[np.argmin(costs)]), 4)


def softmax_temperature(logits: np.ndarray, truth: np.ndarray) -> float:
    """For `logits` `[rows, classes]` and class numbers `truth` `[rows]`."""
    rows = np.arange(len(truth))
    return best_temperature(lambda t: -log_softmax(logits / t)[rows, truth].sum())
