"""What the loop needs of the thing that it trains."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from torch import Tensor

from alberti.nn import Model


@dataclass(frozen=True)
class Verdict:
    """How a model does on validation rows."""

    score: float  # higher is better
    loss: float
    blind_loss: float  # if every row were given the mean output
    spread: float  # how much the outputs differ from row to row
    constant: bool  # one answer for everything
    metrics: dict[str, float]


class Objective(Protocol):
    @property
    def model(self) -> Model: ...

    @property
    def rates(self) -> dict[str, float]:
        """Each tensor's share of the learning rate."""

    @property
    def sizes(self) -> Sequence[int]:
        """The tokens in each training example."""

    @property
    def weights(self) -> Sequence[float]:
        """Each one's share in a mean loss."""

    @property
    def valid_sizes(self) -> Sequence[int]: ...

    @property
    def metric(self) -> str:
        """The one of a verdict's to plot."""

    @property
    def optimizer(self) -> str:
        """adamw or lamb."""

    @property
    def max_length(self) -> int: ...

    @property
    def epochs(self) -> int:
        """Unless the user says otherwise."""

    @property
    def safe_lr(self) -> float:
        """The rate unless the user says otherwise, and what a collapsed run falls back on."""

    def reset(self) -> None:
        """Give the model its first weights."""

    def loss(self, rows: Sequence[int], step: int, *, checkpointing: bool = False) -> Tensor:
        """The weighted sum of these training examples' losses, in float32."""

    def outputs(self, rows: Sequence[int]) -> list[np.ndarray]:
        """The model's outputs for these validation examples."""

    def judge(self, outputs: Sequence[np.ndarray]) -> Verdict:
        """Score the outputs of the first validation examples."""
