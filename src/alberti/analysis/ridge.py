"""Ridge regression in closed form, for probes, audits and whatever is read off hidden states.

It needs only NumPy, because `inspect --audit` runs without the [train] extra.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

PENALTIES = np.logspace(-4, 2, 13)  # as shares of the features' mean sum of squares


class Ridge(NamedTuple):
    weight: np.ndarray  # [outputs, features]
    bias: np.ndarray  # [outputs]
    left_out: np.ndarray  # [rows, outputs]: each row's prediction by a fit to the other rows
    leverage: np.ndarray  # [rows]: how much each row's own target counts in its prediction
    penalty: float


def fit_ridge(
    features: np.ndarray, targets: np.ndarray, penalties: Iterable[float] = PENALTIES
) -> Ridge:
    """Fit a ridge regression, with the penalty that has the least leave-one-out error."""
    centre, mean = features.mean(0, dtype=np.float64), targets.mean(0, dtype=np.float64)
    centred = features - centre
    variances, axes = np.linalg.eigh(centred.T @ centred)
    rotated = centred @ axes
    squares, covariances = rotated**2, rotated.T @ (targets - mean)

    def solved(penalty: float) -> Ridge:
        shrinkage = 1 / (variances.clip(0) + penalty * variances.mean() + 1e-12)
        along_axes = shrinkage[:, None] * covariances
        leverage = (1 / len(features) + squares @ shrinkage).clip(max=1 - 1e-9)
        errors = (targets - mean - rotated @ along_axes) / (1 - leverage)[:, None]
        weight = (axes @ along_axes).T
        bias = (mean - weight @ centre).astype(np.float32)
        return Ridge(weight.astype(np.float32, "C"), bias, targets - errors, leverage, penalty)

    return min(map(solved, penalties), key=lambda fit: np.square(fit.left_out - targets).sum())
