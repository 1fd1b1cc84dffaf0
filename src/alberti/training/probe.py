"""Fitting a new head to the encoder's features as they are, before the encoder is trained.

A random head sends the encoder gradients that are mostly noise, and ALBERT may answer them by
making all texts alike. A fitted one asks for the task from the first step (Kumar et al. 2022).
"""

import time
from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from alberti.tasks import Target
from alberti.tasks.base import Frame
from alberti.training.health import LEAST_GAIN

TIME_SHARE = 0.1  # of a plain run in one process
ROWS, ROWS_A_LABEL, FEWEST_ROWS, MOST_ROWS = 512, 16, 32, 4096
BATCH_TOKENS = 512
WEIGHT_STD, BIAS_STD = 0.2, 2.0  # of the priors, which keep a few rows from being learned by heart
ITERATIONS, HISTORY = 100, 20


def choose_rows(rows: int, labels: int, trained: int, seed: int) -> list[int]:
    """`trained` counts the rows of all the run's steps. Reading one costs a third as much."""
    count = min(rows, MOST_ROWS, max(ROWS, ROWS_A_LABEL * labels), int(3 * TIME_SHARE * trained))
    return np.random.default_rng(seed).permutation(rows)[: count * (count >= FEWEST_ROWS)].tolist()


@torch.no_grad()
def read(
    encode: Callable[[list[int]], Sequence[Tensor]],
    rows: list[int],
    sizes: Sequence[int],
    seconds: float,
) -> list[Tensor]:
    """The features of the first rows, as far as the time allows. `sizes` has every row's tokens."""
    found: list[Tensor] = []
    deadline = time.monotonic() + seconds
    while (rest := rows[len(found) :]) and time.monotonic() < deadline:
        fitting = int(np.searchsorted(np.cumsum([sizes[row] for row in rest]), BATCH_TOKENS))
        found += encode(rest[: max(1, fitting)])
    return found


def fit_head(
    layers: tuple[nn.Linear, nn.Linear],
    features: list[Tensor],
    targets: Sequence[Target],
    loss: Callable[[Tensor, Tensor], Tensor],
    frame: Frame,
    activation: Callable[[Tensor], Tensor] = torch.tanh,
) -> None:
    """Centre the pooler and fit the output layer. `features` has `[windows, H]` for each row.

    If they say nothing of the targets, the head stays random: one of zeros would pass no gradient.
    """
    pooler, output = layers
    with torch.no_grad():
        # What all texts have in common is larger than what tells them apart.
        centring = -pooler.weight @ torch.cat(features).mean(0)
        windows = (activation(F.linear(rows, pooler.weight, centring)) for rows in features)
        pooled = torch.stack([rows.mean(0) for rows in windows]).cpu().double()
    if not pooled.isfinite().all():
        return  # the loop will report it
    values = torch.as_tensor(np.stack([target.values for target in targets]))
    values = values.double() if values.is_floating_point() else values
    weights = torch.tensor([float(target.weight) for target in targets])
    weights, shift = weights / weights.mean() / frame.scale**2, torch.as_tensor(frame.shift)

    def total(outputs: Tensor) -> Tensor:
        return (torch.vmap(loss)((outputs * frame.scale + shift)[:, None], values) * weights).sum()

    # In units of the priors' deviations, where the problem is well conditioned.
    inputs = torch.cat([pooled * WEIGHT_STD, pooled.new_full((len(pooled), 1), BIAS_STD)], 1)
    layer = _solve(inputs, output.out_features, total)
    outputs = inputs @ layer
    if total(outputs) < LEAST_GAIN * total(outputs.mean(0).expand_as(outputs)):
        with torch.no_grad():
            pooler.bias.copy_(centring)
            output.weight.copy_(layer[:-1].T * WEIGHT_STD)
            output.bias.copy_(layer[-1] * BIAS_STD)


def _solve(inputs: Tensor, width: int, total: Callable[[Tensor], Tensor]) -> Tensor:
    """The matrix that minimises `total(inputs @ matrix)` under a standard normal prior."""
    matrix = inputs.new_zeros(inputs.shape[1], width).requires_grad_()
    solver = torch.optim.LBFGS(
        [matrix], max_iter=ITERATIONS, history_size=HISTORY, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        solver.zero_grad()
        value = total(inputs @ matrix) + matrix.square().sum() / 2
        value.backward()
        return value

    solver.step(objective)
    return matrix.detach()
