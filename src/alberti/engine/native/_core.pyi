"""The C extension. Arrays are C-contiguous float32, and results go to `out`.

An argument of the wrong type or shape, or an index out of range, raises a ValueError.
"""

from collections.abc import Sequence
from typing import Any, NewType

import numpy as np

from alberti.engine.native.task_sections import Records
from alberti.text import Tokens

Model = NewType("Model", object)
Options = tuple[int, float, int]  # top_k or 0, min_score or a negative number, and threads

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
    options: Options,
    logits: np.ndarray | None,
    /,
) -> tuple[tuple[list[Any], list[int], int, int, int], int]:
    """The fields of `Answered`, and how many answers are None, since C cannot read their texts."""

def predict_columns(model: Model, options: Options, /, *buffers: Any) -> tuple[bytes, ...]:
    """From the `text_buffers` of texts, and of any pairs, to what `answer_columns` takes."""

def run_at_peak(kernel: str, rounds: int, widened: bool, /) -> int:
    """Sum int8 products on one core, with no memory to wait for, and return how many.

    If `widened`, the sums are in 32 bits at every step. If not, they are the kernel's narrowest.
    """
