"""An embedder's student answers in its teacher's space, through a projection of its mean state."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from alberti.analysis.ridge import fit_ridge
from alberti.checkpoint import Checkpoint
from alberti.data import Example
from alberti.tasks import Task
from alberti.training.heads.carried import OUTPUT
from alberti.training.heads.states import FrozenEncoder
from alberti.training.linear import Linear

MOST_TEXTS = 4000  # More hardly improve the fit.


class Projection(NamedTuple):
    weight: np.ndarray  # [the teacher's width, the student's]
    bias: np.ndarray
    explained: float  # the share of the variance in the teacher's vectors, on texts left out

    def applied_to(self, student: Checkpoint, task: Task) -> Checkpoint:
        """The student as an embedder with this projection as its head, which tuning starts from."""
        config = replace(student.config, vector_size=len(self.bias))
        weights = student.weights | Linear(self.weight, self.bias).tensors(OUTPUT)
        return replace(
            student, config=config, head=task.head(config), task=task.settings(), weights=weights
        )


def fit_projection(
    student: Checkpoint,
    task: Task,
    examples: Sequence[Example],
    vectors: Sequence[np.ndarray],
    device: torch.device,
    seconds: float = math.inf,
) -> Projection:
    """Fit a ridge regression from the student's mean states to the teacher's `vectors`.

    `vectors` has `[texts, H]` for each of the `examples`.
    """
    known = {
        text: vector
        for row, own in zip(examples, vectors, strict=True)
        for text, vector in zip((row.text, row.pair or ""), own, strict=False)
    }
    texts = list(known)[:MOST_TEXTS]
    items = task.encode([*map(Example, texts)], student.tokenizer)
    states = FrozenEncoder(student, device, "fp32").encode(items, seconds).mean[-1]
    wanted = np.stack([known[text] for text in texts[: len(states)]])
    fit = fit_ridge(states, wanted)
    lost = np.square(fit.left_out - wanted).mean() / wanted.var(0).mean().clip(1e-12)
    return Projection(fit.weight, fit.bias, 1 - float(lost))
