"""What the scheduler needs of an engine. Python decides which rows go on; an engine computes them.

T counts the packed tokens of B texts, R the rows that are wanted, and H is the hidden size.
Passes count from 1. Any number of threads may use one engine at once.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from alberti.text import Packed

# GELU is never under -0.17, so nearly all 256 levels can go to its positive side.
ACTIVATION_ZERO, ACTIVATION_FLOOR = 12, 0.17

Observer = Callable[[str, np.ndarray], None]  # It is shown a product's name and its input.


class Unsupported(Exception):
    """An engine cannot run a model. The message names what it cannot run."""


def least_peak(activation: str | None) -> float:
    """The least peak that a token's own int8 scale allows for, after this activation or none.

    After GELU, it keeps the levels under the zero level wide enough for the negative values.
    """
    if activation in (None, "relu"):
        return 1e-12
    return ACTIVATION_FLOOR * (255 - ACTIVATION_ZERO) / ACTIVATION_ZERO


class PausedPass(Protocol):
    """A pass that has done the work for which it needs every token, and nothing more."""

    @property
    def received(self) -> np.ndarray:
        """The attention that each token gets in the pass's first block, `[T]`.

        It is summed over heads and queries. Only a model that drops tokens by it may ask.
        """

    def finish(self, rows: np.ndarray) -> np.ndarray:
        """The new hidden states `[R, H]` of some rising `rows`, or of none. It may be repeated."""


class Engine(Protocol):
    name: str
    batch_tokens: int  # about how many tokens it should be given at once

    @property
    def kernel(self) -> str | None:
        """The processor's instructions that it uses, if it chooses them itself."""

    def embed(self, batch: Packed) -> np.ndarray:
        """The hidden states `[T, H]` that enter the first pass."""

    def layout(self, lengths: np.ndarray, is_global: np.ndarray | None) -> Any:
        """Whatever a pass needs to know of texts with `lengths` `[B]`. Passes share it.

        `is_global` `[T]` marks the global tokens of block or sparse attention.
        """

    def run_pass(
        self, depth: int, x: np.ndarray, layout: Any, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """From `[T, H]` to `[T, H]`, or to `[R, H]` for rising `rows`, with some in each text."""

    def begin_pass(self, depth: int, x: np.ndarray, layout: Any) -> PausedPass:
        """The same pass, for a caller that does not yet know which rows it wants."""

    def mean(self, x: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Each text's mean state `[B, H]`, from `[T, H]`."""

    def head(self, x: np.ndarray, depth: int) -> np.ndarray:
        """Outputs `[R, C]` from hidden states `[R, H]`, through the exit after `depth` passes."""
