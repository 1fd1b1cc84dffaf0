"""The kinds of loss. Each takes one example's float32 outputs `[exits, reads, C]`.

It gives `[exits]`: against the label in `LOSSES`, and against a teacher's outputs `[reads, C]` in
`SOFT_LOSSES`. There, classes use T^2 x KL at the temperature T. A text that is read in windows
counts by the mean of their outputs, or for a set of labels by their maximum, as in prediction.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from alberti.tasks import Item, Task
from alberti.tasks.multilabel import MultiLabel
from alberti.tasks.parts.supervision import LossKind


def as_predicted(task: Task, outputs: Tensor) -> Tensor:
    """Outputs `[..., reads, C]` for a loss. An older multi-label model averages its windows."""
    averages = isinstance(task, MultiLabel) and task.averages_windows
    return outputs.mean(-2, keepdim=True) if averages else outputs


def _cross_entropy(logits: Tensor, classes: Tensor) -> Tensor:
    """From `[exits, rows, classes]` and `[rows]`, the mean over the rows."""
    wanted = classes.reshape(1, -1).expand(len(logits), -1)
    return F.cross_entropy(logits.mT, wanted, reduction="none").mean(1)


def _softmax(outputs: Tensor, target: Tensor, item: Item) -> Tensor:
    if target.ndim:  # A soft label has a probability for each class.
        return -outputs.mean(1).log_softmax(1) @ target
    return _cross_entropy(outputs.mean(1, keepdim=True), target)


def _sigmoid(outputs: Tensor, target: Tensor, item: Item) -> Tensor:
    present, weights = target  # [C] each
    logits = outputs.amax(1)
    return (weights * (F.softplus(logits) - present * logits)).sum(1)


def _squared(outputs: Tensor, target: Tensor, item: Item) -> Tensor:
    return (outputs.mean(1) - target).square().mean(1)


def _token(outputs: Tensor, target: Tensor, item: Item) -> Tensor:
    return _cross_entropy(outputs, target)


def _span(outputs: Tensor, target: Tensor, item: Item) -> Tensor:
    windows = outputs.split([len(tokens.reads) for tokens in item.sequences], 1)
    # In each window, two choices among its tokens: the start and the end.
    losses = [_cross_entropy(window.mT, ends) for window, ends in zip(windows, target, strict=True)]
    return torch.stack(losses).mean(0)


def _choice(outputs: Tensor, target: Tensor, item: Item) -> Tensor:
    return _cross_entropy(outputs.mT, target)


def _cosine(outputs: Tensor, target: Tensor, item: Item) -> Tensor:
    first, second = (part.mean(1) for part in outputs.tensor_split([item.layout], 1))
    return (F.cosine_similarity(first, second) - target).square()


LOSSES: dict[LossKind, Callable[[Tensor, Tensor, Item], Tensor]] = {
    "softmax": _softmax,
    "sigmoid": _sigmoid,
    "squared": _squared,
    "token": _token,
    "span": _span,
    "choice": _choice,
    "cosine": _cosine,
}


def _divergence(student: Tensor, teacher: Tensor, temperature: float, dim: int = -1) -> Tensor:
    student, teacher = (F.log_softmax(logits / temperature, dim) for logits in (student, teacher))
    divergences = (teacher.exp() * (teacher - student)).sum(dim, keepdim=True)
    return temperature**2 * divergences.flatten(1).mean(1)


def _soft_classes(student: Tensor, teacher: Tensor, item: Item, temperature: float) -> Tensor:
    return _divergence(student.mean(1), teacher.mean(0), temperature)


def _soft_sigmoid(student: Tensor, teacher: Tensor, item: Item, temperature: float) -> Tensor:
    # Each label becomes two classes, with a logit of zero for "no".
    student, teacher = (F.pad(x.amax(-2)[..., None], (0, 1)) for x in (student, teacher))
    return _divergence(student, teacher, temperature) * len(teacher)


def _soft_squared(student: Tensor, teacher: Tensor, item: Item, temperature: float) -> Tensor:
    return (student.mean(1) - teacher.mean(0)).square().mean(1)


def _soft_token(student: Tensor, teacher: Tensor, item: Item, temperature: float) -> Tensor:
    return _divergence(student, teacher, temperature)


def _soft_span(student: Tensor, teacher: Tensor, item: Item, temperature: float) -> Tensor:
    windows = (len(item.sequences), -1)  # all of one width
    student, teacher = student.unflatten(1, windows), teacher.unflatten(0, windows)
    return _divergence(student, teacher, temperature, -2)


def _soft_choice(student: Tensor, teacher: Tensor, item: Item, temperature: float) -> Tensor:
    return _divergence(student, teacher, temperature, -2)


def _soft_cosine(student: Tensor, teacher: Tensor, item: Item, temperature: float) -> Tensor:
    parts = student.tensor_split([item.layout], 1)[: len(teacher)]
    student = torch.stack([part.mean(1) for part in parts], 1)  # [exits, texts, H]
    own, wanted = (F.cosine_similarity(x[..., 0, :], x[..., -1, :], -1) for x in (student, teacher))
    loss = (own - wanted).square()
    if student.shape[-1] == teacher.shape[-1]:  # else the vectors are matched as hidden states
        loss = loss + 1 - F.cosine_similarity(student, teacher, -1).mean(1)
    return loss


SOFT_LOSSES: dict[LossKind, Callable[[Tensor, Tensor, Item, float], Tensor]] = {
    "softmax": _soft_classes,
    "sigmoid": _soft_sigmoid,
    "squared": _soft_squared,
    "token": _soft_token,
    "span": _soft_span,
    "choice": _soft_choice,
    "cosine": _soft_cosine,
}
