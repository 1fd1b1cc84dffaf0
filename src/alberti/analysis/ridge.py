"""Reading something off hidden states with a linear map, in seconds and without training."""

import numpy as np
import torch

PENALTIES = np.logspace(-4, 1, 11)  # as shares of the features' mean variance
REFINING_STEPS, REFINING_PENALTY = 25, 2.5  # the penalty is on the sum of the rows' losses

Linear = tuple[np.ndarray, np.ndarray]


class Regression:
    """Linear maps `([C, H], [C])` from features `[R, H]` to targets `[R, C]`."""

    def __init__(self, features: np.ndarray, targets: np.ndarray) -> None:
        self._features, self._targets, self._mean = features, targets, features.mean(0)
        x, y = (rows - rows.mean(0) for rows in (features.astype(float), targets.astype(float)))
        squares, self._axes = np.linalg.eigh(x.T @ x)
        self._squares, self._along = squares.clip(1e-12), self._axes.T @ (x.T @ y)  # [H], [H, C]
        self._total = np.square(y).sum()

    def ridge(self, penalties: np.ndarray = PENALTIES) -> Linear:
        """At the penalty that generalised cross-validation prefers."""
        squares, rows = self._squares, len(self._features)

        def error(penalty: float) -> float:
            kept = squares / (squares + penalty)
            explained = ((2 - kept) / (squares + penalty)) @ np.square(self._along).sum(1)
            return (self._total - explained) / max(1e-9, rows - 1 - kept.sum()) ** 2

        penalty = min(penalties * squares.mean(), key=error)
        matrix = (self._axes @ (self._along / (squares + penalty)[:, None])).T
        bias = self._targets.mean(0) - matrix @ self._mean
        return matrix.astype(np.float32, order="C"), bias.astype(np.float32)

    def refined(self, matrix: np.ndarray, bias: np.ndarray) -> Linear:
        """Move a map towards the probabilities of the targets, taken as logits.

        Least squares spends itself on classes that a text is nowhere near, and so is unsure of the
        few that matter.
        """
        features, mean = self._features, self._mean
        variances = self._squares / len(features)
        whiten = (self._axes / np.sqrt(variances + variances.mean() + 1e-12)).astype(np.float32)
        x = torch.tensor((features - mean) @ whiten)
        start = torch.tensor(features @ matrix.T + bias)
        wanted = torch.tensor(self._targets).softmax(1)
        change = torch.zeros(len(mean), len(bias), requires_grad=True)
        optimizer = torch.optim.LBFGS(
            [change], max_iter=REFINING_STEPS, history_size=8, line_search_fn="strong_wolfe"
        )

        def loss() -> torch.Tensor:
            optimizer.zero_grad()
            error = torch.nn.functional.cross_entropy(start + x @ change, wanted)
            total = error + REFINING_PENALTY / len(x) * change.square().sum()
            total.backward()
            return total

        optimizer.step(loss)
        added = (whiten @ change.detach().numpy()).T  # [C, H]
        return np.ascontiguousarray(matrix + added), bias - added @ mean
