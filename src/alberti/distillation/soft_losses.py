"""For each kind of loss, how far one example's outputs `[exits, reads, C]` are from a teacher's.

Each gives `[exits]`. Classes use T^2 x KL at the temperature T.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from alberti.tasks import Item
from alberti.tasks.parts.supervision import LossKind


def _divergence(ours: Tensor, theirs: Tensor, heat: float, dim: int = -1) -> Tensor:
    ours, theirs = (F.log_softmax(logits / heat, dim) for logits in (ours, theirs))
    return heat**2 * (theirs.exp() * (theirs - ours)).sum(dim, keepdim=True).flatten(1).mean(1)


def _softmax(ours: Tensor, theirs: Tensor, item: Item, heat: float) -> Tensor:
    return _divergence(ours.mean(1), theirs.mean(0), heat)


def _sigmoid(ours: Tensor, theirs: Tensor, item: Item, heat: float) -> Tensor:
    ours, theirs = (F.pad(x.mean(-2)[..., None], (0, 1)) for x in (ours, theirs))  # yes against no
    return _divergence(ours, theirs, heat) * len(theirs)


def _squared(ours: Tensor, theirs: Tensor, item: Item, heat: float) -> Tensor:
    return (ours.mean(1) - theirs.mean(0)).square().mean(1)


def _token(ours: Tensor, theirs: Tensor, item: Item, heat: float) -> Tensor:
    return _divergence(ours, theirs, heat)


def _span(ours: Tensor, theirs: Tensor, item: Item, heat: float) -> Tensor:
    windows = (len(item.sequences), -1)  # all of one width
    return _divergence(ours.unflatten(1, windows), theirs.unflatten(0, windows), heat, -2)


def _choice(ours: Tensor, theirs: Tensor, item: Item, heat: float) -> Tensor:
    return _divergence(ours, theirs, heat, -2)


def _cosine(ours: Tensor, theirs: Tensor, item: Item, heat: float) -> Tensor:
    parts = ours.tensor_split([item.layout], 1)[: len(theirs)]
    ours = torch.stack([part.mean(1) for part in parts], 1)  # [exits, texts, H]
    likeness = [F.cosine_similarity(x[..., 0, :], x[..., -1, :], -1) for x in (ours, theirs)]
    loss = (likeness[0] - likeness[1]).square()
    if ours.shape[-1] == theirs.shape[-1]:  # else the vectors are matched as hidden states
        loss = loss + 1 - F.cosine_similarity(ours, theirs, -1).mean(1)
    return loss


SOFT_LOSSES: dict[LossKind, Callable[[Tensor, Tensor, Item, float], Tensor]] = {
    "softmax": _softmax,
    "sigmoid": _sigmoid,
    "squared": _squared,
    "token": _token,
    "span": _span,
    "choice": _choice,
    "cosine": _cosine,
}
