"""Cutting FFN neurons and attention heads out of a model, into smaller matrices.

The layer that read them is refitted by least squares, to give its old outputs from the inputs that
remain. Tuning afterwards makes up for most of the rest.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import lapack, solve
from torch import Tensor

from alberti.checkpoint import Checkpoint, Weights
from alberti.checkpoint.sizes import fitting_layers, megabytes_in_int8
from alberti.checkpoint.speed_settings import first_passes
from alberti.config import QKV, Config
from alberti.text import batch_by_tokens
from alberti.training.bases import SMALL_WIDTH
from alberti.training.data import EncodedRows, Scored, rows_within
from alberti.training.drop import drop_estimator
from alberti.training.objective import FineTuning
from alberti.training.running import start_runner

MOST_TOKENS, BATCH_TOKENS = 16_000, 512
MOST_DROP = 0.015  # right after the cut. Tuning wins back about a third of it.
IDLE_DROP = 0.03  # from dropping the last layers. Tuning moves much of their work earlier.
MOST_BLOCK_MEGABYTES = 10  # of a small encoder, so that an English one takes under 20 in all
DAMPING = 1e-3  # of the refit, towards the weights as they were
LEAST_KEPT = 0.8  # A shared block does not survive a large cut, so `distill` cuts it in steps.


class Size(NamedTuple):
    """The shares of a block's FFN neurons and of its heads that stay."""

    neurons: float
    heads: float


SIZES = (Size(1 / 4, 1 / 2), Size(1 / 3, 2 / 3), Size(1 / 2, 1))  # 33%, 44% and 67% of the work
# A wide encoder loses far more by a cut, above all by that of its heads, and is too slow to tune at
# the length that would make up for it.
WIDE_SIZES = (Size(1 / 2, 1), Size(3 / 4, 1))  # 67% and 83%


@dataclass(frozen=True)
class Activations:
    """Statistics of the input to one attention's output layer, or to one FFN's down layer."""

    mean: np.ndarray  # [inputs]
    covariance: np.ndarray  # [inputs, inputs]
    importance: np.ndarray  # for each head or neuron: its centred activation x gradient, squared


def cut_config(config: Config, size: Size) -> Config:
    heads = max(1, round(size.heads * config.heads))
    inner = heads * config.head_size
    return replace(
        config,
        ffn_size=max(1, round(size.neurons * config.ffn_size)),
        heads=heads,
        attention_size=None if inner == config.hidden_size else inner,
    )


def sizes_for(config: Config) -> tuple[Size, ...]:
    """The sizes that an encoder may be cut to, the smallest first."""
    return SIZES if config.hidden_size <= SMALL_WIDTH else WIDE_SIZES


def most_work_left(config: Config, length: int) -> float:
    """The share of an encoder's work that its mildest cut leaves, for texts of this length."""
    mildest = cut_config(config, sizes_for(config)[-1])
    return mildest.flops_per_token(length) / config.flops_per_token(length)


def steps_down(config: Config, ffn_size: int | None, heads: int | None) -> Iterator[Config]:
    """Yield ever smaller shapes down to this size. Every step keeps the same share."""
    neurons = (ffn_size or config.ffn_size) / config.ffn_size
    last = Size(neurons, (heads or config.heads) / config.heads)
    count = math.ceil(math.log(min(last)) / math.log(LEAST_KEPT) - 1e-9)
    for step in range(1, count + 1):
        yield cut_config(config, Size(*(share ** (step / count) for share in last)))


def observe(objective: FineTuning, most_tokens: float = MOST_TOKENS) -> dict[str, Activations]:
    """Run training rows through the model, and return the activations of each attention and FFN."""
    model, heads = objective.model.eval(), objective.model.encoder.config.heads
    seen: list[tuple[str, Tensor]] = []
    hooks = [
        module.register_forward_pre_hook(partial(_record_input, seen, name.rpartition(".")[0]))
        for name, module in model.encoder.named_modules()
        if name.endswith((".output", ".down"))
    ]
    tokens: dict[str, int] = defaultdict(int)
    zero = partial(torch.zeros, ())
    sums: dict[str, Tensor] = defaultdict(zero)
    products: dict[str, Tensor] = defaultdict(zero)
    importance: dict[str, Tensor] = defaultdict(zero)
    order = np.random.default_rng(objective.seed).permutation(len(objective.sizes)).tolist()
    rows = order[: rows_within([objective.sizes[row] for row in order], most_tokens)]
    for batch in batch_by_tokens(rows, objective.sizes, BATCH_TOKENS):
        seen.clear()
        gradients = torch.autograd.grad(objective.loss(batch, 0), [x for _, x in seen])
        for (part, activations), gradient in zip(seen, gradients, strict=True):
            x = activations.detach()
            tokens[part] += len(x)
            sums[part], products[part] = sums[part] + x.sum(0), products[part] + x.T @ x
            effects = (x - sums[part] / tokens[part]) * gradient
            if part.startswith("attention"):
                effects = effects.view(len(x), heads, -1).sum(2)
            importance[part] = importance[part] + effects.square().sum(0)
    for hook in hooks:
        hook.remove()
    found = {}
    for part, count in tokens.items():
        mean, moments = ((total[part] / count).cpu().double().numpy() for total in (sums, products))
        covariance = moments - np.outer(mean, mean)
        found[part] = Activations(mean, covariance, importance[part].cpu().numpy())
    return found


def cut(model: Checkpoint, activations: dict[str, Activations], shape: Config) -> Checkpoint:
    """The model pruned to as many neurons and heads as `shape` has."""
    weights, size = dict(model.weights), model.config.head_size
    for part, seen in activations.items():
        producers: tuple[str, ...]
        if part.startswith("ffn"):
            kept, producers, consumer = _best_neurons(seen, shape.ffn_size), ("up",), "down"
        else:
            best = np.sort(np.argsort(-seen.importance)[: shape.heads])
            kept = (best[:, None] * size + np.arange(size)).ravel()
            producers, consumer = QKV, "output"
        for layer in producers:
            for name in (f"{part}.{layer}.weight", f"{part}.{layer}.bias"):
                weights[name] = weights[name][kept]
        weights |= _refitted(weights, f"{part}.{consumer}", seen, kept)
    widths = {name: getattr(shape, name) for name in ("ffn_size", "heads", "attention_size")}
    return replace(model, config=replace(model.config, **widths), weights=weights)


def cut_by_evidence(
    objective: FineTuning, texts: EncodedRows, tokens: float, megabytes: float | None
) -> Checkpoint:
    """Prune the model to the smallest size that changes few answers, or else to the largest.

    The changes are counted on the validation rows and on `texts`, by the verdict's expected drop.
    """
    model, task, valid = objective.trained_model(), objective.task, objective.data.valid
    activations = observe(objective, tokens)
    rows = (valid + texts).within(tokens / 2)

    def outputs(of: Checkpoint) -> list[np.ndarray]:
        return start_runner(of, objective.device).outputs(rows.items)

    uncut = outputs(model)
    labelled = Scored.of_first(valid, uncut[: len(valid)])
    # So early in tuning, a set of labels may be empty for every text until it has its thresholds.
    plain = labelled.calibrate(replace(task, metric=None))
    expected = drop_estimator(plain, labelled, Scored(rows, uncut), np.zeros(1))

    def drop(of: Checkpoint) -> float:
        return expected.drop(outputs(of)).value

    most = megabytes or math.inf
    if model.config.hidden_size <= SMALL_WIDTH:
        most = min(most, _megabytes_without_blocks(model) + MOST_BLOCK_MEGABYTES)
    smaller, layers, sizes = None, len(model.config.passes), sizes_for(model.config)
    for size in sizes:
        shape = cut_config(model.config, size)
        depth = fitting_layers(replace(model, config=shape), most)
        # A wider cut may fit only without its last layers. It is taken only if those do little.
        is_too_shallow = depth < layers and (
            not depth or drop(first_passes(model, depth)) > IDLE_DROP
        )
        if smaller and is_too_shallow:
            break
        smaller = first_passes(cut(model, activations, shape), max(1, depth))
        if size is sizes[-1] or drop(smaller) <= MOST_DROP:
            break
    assert smaller
    return smaller


def _megabytes_without_blocks(model: Checkpoint) -> float:
    return megabytes_in_int8(replace(model, config=cut_config(model.config, Size(0, 0))))


def _record_input(
    seen: list[tuple[str, Tensor]], part: str, _: object, inputs: tuple[Tensor]
) -> None:
    seen.append((part, inputs[0]))


def _best_neurons(seen: Activations, count: int) -> np.ndarray:
    """Pick neurons greedily, each by the importance that those picked before cannot explain.

    That is the order of the pivots in a Cholesky factorisation, with importance on the diagonal.
    """
    scales = np.sqrt(seen.importance / seen.covariance.diagonal().clip(1e-12))
    _, pivots, _, _ = lapack.dpstrf(seen.covariance * np.outer(scales, scales))
    return np.sort(pivots[:count] - 1)  # LAPACK counts from 1.


def _refitted(weights: Weights, layer: str, seen: Activations, kept: np.ndarray) -> Weights:
    """The layer that comes nearest to its old outputs from the `kept` inputs alone."""
    old, among_kept = weights[f"{layer}.weight"], seen.covariance[np.ix_(kept, kept)]
    damping = DAMPING * among_kept.diagonal().mean() + 1e-12
    wanted = seen.covariance[kept] @ old.T + damping * old[:, kept].T
    new = solve(among_kept + damping * np.eye(len(kept)), wanted, assume_a="sym").T
    bias = weights[f"{layer}.bias"] + old @ seen.mean - new @ seen.mean[kept]
    matrix = np.ascontiguousarray(new, np.float32)
    return {f"{layer}.weight": matrix, f"{layer}.bias": bias.astype(np.float32)}
