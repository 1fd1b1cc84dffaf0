"""How an int8 model's tensors are stored: levels with a scale for each row, and float16."""

import numpy as np

from alberti.checkpoint.weights import Weights

EXACT_NEURONS = 16  # This many neurons of each FFN stay in float.


def round_nearest(matrix: np.ndarray, bits: int = 8) -> tuple[np.ndarray, np.ndarray]:
    """The levels `[out, in]` of a matrix, and the scale `[out]` of each of its rows."""
    scales = row_scales(np.abs(matrix).max(1), 2 ** (bits - 1) - 1)
    return np.rint(matrix / scales[:, None]).astype(np.int8), scales


def row_scales(peaks: np.ndarray, top: int = 127) -> np.ndarray:
    """The scales that put each row's peak at the level `top`."""
    return np.where(peaks > 0, peaks / top, 1).astype(np.float32)


def compacted(weights: Weights) -> Weights:
    """The tensors with their float matrices in float16, whose error is far under int8's."""
    return {k: v if k.startswith("head.output") else _compact(v) for k, v in weights.items()}


def as_loaded(weights: Weights) -> Weights:
    """Stored tensors as reading them back will give them."""
    return {k: v.astype(np.float32) if v.dtype == np.float16 else v for k, v in weights.items()}


def _compact(array: np.ndarray) -> np.ndarray:
    fits = array.dtype == np.float32 and array.ndim == 2 and np.abs(array).max() < 60_000
    return array.astype(np.float16) if fits else array
