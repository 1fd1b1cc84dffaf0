"""Cutting the heads and FFN neurons that the loss would miss least, into smaller matrices."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from alberti.checkpoint import Checkpoint
from alberti.config import Config
from alberti.distillation.objective import Distillation

GENTLEST = 0.8  # a shared block does not survive a large cut, so no step keeps less than this
PROBES, PROBE_ROWS = 32, 2

Widths = tuple[int, int]  # FFN neurons, heads


def pruning_steps(config: Config, ffn_size: int | None, heads: int | None) -> list[Widths]:
    shares = (ffn_size or config.ffn_size) / config.ffn_size, (heads or config.heads) / config.heads
    count = math.ceil(math.log(min(shares)) / math.log(GENTLEST) - 1e-9)
    return [
        (round(config.ffn_size * shares[0] ** part), round(config.heads * shares[1] ** part))
        for part in (step / count for step in range(1, count + 1))
    ]


def pruned(objective: Distillation, widths: Widths) -> Checkpoint:
    """The objective's student, as it starts, cut to these widths."""
    student, (ffn_size, heads) = objective.prepared.base, widths
    config, weights, size = student.config, dict(student.weights), student.config.head_size
    for part, worth in _importance(objective).items():
        makers: tuple[str, ...]
        if part.startswith("ffn"):
            kept, makers, user = np.sort(np.argsort(-worth)[:ffn_size]), ("up",), "down"
        else:
            best = np.sort(np.argsort(-worth)[:heads])
            kept = (best[:, None] * size + np.arange(size)).ravel()
            makers, user = ("query", "key", "value"), "output"
        for name in (f"{part}.{maker}.{leaf}" for maker in makers for leaf in ("weight", "bias")):
            weights[name] = weights[name][kept]
        weights[f"{part}.{user}.weight"] = weights[f"{part}.{user}.weight"].take(kept, 1)
    inner = None if heads * size == config.hidden_size else heads * size
    config = replace(config, ffn_size=ffn_size, heads=heads, attention_size=inner)
    return replace(student, config=config, weights=weights)


def _importance(objective: Distillation) -> dict[str, np.ndarray]:
    """To first order, how much the loss changes without each head or neuron, over all passes."""
    model, heads = objective.model.eval(), objective.model.encoder.config.heads
    users = {
        name.rsplit(".", 2)[0]: weight
        for name, weight in model.named_weights().items()
        if name.endswith(("down.weight", "output.weight")) and not name.startswith("head")
    }
    worth: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(1))
    rows = range(min(PROBES * PROBE_ROWS, len(objective.sizes)))
    for start in rows[::PROBE_ROWS]:
        model.zero_grad()
        objective.loss(rows[start : start + PROBE_ROWS], 0).backward()
        for part, weight in users.items():
            assert weight.grad is not None
            change = (weight.detach() * weight.grad).sum(0).cpu().numpy()
            change = change if part.startswith("ffn") else change.reshape(heads, -1).sum(1)
            worth[part] = worth[part] + np.abs(change)
    return worth
