"""Offsets for the logits of classes, so that a model's answers suit its metric.

The likeliest class is the best answer only for accuracy. For F1 and Matthews correlation a rare
class is worth answering sooner, about as if its rows were weighted by the root of their rarity.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from alberti.checkpoint import Checkpoint
from alberti.data import Example
from alberti.nn.model import OUTPUTS
from alberti.tasks import Target, Task
from alberti.tasks.labels import label_numbers
from alberti.training.data import EncodedRows, Scored
from alberti.training.linear import LinearTargets

BALANCED_METRICS = ("macro_f1", "f1", "matthews")
RARITY_POWER = 0.5
POWERS = np.linspace(-1.5, 1.5, 31)


def wants_balance(task: Task) -> bool:
    return task.loss_kind == "softmax" and task.metric in BALANCED_METRICS


def weighed_by_rarity(task: Task, rows: EncodedRows) -> list[Target]:
    """The rows' targets with rare classes weighted up, so that a short run still learns them."""
    weights = np.exp(RARITY_POWER * rarities(task, rows.examples))
    return [target.weighed(weights) for target in rows.targets(task)]


def rarities(task: Task, examples: Sequence[Example]) -> np.ndarray:
    """`[C]`: log(rows of the commonest class / rows of each class). Zeros for other tasks."""
    if task.loss_kind != "softmax":
        return np.zeros(len(task.labels), np.float32)
    numbers = label_numbers(task.labels)
    classes = [numbers[row.label] for row in examples]
    counts = np.bincount(classes, minlength=len(task.labels)).clip(1)
    return np.log(counts.max() / counts).astype(np.float32)


def calibration(task: Task, scored: Scored, rarity: np.ndarray) -> tuple[float, np.ndarray]:
    """Fit a temperature and offsets `[C]` that calibrate `(logits + offsets) / temperature`.

    A tuned network undervalues rare classes. One number, a power of their rarity, corrects that.
    """
    logits = np.stack([*map(task.logits, scored.outputs)])
    rows = [replace(row, shares=()) for row in scored.rows.examples]  # as a metric sees them
    targets = task.targets(rows, scored.rows.items)
    labels = LinearTargets.of(task.loss_kind, targets, len(task.labels))
    temperature, offsets = labels.temperature(logits), np.zeros_like(rarity)
    for _ in range(2):  # Each of the two is fitted with the other held still.
        losses = [labels.loss(logits / temperature + power * rarity)[0] for power in POWERS]
        best = POWERS[np.argmin(losses + POWERS**2 / 2)]  # The power has a standard normal prior.
        offsets = temperature * best * rarity
        temperature = labels.temperature(logits + offsets)
    return temperature, offsets.astype(np.float32)


def metric_offsets(task: Task, scored: Scored, train: Sequence[Example]) -> np.ndarray | float:
    """The logit offsets `[C]` that favour rare classes, or 0 if the metric does not need them."""
    if not wants_balance(task):
        return 0.0
    rarity = rarities(task, train)
    temperature, offsets = calibration(task, scored, rarity)
    return offsets + temperature * RARITY_POWER * rarity


def offset_scored(scored: Scored, offsets: np.ndarray | float) -> Scored:
    return replace(scored, outputs=[outputs + offsets for outputs in scored.outputs])


def offset_model(model: Checkpoint, offsets: np.ndarray | float) -> Checkpoint:
    """The model with the offsets added to every exit's bias, so engines and exports have them."""
    biases = (name for name in model.weights if name.startswith(OUTPUTS) and name.endswith("bias"))
    shifted = {name: model.weights[name] + offsets for name in biases}
    return replace(model, weights=model.weights | shifted)
