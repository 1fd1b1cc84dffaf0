"""Standardised inputs for linear layers that read an encoder's states directly.

What all texts have in common is far larger than what tells them apart. So while such a layer
trains, its inputs are centred and scaled. Afterwards that is folded into its weights.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from alberti.checkpoint import Weights
from alberti.config import Config


def exit_layers(config: Config) -> list[str]:
    """The name of the linear layer that answers after each pass."""
    return [*(f"head.exit.{n}" for n in range(len(config.passes) - 1)), "head.output"]


@dataclass(frozen=True)
class InputScale:
    """The mean and the standard deviation `[H]` of one layer's input."""

    layer: str
    mean: np.ndarray
    deviation: np.ndarray

    @classmethod
    def measure(cls, layer: str, inputs: np.ndarray) -> Self:
        variances = inputs.var(0)
        return cls(layer, inputs.mean(0), np.sqrt(variances + 0.1 * variances.mean() + 1e-6))

    def unfolded(self, weights: Weights) -> Weights:
        """The layer that gives the same outputs from standardised inputs."""
        matrix, bias = weights[f"{self.layer}.weight"], weights[f"{self.layer}.bias"]
        return self._tensors(matrix * self.deviation, bias + matrix @ self.mean)

    def folded(self, weights: Weights) -> Weights:
        """The layer that gives the same outputs from raw inputs: the inverse of `unfolded`."""
        matrix = weights[f"{self.layer}.weight"] / self.deviation
        return self._tensors(matrix, weights[f"{self.layer}.bias"] - matrix @ self.mean)

    def _tensors(self, matrix: np.ndarray, bias: np.ndarray) -> Weights:
        return {f"{self.layer}.weight": matrix, f"{self.layer}.bias": bias}
