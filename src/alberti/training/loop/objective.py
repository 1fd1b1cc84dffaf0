"""What the loop needs of the thing that it trains."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from torch import Tensor

from alberti.nn import Model


@dataclass(frozen=True)
class ValidationResult:
    """How a model does on validation rows."""

    score: float  # higher is better
    loss: float
    constant_loss: float  # if every row were given the mean output
    spread: float  # how much the outputs differ from row to row
    constant: bool  # one answer for everything
    metrics: dict[str, float]


NOT_FINITE = ValidationResult(
    score=-np.inf, loss=np.inf, constant_loss=np.inf, spread=0.0, constant=True, metrics={}
)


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
        """Each training example's weight in the mean loss."""

    @property
    def valid_sizes(self) -> Sequence[int]: ...

    @property
    def metric(self) -> str:
        """The name of the validation metric to plot."""

    @property
    def optimizer(self) -> str:
        """The optimiser's name: adamw or lamb."""

    @property
    def max_length(self) -> int: ...

    @property
    def epochs(self) -> int:
        """The default number of epochs."""

    @property
    def safe_lr(self) -> float:
        """The default learning rate, which a collapsed run falls back on."""

    def reset(self) -> None:
        """Give the model its first weights."""

    def loss(self, rows: Sequence[int], step: int, *, checkpointing: bool = False) -> Tensor:
        """The weighted sum of these training examples' losses, in float32."""

    def outputs(self, rows: Sequence[int]) -> list[np.ndarray]:
        """The model's outputs for these validation examples."""

    def evaluate(self, outputs: Sequence[np.ndarray]) -> ValidationResult:
        """Score the outputs of the first validation examples."""
