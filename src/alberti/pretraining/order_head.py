"""Fitting a missing sentence-order head to the encoder's states, before the encoder is trained."""

import numpy as np
import torch
from torch import Tensor

from alberti.nn.heads import MaskAndOrderHead
from alberti.training.linear import LinearTargets, fit_linear
from alberti.training.loop.health import LEARNED_LOSS_RATIO

TIME_SHARE = 0.1  # of a run
FEWEST_ROWS, MOST_ROWS = 32, 512
PRIOR_VARIANCE = 0.04  # keeps a few rows from being learned by heart


def choose_rows(rows: int, trained: int, seed: int) -> list[int]:
    """The rows to fit on, in a run that trains on `trained`. Encoding costs a third of training."""
    count = min(rows, MOST_ROWS, int(3 * TIME_SHARE * trained))
    if count < FEWEST_ROWS:
        return []
    return np.random.default_rng(seed).permutation(rows)[:count].tolist()


@torch.no_grad()
def fit_order_head(head: MaskAndOrderHead, firsts: Tensor, labels: list[int]) -> None:
    """Centre the pooler and fit the two logits, given the states `[rows, H]` of `[CLS]`.

    If those say nothing of the labels, the head stays random: one of zeros would pass no gradient.
    """
    # The states' mean is far larger than their spread, so the pooler's bias removes it.
    centring = -head.pooler.weight @ firsts.mean(0)
    pooled = head.pooler_activation(firsts @ head.pooler.weight.T + centring).cpu().numpy()
    if len(labels) < FEWEST_ROWS or not np.isfinite(pooled).all():
        return
    targets = LinearTargets(
        "softmax", np.eye(2, dtype=np.float32)[labels], np.ones((len(labels), 1))
    )
    fitted = fit_linear(pooled, targets, PRIOR_VARIANCE)
    if targets.loss(fitted(pooled))[0] < LEARNED_LOSS_RATIO * targets.constant_loss():
        head.pooler.bias.copy_(centring)
        head.order.weight.copy_(torch.as_tensor(fitted.weight))
        head.order.bias.copy_(torch.as_tensor(fitted.bias))
