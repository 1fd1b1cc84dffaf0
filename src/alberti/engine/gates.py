"""Gates, which keep a text that is out of scope from leaving early.

A linear exit can be sure of a text that is unlike all that it was fitted on, where the last exit
has doubts. So each exit after a pass has a gate: one linear unit on the same state. A text goes on
if that is over zero. Exit 0 has none: the fewer n-grams of a text it knows, the less sure it is.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from alberti.checkpoint import Weights
from alberti.config import GATE, Config


@dataclass(frozen=True)
class Gates:
    weight: np.ndarray  # [passes - 1, H]
    bias: np.ndarray  # [passes - 1]

    @classmethod
    def of(cls, config: Config, weights: Weights) -> Self | None:
        """None for a model that has no gates."""
        layers = [f"{GATE}.{index}" for index in range(len(config.passes) - 1)]
        if not (config.gated and layers):
            return None
        weight = np.concatenate([weights[f"{layer}.weight"] for layer in layers])
        bias = np.concatenate([weights[f"{layer}.bias"] for layer in layers])
        return cls(weight.astype(np.float32), bias)

    def hold_back(self, states: np.ndarray, depth: int) -> np.ndarray:
        """Which of the states `[B, H]` after pass `depth` may not leave there."""
        return states @ self.weight[depth - 1] + self.bias[depth - 1] > 0
