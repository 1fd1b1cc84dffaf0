"""The C extension. Arrays are C-contiguous float32, and results go to `out`.

An argument of the wrong type or shape, or an index out of range, raises a ValueError.
"""

from collections.abc import Sequence
from typing import Any, NewType

import numpy as np

from alberti.engine.native.task_sections import Records
from alberti.text import Tokens

Model = NewType("Model", object)

def kernels() -> list[str]:
    """Those that this processor can run, fastest first."""

def load(model: bytes, kernel: str, /) -> Model:
    """Damage raises a ValueError, and what the kernel cannot run a NotImplementedError."""

def run(
    model: Model, sequences: Sequence[Tokens], out: np.ndarray, threads: int, traces: bool, /
) -> list[int]:
    """Fill `[R, C]`, or `[R, passes, H]` if it `traces`. Returns each sequence's depth."""

def head(model: Model, depth: int, x: np.ndarray, out: np.ndarray, threads: int, /) -> None:
    """From `[R, H]` to `[R, C]`."""

def predict(
    model: Model,
    records: Records,
    inputs: tuple[str | tuple[str, str] | None, ...],
    top_k: int,
    min_score: float,
    logits: np.ndarray | None,
    threads: int,
    /,
) -> tuple[tuple[list[Any], list[int], int, int, int], int]:
    """The fields of `Answered`, and how many answers are None, since C cannot read their texts.

    A `top_k` of 0 and a negative `min_score` stand for none.
    """

def run_at_peak(kernel: str, rounds: int, widened: bool, /) -> int:
    """Sum int8 products on one core, with no memory to wait for, and return how many.

    If `widened`, the sums are in 32 bits at every step. If not, they are the kernel's narrowest.
    """
