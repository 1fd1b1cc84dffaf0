"""Distilling a model's last exit into its earlier ones. Answers at full depth do not change.

A model is too sure of the rows that trained it, so its exits learn most from other text: the
unlabelled rows, and altered copies of the real ones.
"""

import logging
import math
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import torch

from alberti.analysis.ridge import PENALTIES, fit_ridge
from alberti.checkpoint import Checkpoint, Weights, sizes
from alberti.checkpoint.speed_settings import first_passes
from alberti.compression.gates import with_gates
from alberti.compression.ngrams import with_exit_zero
from alberti.config import NGRAMS
from alberti.data import Example
from alberti.data.copies import fingerprint
from alberti.tasks import Task
from alberti.tasks.parts.supervision import LossKind
from alberti.training.augment import altered_copies
from alberti.training.bag_of_words import solvable_rows
from alberti.training.data import EncodedRows
from alberti.training.heads.fitting import pooled
from alberti.training.heads.scaling import exit_layers
from alberti.training.linear import Linear, LinearTargets, fit_whitened
from alberti.training.running import shards, start_runner

log = logging.getLogger("alberti")

NEW_TEXTS = 2000  # Altered copies make the unlabelled ones up to this many.
MOST_TRAINING_ROWS = 800
GATES_SHARE = 0.25  # The gates get this much of the exits' time, on top of it.
MOST_STATES, STATES_OF_A_TEXT = 4500, 32  # More hardly improve the fit.
VARIANCE, SHRINKAGE = 0.03, 3.0  # see `fit_whitened`
# The closest fit has weights so large that the first steps of training would throw it far off.
TRAINING_PENALTIES = (3.0,)


@dataclass(frozen=True)
class Trace:
    """A model's outputs for some texts, and its hidden states after every pass."""

    rows: EncodedRows
    logits: list[np.ndarray]  # [C] for each of them, if the task classifies
    states: np.ndarray  # [R, passes, H], for R of their reads
    outputs: np.ndarray  # [R, C]


def with_taught_exits(
    model: Checkpoint,
    task: Task,
    train: Sequence[Example],
    unlabelled: Sequence[Example],
    device: torch.device,
    seconds: float,
    megabytes: float | None = None,
    *,
    gated: bool = True,
) -> Checkpoint:
    """The model with a fitted exit after every pass and, if it classifies, with exit 0.

    The outputs of `model` must be calibrated already.
    """
    train = in_fixed_order(train)
    found = trace(model, task, train, unlabelled, device, seconds)
    if task.classifies and (missed := len(unlabelled) - len(found.rows)) > 0:
        log.warning(
            f"There was no time for {missed:,} of the unlabelled texts. A larger --time-budget "
            "would use more."
        )
    model = with_exits(model, fit_exits(model, task, found))
    if gated:
        model = with_gates(model, task, train, device, GATES_SHARE * seconds)
    if not (task.classifies and (most := solvable_rows(task))):
        return model
    labelled = EncodedRows.of(train[:most], task, model.tokenizer)
    labels = LinearTargets.of(task.loss_kind, labelled.targets(task), len(task.labels))
    taught = LinearTargets.from_logits(task.loss_kind, np.stack(found.logits))
    values = np.concatenate([labels.values, taught.values])[:most]
    targets = LinearTargets(task.loss_kind, values, np.ones((len(values), 1), np.float32))
    # A model that is too large as a whole may still fit without its later layers.
    depth = max(1, sizes.fitting_layers(model, megabytes))
    room = (megabytes or math.inf) - sizes.megabytes(first_passes(model, depth))
    return with_exit_zero(model, (labelled + found.rows).items[:most], targets, room)


def in_fixed_order(rows: Sequence[Example]) -> list[Example]:
    """The rows in a shuffled order that ignores the given one, so `compress` repeats `build`."""
    ordered = sorted(rows, key=lambda row: (fingerprint(row), row.text, str(row.label)))
    return random.Random(0).sample(ordered, len(ordered))


def trace(
    model: Checkpoint,
    task: Task,
    train: Sequence[Example],
    unlabelled: Sequence[Example],
    device: torch.device,
    seconds: float,
) -> Trace:
    """Run the model on unlabelled texts, altered copies and training rows, as time allows."""
    deadline, generator = time.monotonic() + seconds, np.random.default_rng(0)
    altered = altered_copies(task, [*unlabelled, *train], NEW_TEXTS - len(unlabelled), 0)
    texts = chain(unlabelled, altered, train[:MOST_TRAINING_ROWS])
    teacher, rows = start_runner(model, device), EncodedRows([], [])
    logits, states, outputs, count = [], [], [], 0
    for shard in shards(task, model.tokenizer, texts):
        for own_states, own in teacher.trace(shard.items):
            logits += [task.logits(own)] if task.classifies else []
            if count < MOST_STATES:
                taken = _unusual_reads(own, generator)
                states.append(own_states[taken].astype(np.float16))
                outputs.append(own[taken])
                count += len(taken)
        rows += shard
        if time.monotonic() > deadline or (count >= MOST_STATES and not task.classifies):
            break
    return Trace(rows, logits, np.concatenate(states), np.concatenate(outputs))


def fit_exits(
    model: Checkpoint, task: Task, found: Trace, *, for_training: bool = False
) -> Weights:
    """Fit a linear exit to the traced outputs for each pass but the last.

    An exit that the model already has is corrected instead of replaced.
    """
    exits: Weights = {}
    for depth, layer in enumerate(exit_layers(model.config)[:-1]):
        features = pooled(model.config, _float_head(model), found.states[:, depth].astype("f"))
        start = Linear.of(model.weights, layer) if model.config.exits else None
        offset = start(features) if start else 0.0
        if task.loss_kind in ("softmax", "sigmoid", "token") and not for_training:
            # Least squares weights all logits equally, so it fits the top classes poorly.
            kind: LossKind = "sigmoid" if task.loss_kind == "sigmoid" else "softmax"
            targets = LinearTargets.from_logits(kind, found.outputs)
            change = fit_whitened(features, targets, VARIANCE, SHRINKAGE, offset)
        else:
            penalties = TRAINING_PENALTIES if for_training else PENALTIES
            change = Linear(*fit_ridge(features, found.outputs - offset, penalties)[:2])
        exits |= (start + change if start else change).tensors(layer)
    return exits


def with_exits(model: Checkpoint, exits: Weights) -> Checkpoint:
    config = replace(model.config, exits=model.config.exits or bool(exits))
    return replace(model, config=config, weights=model.weights | exits)


def with_temperatures(model: Checkpoint, temperatures: Sequence[float]) -> Checkpoint:
    """The model with each exit's logits divided by its temperature, from exit 0 on."""
    layers = [(f"{NGRAMS}.scale", f"{NGRAMS}.bias")]
    layers += [(f"{name}.weight", f"{name}.bias") for name in exit_layers(model.config)]
    scaled = {
        name: model.weights[name] / temperature
        for names, temperature in zip(layers, temperatures, strict=True)
        for name in names
        if name in model.weights
    }
    return replace(model, weights=model.weights | scaled)


def calibrated(model: Checkpoint, temperature: float) -> Checkpoint:
    """The model with its task's temperature folded into the weights of all its exits."""
    scaled = with_temperatures(model, [temperature] * (1 + len(model.config.passes)))
    return replace(scaled, task=model.task | {"temperature": 1.0})


def _float_head(model: Checkpoint) -> Weights:
    """The pooler, if the exits read through one."""
    if not (model.head and model.head.has_pooler(model.config)):
        return {}
    pooler, scales = Linear.of(model.weights, "head.pooler"), model.weights.get("head.pooler.scale")
    weight = pooler.weight if scales is None else pooler.weight * scales[:, None]
    return Linear(weight, pooler.bias).tensors("head.pooler")


def _unusual_reads(outputs: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Sample a text's reads, favouring unusual outputs: few tokens are in an entity or answer."""
    if len(outputs) <= STATES_OF_A_TEXT:
        return np.arange(len(outputs))
    distance = np.square(outputs - np.median(outputs, 0)).sum(1).astype(float) + 1e-9
    return generator.choice(len(outputs), STATES_OF_A_TEXT, False, distance / distance.sum())
