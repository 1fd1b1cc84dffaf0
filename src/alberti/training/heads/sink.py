"""Holding `[CLS]` as the attention sink while ALBERT is tuned.

Until its last pass, ALBERT v2 keeps `[CLS]` in nearly one state for all texts, and other tokens
park their attention on it (Xiao et al. 2024). A few steps can tip it out of that state in the early
passes. It then reaches the state in the last pass instead, and every text gets the same answer.
"""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from alberti.config import Config
from alberti.training.heads.states import States

STRENGTH = 5.0  # of the penalty, against the cross-entropy
FEWEST_PASSES = 4  # shallower models bear a high rate without it
MOST_VARIANCE = 0.25  # from text to text, as a share of the state's mean square

Array = TypeVar("Array", np.ndarray, Tensor)


@dataclass(frozen=True)
class Sink:
    state: np.ndarray  # [H]: of `[CLS]` halfway through the base; later passes may change freely

    @classmethod
    def find(cls, config: Config, states: States) -> "Sink | None":
        """The sink of a deep ALBERT whose `[CLS]` is nearly constant halfway, or else None."""
        if len(config.passes) < FEWEST_PASSES or config.attention_count > 1:
            return None
        halfway = _halfway(states.first)
        mean = halfway.mean(0)
        return cls(mean) if halfway.var(0).mean() < MOST_VARIANCE * np.square(mean).mean() else None

    def gradient_only_penalty(self, first: Tensor) -> Tensor:
        """A penalty `[R]` on how far the `[CLS]` states `[passes, R, H]` are from the sink.

        Its gradient is that of the squared distance. Its value is zero, so logs show the task's
        loss.
        """
        state = torch.as_tensor(self.state, device=first.device)
        distance = STRENGTH * (_halfway(first) - state).square().mean(1)
        return distance - distance.detach()


def _halfway(passes: Array) -> Array:
    return passes[len(passes) // 2 - 1]
