"""The kinds of loss. Each takes one example's float32 outputs `[reads, C]` and gives its mean."""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor

from alberti.tasks import Item
from alberti.tasks.parts.supervision import LossKind


def _softmax(outputs: Tensor, target: Tensor, item: Item) -> Tensor:
    return F.cross_entropy(outputs.mean(0), target)  # the mean over windows, as in prediction


def _sigmoid(outputs: Tensor, target: Tensor, item: Item) -> Tensor:
    present, weights = target  # [2, C]
    return F.binary_cross_entropy_with_logits(outputs.mean(0), present, weights, reduction="sum")


def _squared(outputs: Tensor, target: Tensor, item: Item) -> Tensor:
    return F.mse_loss(outputs.mean(0), target)


def _token(outputs: Tensor, target: Tensor, item: Item) -> Tensor:
    return F.cross_entropy(outputs, target)


def _span(outputs: Tensor, target: Tensor, item: Item) -> Tensor:
    windows = outputs.split([len(tokens.reads) for tokens in item.sequences])
    # In each window, two choices among its tokens: the start and the end.
    losses = [F.cross_entropy(window.T, ends) for window, ends in zip(windows, target, strict=True)]
    return sum(losses[1:], losses[0]) / len(losses)


def _choice(outputs: Tensor, target: Tensor, item: Item) -> Tensor:
    return F.cross_entropy(outputs[:, 0], target)


def _cosine(outputs: Tensor, target: Tensor, item: Item) -> Tensor:
    first, second = outputs[: item.layout].mean(0), outputs[item.layout :].mean(0)
    return F.mse_loss(F.cosine_similarity(first, second, dim=0), target)


LOSSES: dict[LossKind, Callable[[Tensor, Tensor, Item], Tensor]] = {
    "softmax": _softmax,
    "sigmoid": _sigmoid,
    "squared": _squared,
    "token": _token,
    "span": _span,
    "choice": _choice,
    "cosine": _cosine,
}
