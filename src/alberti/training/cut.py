"""Cutting the heads and FFN neurons that the loss would miss least, into smaller matrices."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from alberti.checkpoint import Checkpoint
from alberti.config import Config
from alberti.distillation.objective import Distillation

LEAST_KEPT = 0.8  # a shared block does not survive a large cut, so no step keeps less than this
BATCHES, BATCH_ROWS = 32, 2  # on which importance is measured


class Widths(NamedTuple):
    ffn_size: int
    heads: int


def pruning_steps(config: Config, ffn_size: int | None, heads: int | None) -> list[Widths]:
    """The widths after each step. Every step keeps the same share."""
    ffn_share = (ffn_size or config.ffn_size) / config.ffn_size
    head_share = (heads or config.heads) / config.heads
    count = math.ceil(math.log(min(ffn_share, head_share)) / math.log(LEAST_KEPT) - 1e-9)
    return [
        Widths(round(config.ffn_size * ffn_share**done), round(config.heads * head_share**done))
        for done in (step / count for step in range(1, count + 1))
    ]


def pruned(objective: Distillation, widths: Widths) -> Checkpoint:
    """The objective's student, as it starts, cut to these widths."""
    student, (ffn_size, heads) = objective.prepared.base, widths
    config, weights, size = student.config, dict(student.weights), student.config.head_size
    for part, importance in _importance(objective).items():
        # The producers lose rows, and the layer that reads their outputs loses those columns.
        producers: tuple[str, ...]
        if part.startswith("ffn"):
            kept, producers, consumer = np.sort(np.argsort(-importance)[:ffn_size]), ("up",), "down"
        else:
            best = np.sort(np.argsort(-importance)[:heads])
            kept = (best[:, None] * size + np.arange(size)).ravel()
            producers, consumer = ("query", "key", "value"), "output"
        for layer in producers:
            for name in (f"{part}.{layer}.weight", f"{part}.{layer}.bias"):
                weights[name] = weights[name][kept]
        weights[f"{part}.{consumer}.weight"] = weights[f"{part}.{consumer}.weight"].take(kept, 1)
    inner = None if heads * size == config.hidden_size else heads * size
    config = replace(config, ffn_size=ffn_size, heads=heads, attention_size=inner)
    return replace(student, config=config, weights=weights)


def _importance(objective: Distillation) -> dict[str, np.ndarray]:
    """To first order, how much the loss changes without each head or neuron, over all passes."""
    model, heads = objective.model.eval(), objective.model.encoder.config.heads
    consumers = {
        name.rsplit(".", 2)[0]: weight
        for name, weight in model.named_weights().items()
        if name.endswith(("down.weight", "output.weight")) and not name.startswith("head")
    }
    importance: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(1))
    rows = range(min(BATCHES * BATCH_ROWS, len(objective.sizes)))
    for start in rows[::BATCH_ROWS]:
        model.zero_grad()
        objective.loss(rows[start : start + BATCH_ROWS], 0).backward()
        for part, weight in consumers.items():
            assert weight.grad is not None
            change = (weight.detach() * weight.grad).sum(0).cpu().numpy()
            change = change if part.startswith("ffn") else change.reshape(heads, -1).sum(1)
            importance[part] = importance[part] + np.abs(change)
    return importance
