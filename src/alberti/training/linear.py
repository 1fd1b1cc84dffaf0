"""Regularised linear heads on fixed features, for labels or for a model's probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize, sparse, special
from scipy.sparse.linalg import LinearOperator

from alberti.checkpoint import Weights
from alberti.tasks import Target
from alberti.tasks.calibration import best_temperature
from alberti.tasks.parts.supervision import LossKind

ITERATIONS = 40
# Differences under this share of the features' size are not magnified, as int8 would blur them.
NOISE_FLOOR = 0.1
BIAS_VARIANCE = 25.0  # a wide prior, which keeps the bias finite for a label that no row has


@dataclass(frozen=True)
class Linear:
    weight: np.ndarray  # [outputs, inputs]
    bias: np.ndarray  # [outputs]

    @classmethod
    def of(cls, weights: Weights, layer: str) -> Self:
        return cls(weights[f"{layer}.weight"], weights[f"{layer}.bias"])

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return features @ self.weight.T + self.bias

    def __add__(self, other: "Linear") -> "Linear":
        return Linear(self.weight + other.weight, self.bias + other.bias)

    def after(self, first: "Linear") -> "Linear":
        """The composed map, which applies `first` and then this one."""
        return Linear(self.weight @ first.weight, self(first.bias))

    def scaled(self, factor: float, shift: np.ndarray | float = 0.0) -> "Linear":
        """The map that gives `factor * outputs + shift`."""
        return Linear(self.weight * factor, self.bias * factor + shift)

    def tensors(self, layer: str) -> Weights:
        parts = {f"{layer}.weight": self.weight, f"{layer}.bias": self.bias}
        return {name: np.ascontiguousarray(array, np.float32) for name, array in parts.items()}


@dataclass(frozen=True)
class LinearTargets:
    """What a head should give for each row: classes, a set of labels or a number."""

    kind: LossKind
    values: np.ndarray  # [rows, outputs]; probabilities or numbers
    weights: np.ndarray  # [rows, 1], or [rows, outputs] for sets of labels

    @classmethod
    def of(cls, kind: LossKind, targets: Sequence[Target], outputs: int) -> Self:
        values = np.stack([target.values for target in targets])
        weights = np.array([[target.weight] for target in targets], np.float32)
        if kind == "softmax" and values.ndim == 1:  # Soft labels are probabilities already.
            values = values[:, None] == np.arange(outputs)
        elif kind == "sigmoid":
            values, weights = values[:, 0], weights * values[:, 1]
        return cls(kind, values.astype(np.float32), weights)

    @classmethod
    def from_logits(cls, kind: LossKind, logits: np.ndarray) -> Self:
        """Soft targets: the probabilities that a model gives."""
        values = special.expit(logits) if kind == "sigmoid" else special.softmax(logits, 1)
        return cls(kind, values.astype(np.float32), np.ones((len(logits), 1), np.float32))

    def __getitem__(self, rows: np.ndarray | slice) -> "LinearTargets":
        return LinearTargets(self.kind, self.values[rows], self.weights[rows])

    def loss(self, outputs: np.ndarray) -> tuple[float, np.ndarray]:
        """The summed loss of these outputs, and its gradient."""
        if self.kind == "softmax":
            logs = special.log_softmax(outputs, 1)
            losses, predicted = -self.values * logs, np.exp(logs)
        elif self.kind == "sigmoid":
            losses = np.logaddexp(0, outputs) - self.values * outputs
            predicted = special.expit(outputs)
        else:
            losses, predicted = np.square(outputs - self.values) / 2, outputs
        total = float((self.weights * losses).sum(dtype=np.float64))
        return total, self.weights * (predicted - self.values)

    def temperature(self, logits: np.ndarray) -> float:
        """The temperature that minimises the loss of these logits against the targets."""
        return best_temperature(lambda temperature: self.loss(logits / temperature)[0])

    def constant_loss(self) -> float:
        """The loss of the best output that is the same for all rows."""
        mean = (self.weights * self.values).sum(0) / self.weights.sum(0)
        if self.kind != "squared":
            to_logits = np.log if self.kind == "softmax" else special.logit
            mean = to_logits(mean.clip(1e-6, 1 - 1e-6))
        return self.loss(np.broadcast_to(mean, self.values.shape))[0]


def fit_linear(
    features: np.ndarray | sparse.csr_array | LinearOperator,
    targets: LinearTargets,
    variance: float,
    offset: np.ndarray | float = 0.0,
    is_free: np.ndarray | bool = True,
) -> Linear:
    """Minimise the loss of `offset + head(features)`, under a normal prior on the weights.

    The prior's `variance` is scikit-learn's C. Outputs that are not free get weights of zero, and
    so stay as the offset has them. scikit-learn has no offsets, no such outputs and no soft
    targets.
    """
    rows, width = features.shape
    mean = features.T @ np.full(rows, 1 / rows, np.float32)  # centring speeds the solver up
    variances = np.append(np.full(width, variance), BIAS_VARIANCE).astype(np.float32)
    shape = width + 1, targets.values.shape[1]  # the last row is the bias

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        matrix = flat.reshape(shape).astype(np.float32)
        outputs = features @ matrix[:-1] + (matrix[-1] - mean @ matrix[:-1])
        loss, slope = targets.loss(offset + outputs)
        slope, prior = (slope * is_free).astype(np.float32), matrix / variances[:, None]
        total = slope.sum(0, keepdims=True)
        gradient = np.r_[features.T @ slope - mean[:, None] * total, total] + prior
        return loss + float((prior * matrix).sum()) / 2, gradient.ravel()

    options = {"maxiter": ITERATIONS, "maxcor": 5, "ftol": 1e-6}
    start = np.zeros(shape).ravel()
    solved = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    matrix = solved.x.reshape(shape).astype(np.float32)
    return Linear(matrix[:-1].T, matrix[-1] - mean @ matrix[:-1])


def fit_whitened(
    features: np.ndarray,
    targets: LinearTargets,
    variance: float,
    shrinkage: float,
    offset: np.ndarray | float = 0.0,
) -> Linear:
    """`fit_linear` on whitened features, as an encoder's directions vary too much for one prior."""
    whitening = WithinClassCovariance.of(features, targets).whitening(shrinkage)
    return fit_linear(whitening(features), targets, variance, offset).after(whitening)


@dataclass(frozen=True)
class WithinClassCovariance:
    """How features vary for reasons other than the label: within classes, if there are any."""

    mean: np.ndarray  # [H]
    axes: np.ndarray  # [H, H], a column for each principal axis
    within: np.ndarray  # [H]: the variance along each, within a class
    total: np.ndarray  # [H]: the same over all rows

    @classmethod
    def of(cls, features: np.ndarray, targets: LinearTargets) -> Self:
        mean = features.mean(0)
        centred = residuals = features - mean
        if targets.kind == "softmax":
            class_means = targets.values.T @ centred / targets.values.sum(0).clip(1)[:, None]
            residuals = centred - targets.values @ class_means
        within, axes = np.linalg.eigh(residuals.T @ residuals / len(features))
        return cls(mean, axes, within.clip(0), (centred @ axes).var(0))

    def whitening(self, shrinkage: float) -> Linear:
        """Centre the features, damp their noisiest directions, and scale them to a variance of 1.

        A few directions, such as a text's length, carry most of an encoder's variance. The larger
        the `shrinkage`, the less they are damped.
        """
        floor = shrinkage * self.within.mean() + 1e-12
        gains = (1 + self.within / floor) ** -0.5
        gains /= gains.max()
        noise = NOISE_FLOOR**2 * np.square(self.mean).mean() + 1e-6
        gains /= np.sqrt((gains**2 * (self.total + noise)).mean())
        matrix = ((self.axes * gains) @ self.axes.T).astype(np.float32)
        return Linear(matrix, -matrix @ self.mean)
