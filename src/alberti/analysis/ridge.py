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


def fit_ridge(
    features: np.ndarray, targets: np.ndarray, penalties: Iterable[float] = PENALTIES
) -> Ridge:
    """With the penalty that best predicts rows that are left out one at a time."""
    centre, mean = features.mean(0, dtype=np.float64), targets.mean(0, dtype=np.float64)
    centred = features - centre
    variances, axes = np.linalg.eigh(centred.T @ centred)
    rotated = centred @ axes
    squares, covariances = rotated**2, rotated.T @ (targets - mean)

    def solved(penalty: float) -> tuple[np.ndarray, np.ndarray]:
        shrinkage = 1 / (variances.clip(0) + penalty * variances.mean() + 1e-12)
        along_axes = shrinkage[:, None] * covariances
        leverage = 1 / len(features) + squares @ shrinkage
        errors = (targets - mean - rotated @ along_axes) / (1 - leverage).clip(1e-9)[:, None]
        return along_axes, errors

    along_axes, errors = min(map(solved, penalties), key=lambda fit: np.square(fit[1]).sum())
    weight = (axes @ along_axes).T
    bias = mean - weight @ centre
    return Ridge(weight.astype(np.float32, order="C"), bias.astype(np.float32), targets - errors)
