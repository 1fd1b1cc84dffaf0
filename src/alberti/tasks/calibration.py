"""Probabilities from logits, and the temperature that calibrates them."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from alberti.errors import UsageError
from alberti.tasks.parts.answering import Answering

TEMPERATURES = np.geomspace(1 / 16, 16, 161)


@dataclass(frozen=True, kw_only=True)
class Tempered(Answering):
    """For a task whose logits are divided by a fitted temperature."""

    temperature: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1e-3 <= self.temperature <= 1e3:
            raise UsageError(f"temperature must be from 0.001 to 1,000, not {self.temperature}.")


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(-1, keepdims=True), dtype=np.float64)
    return odds / odds.sum(-1, keepdims=True)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))


def log_odds(logits: np.ndarray, chosen: int) -> np.ndarray:
    """The log-odds of the `chosen` class against all others, from `logits` `[rows, classes]`."""
    others = np.delete(logits, chosen, axis=1).astype(np.float64)
    return logits[:, chosen] - np.logaddexp.reduce(others, 1) if others.size else others.sum(1)


def best_temperature(total_loss: Callable[[float], float]) -> float:
    """Minimise a summed negative log-likelihood, by bisecting for where it starts to rise.

    A prior around 1 keeps a few rows that are all right from claiming certainty.
    """

    def cost(place: int) -> float:
        return total_loss(TEMPERATURES[place]) + 2 * np.log(TEMPERATURES[place]) ** 2

    best = bisect_left(range(len(TEMPERATURES) - 1), True, key=lambda n: cost(n + 1) >= cost(n))
    return round(float(TEMPERATURES[best]), 4)


def softmax_temperature(logits: np.ndarray, truth: np.ndarray) -> float:
    """Fit a temperature to `logits` `[rows, classes]`. `truth` has classes or probabilities."""
    if truth.ndim > 1:
        return best_temperature(lambda t: -(log_softmax(logits / t) * truth).sum())
    rows = np.arange(len(truth))
    return best_temperature(lambda t: -log_softmax(logits / t)[rows, truth].sum())
