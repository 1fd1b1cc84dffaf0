"""Fitting a model's head to the states of its frozen encoder.

A random head sends the encoder gradients that are mostly noise, and ALBERT may answer them by
making all texts alike. A fitted one asks for the task from the first step (Kumar et al. 2022).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import torch

from alberti.checkpoint import Checkpoint, Weights
from alberti.nn.heads import POOLER_ACTIVATIONS
from alberti.tasks import Task
from alberti.tasks.parts.supervision import OutputScale
from alberti.training.finetune.designs import Design
from alberti.training.finetune.heads import OUTPUT, keeps_whole_head, knows_labels
from alberti.training.finetune.linear import Linear, LinearTargets, Spread, fit_linear
from alberti.training.finetune.scaling import exit_layers
from alberti.training.finetune.states import States

POOLER = "head.pooler"
POOLER_GAIN = 0.3  # at this deviation of its inputs, tanh is nearly linear
NAME_WEIGHT = 2  # a label's name counts as this many rows


@dataclass(frozen=True)
class Regularisation:
    shrinkage: float = 3.0  # see `Spread.whitening`
    variance: float = 0.02  # of the prior on the weights
    uses_names: bool = False  # whether each label's name is one more text of that label


@dataclass(frozen=True)
class HeadFitter:
    base: Checkpoint
    task: Task
    states: States
    targets: LinearTargets  # standardised by `output_scale`
    output_scale: OutputScale
    names: States | None  # of the labels' names, if those are words
    carried: Linear | None  # what the base's head knows of these labels
    _spreads: dict[tuple[Design, bytes], Spread] = field(default_factory=dict)

    def fit(self, design: Design, rows: np.ndarray, strength: Regularisation) -> Weights:
        """The head's tensors, fitted on these rows."""
        base, targets = self.base, self.targets[rows]
        features = design.features(base, self.states[rows])
        has_own_head = knows_labels(base, self.task)
        head = {name: a for name, a in base.weights.items() if has_own_head and POOLER in name}
        if self.carried and keeps_whole_head(base, self.task):
            return head | self.carried.tensors(OUTPUT)
        features = self._pooled(head, features)
        if (key := (design, rows.tobytes())) not in self._spreads:
            self._spreads[key] = Spread.of(features, targets)
        whitening = self._spreads[key].whitening(strength.shrinkage)
        if strength.uses_names and self.names:
            features, targets = _with_names(features, targets, design.features(base, self.names))
        if head or base.config.pooling == "mean":
            offset = self.carried(features) if self.carried else 0.0
            is_new = ~np.isin(self.task.labels, base.task["labels"] if self.carried else [])
            change = fit_linear(whitening(features), targets, strength.variance, offset, is_new)
            output = change.after(whitening)
        else:  # a new pooler does the whitening; ReLU and GELU are linear only well above zero
            shift = 0.0 if base.config.pooler_activation == "tanh" else 2 * POOLER_GAIN
            head = (
                _rotation(len(whitening.bias))
                .after(whitening)
                .scaled(POOLER_GAIN, shift)
                .tensors(POOLER)
            )
            variance = strength.variance / POOLER_GAIN**2
            output = fit_linear(self._pooled(head, features), targets, variance)
        if self.carried:
            output = Linear(output.weight + self.carried.weight, output.bias + self.carried.bias)
        return head | output.scaled(self.output_scale.scale, self.output_scale.shift).tensors(
            OUTPUT
        )

    def fit_exits(self, head: Weights, rows: np.ndarray, strength: Regularisation) -> Weights:
        """An output layer for each pass but the last, behind the pooler of this `head`."""
        exits: Weights = {}
        for depth, layer in enumerate(exit_layers(self.base.config)[:-1], 1):
            features = self._pooled(head, Design(depth).features(self.base, self.states[rows]))
            whitening = Spread.of(features, self.targets[rows]).whitening(strength.shrinkage)
            fitted = fit_linear(whitening(features), self.targets[rows], strength.variance)
            exits |= fitted.after(whitening).tensors(layer)
        return exits

    def outputs(self, design: Design, head: Weights, states: States) -> np.ndarray:
        """`[rows, outputs]`, as the model with this head gives them."""
        return _layer(head, OUTPUT)(self._pooled(head, design.features(self.base, states)))

    def held_out_outputs(
        self, design: Design, folds: Sequence[np.ndarray], strength: Regularisation
    ) -> np.ndarray:
        """For the rows of each fold in turn, from a head that was fitted on the other rows."""
        heads = (self.fit(design, self.rows_outside(fold), strength) for fold in folds)
        parts = zip(heads, folds, strict=True)
        return np.concatenate([self.outputs(design, h, self.states[fold]) for h, fold in parts])

    def loss(self, outputs: np.ndarray, rows: np.ndarray) -> float:
        return self.targets[rows].loss(
            (outputs - self.output_scale.shift) / self.output_scale.scale
        )[0]

    def rows_outside(self, fold: np.ndarray | Sequence[int]) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.states)), fold)

    def _pooled(self, head: Weights, features: np.ndarray) -> np.ndarray:
        if f"{POOLER}.weight" not in head:
            return features
        activation = POOLER_ACTIVATIONS[self.base.config.pooler_activation]
        return activation(torch.from_numpy(_layer(head, POOLER)(features))).numpy()


@cache
def _rotation(width: int) -> Linear:
    """A whitening matrix is nearly diagonal, and int8 would round the rest of it away."""
    matrix = np.linalg.qr(np.random.default_rng(0).standard_normal((width, width), np.float32))[0]
    return Linear(matrix, np.zeros(width, np.float32))


def _layer(weights: Weights, name: str) -> Linear:
    return Linear(weights[f"{name}.weight"], weights[f"{name}.bias"])


def _with_names(
    features: np.ndarray, targets: LinearTargets, names: np.ndarray
) -> tuple[np.ndarray, LinearTargets]:
    """Names are shorter and plainer than texts, so only how they differ from each other is used."""
    one_each = np.eye(len(names), dtype=np.float32)
    weights = np.full((len(names), 1), NAME_WEIGHT, np.float32)
    return np.r_[features, names - names.mean(0) + features.mean(0)], replace(
        targets, values=np.r_[targets.values, one_each], weights=np.r_[targets.weights, weights]
    )
