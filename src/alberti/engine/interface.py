"""What both engines do, and the constants of their int8 arithmetic.

R counts the tokens that the head reads, H is the hidden size and C the number of outputs. Passes
count from 1. Any number of threads may use one engine at once.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from alberti.text import Tokens

# GELU is never under -0.17, so nearly all 256 levels can go to its positive side.
ACTIVATION_ZERO, ACTIVATION_FLOOR = 12, 0.17

Observer = Callable[[str, np.ndarray], None]  # It is shown a product's name and its input.
Result = tuple[np.ndarray, int]  # a row for each read, and the passes that they took


class Unsupported(Exception):
    """An engine cannot run a model. The message names what it cannot run."""


class Answered(NamedTuple):
    """The answers to a batch of inputs, with counts for warnings about length and vocabulary."""

    answers: list[Any]
    sizes: list[int]  # each input's tokens
    truncated: int
    windowed: int
    unknown: int  # tokens that are not in the vocabulary


def least_peak(activation: str | None) -> float:
    """The lower bound on a token's peak value in dynamic int8 scaling, after this activation.

    After GELU, it keeps the levels under the zero level wide enough for the negative values.
    """
    if activation in (None, "relu"):
        return 1e-12
    return ACTIVATION_FLOOR * (255 - ACTIVATION_ZERO) / ACTIVATION_ZERO


class Engine(Protocol):
    name: str
    batch_tokens: int  # about how many tokens keep it busy
    reads_texts: bool  # whether it is the native engine, and can `predict` from texts

    @property
    def kernel(self) -> str | None:
        """The processor's instructions that it uses, if it chooses them itself."""

    def run(self, sequences: Sequence[Tokens]) -> list[Result]:
        """Each sequence's outputs `[R, C]`, from the first exit that is sure of them."""

    def trace(self, sequences: Sequence[Tokens]) -> list[Result]:
        """The states that the head reads after every pass, `[R, passes, H]`. No text leaves."""

    def head(self, x: np.ndarray, depth: int) -> np.ndarray:
        """Outputs `[R, C]` from hidden states `[R, H]`, through the exit after `depth` passes."""
