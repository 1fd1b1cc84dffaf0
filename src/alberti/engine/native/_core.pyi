"""The C extension. Arrays are C-contiguous, indices are int64, and results go to `out`.

An argument of the wrong type or shape, or an index out of range, raises a ValueError.
"""

from typing import NewType

import numpy as np

from alberti.engine.native.layers import Attention, Ffn, Norm, Quantizer

Linear = NewType("Linear", object)

def kernels() -> list[str]:
    """Those that this processor can run, fastest first."""

def pack_floats(kernel: str, weight: np.ndarray, bias: np.ndarray, /) -> Linear:
    """Copy a float layer `[outputs, inputs]` into the kernel's layout."""

def pack_int8(
    kernel: str,
    weight: np.ndarray,
    bias: np.ndarray,
    scale: np.ndarray,
    smooth: np.ndarray,
    quantizer: Quantizer,
    /,
) -> Linear | None:
    """The same for an int8 layer. It gives None if the kernel's sums could overflow."""

def embed(
    kernel: str,
    words: np.ndarray,
    word_scales: np.ndarray | None,
    position_table: np.ndarray,
    segment_table: np.ndarray,
    norm: Norm,
    ids: np.ndarray,
    positions: np.ndarray,
    segments: np.ndarray,
    out: np.ndarray,
    /,
) -> None:
    """The normalised sum of each token's three embeddings, `[T, width]`."""

def block(
    attention: Attention,
    ffn: Ffn,
    x: np.ndarray,
    lengths: np.ndarray | None,
    rows: np.ndarray | None,
    context: np.ndarray | None,
    received: np.ndarray | None,
    out: np.ndarray | None,
    threads: int,
    /,
) -> None:
    """From `x` `[T, H]` to `out` `[R, H]`, for some rising `rows` or for all.

    Without `out` it stops at the `context` `[R, A]`, and without `lengths` it starts from there.
    """

def linear(layer: Linear, activation: int, x: np.ndarray, out: np.ndarray, threads: int, /) -> None:
    """From `[R, inputs]` to `[R, outputs]`."""

def normalize(kernel: str, norm: Norm, x: np.ndarray, /) -> None:
    """LayerNorm, in place."""

def average(x: np.ndarray, lengths: np.ndarray, out: np.ndarray, /) -> None:
    """From `[T, H]` to each text's mean, `[B, H]`."""

def run_at_peak(kernel: str, rounds: int, widened: bool, /) -> int:
    """Sum int8 products on one core, with no memory to wait for, and return how many.

    If `widened`, the sums are in 32 bits at every step. If not, they are the kernel's narrowest.
    """
