"""For each kind of loss, how far one example's outputs `[exits, reads, C]` are from a teacher's.

Each gives `[exits]`. Classes use T^2 x KL at the temperature T.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from alberti.tasks import Item
from alberti.tasks.parts.supervision import LossKind


def _divergence(student: Tensor, teacher: Tensor, temperature: float, dim: int = -1) -> Tensor:
    student, teacher = (F.log_softmax(logits / temperature, dim) for logits in (student, teacher))
    divergences = (teacher.exp() * (teacher - student)).sum(dim, keepdim=True)
    return temperature**2 * divergences.flatten(1).mean(1)


def _softmax(student: Tensor, teacher: Tensor, item: Item, temperature: float) -> Tensor:
    return _divergence(student.mean(1), teacher.mean(0), temperature)


def _sigmoid(student: Tensor, teacher: Tensor, item: Item, temperature: float) -> Tensor:
    # Each label becomes two classes, with a logit of zero for "no".
    student, teacher = (F.pad(x.mean(-2)[..., None], (0, 1)) for x in (student, teacher))
    return _divergence(student, teacher, temperature) * len(teacher)


def _squared(student: Tensor, teacher: Tensor, item: Item, temperature: float) -> Tensor:
    return (student.mean(1) - teacher.mean(0)).square().mean(1)


def _token(student: Tensor, teacher: Tensor, item: Item, temperature: float) -> Tensor:
    return _divergence(student, teacher, temperature)


def _span(student: Tensor, teacher: Tensor, item: Item, temperature: float) -> Tensor:
    windows = (len(item.sequences), -1)  # all of one width
    student, teacher = student.unflatten(1, windows), teacher.unflatten(0, windows)
    return _divergence(student, teacher, temperature, -2)


def _choice(student: Tensor, teacher: Tensor, item: Item, temperature: float) -> Tensor:
    return _divergence(student, teacher, temperature, -2)


def _cosine(student: Tensor, teacher: Tensor, item: Item, temperature: float) -> Tensor:
    parts = student.tensor_split([item.layout], 1)[: len(teacher)]
    student = torch.stack([part.mean(1) for part in parts], 1)  # [exits, texts, H]
    own, wanted = (F.cosine_similarity(x[..., 0, :], x[..., -1, :], -1) for x in (student, teacher))
    loss = (own - wanted).square()
    if student.shape[-1] == teacher.shape[-1]:  # else the vectors are matched as hidden states
        loss = loss + 1 - F.cosine_similarity(student, teacher, -1).mean(1)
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
