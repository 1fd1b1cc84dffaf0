"""Fitting a model's head to the states of its frozen encoder.

A random head sends the encoder gradients that are mostly noise, and ALBERT may answer them by
making all texts alike. A fitted one gives useful gradients from the first step (Kumar et al. 2022).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import torch

from alberti.checkpoint import Checkpoint, Weights
from alberti.config import Config
from alberti.nn.heads import POOLER_ACTIVATIONS
from alberti.nn.model import INITIAL_STD, OUTPUTS
from alberti.tasks import Task
from alberti.tasks.parts.supervision import OutputScale
from alberti.training.heads.carried import OUTPUT, knows_labels
from alberti.training.heads.inputs import HeadInput
from alberti.training.heads.scaling import exit_layers
from alberti.training.heads.states import States
from alberti.training.linear import (
    Linear,
    LinearTargets,
    WithinClassCovariance,
    fit_linear,
    fit_whitened,
)

POOLER = "head.pooler"
POOLER_GAIN = 0.3  # at this deviation of its inputs, tanh is nearly linear
NAME_WEIGHT = 2  # a label's name counts as this many rows


@dataclass(frozen=True)
class Regularisation:
    shrinkage: float = 3.0  # see `WithinClassCovariance.whitening`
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
    _covariances: dict[tuple[HeadInput, bytes], WithinClassCovariance] = field(default_factory=dict)

    def fit(self, reads: HeadInput, rows: np.ndarray, regularisation: Regularisation) -> Weights:
        """The head's tensors, fitted on these rows."""
        base, targets = self.base, self.targets[rows]
        features = reads.features(base, self.states[rows])
        has_own_head = knows_labels(base, self.task)
        head = {name: a for name, a in base.weights.items() if has_own_head and POOLER in name}
        features = pooled(self.base.config, head, features)
        if (key := (reads, rows.tobytes())) not in self._covariances:
            self._covariances[key] = WithinClassCovariance.of(features, targets)
        whitening = self._covariances[key].whitening(regularisation.shrinkage)
        if regularisation.uses_names and self.names:
            features, targets = _with_names(features, targets, reads.features(base, self.names))
        if head or base.config.pooling == "mean":
            offset = self.carried(features) if self.carried else 0.0
            is_new = ~np.isin(self.task.labels, base.task["labels"] if self.carried else [])
            # If some labels are new, only their outputs are fitted. Otherwise all are corrected.
            is_free = is_new if is_new.any() else True
            change = fit_linear(
                whitening(features), targets, regularisation.variance, offset, is_free
            )
            output = change.after(whitening)
        else:
            head = self._whitening_pooler(whitening)
            variance = regularisation.variance / POOLER_GAIN**2
            output = fit_linear(pooled(self.base.config, head, features), targets, variance)
        output = output + self.carried if self.carried else output
        output = output.scaled(self.output_scale.scale, self.output_scale.shift)
        return head | output.tensors(OUTPUT)

    def fit_exits(self, head: Weights, rows: np.ndarray, regularisation: Regularisation) -> Weights:
        """An output layer for each pass but the last, behind the pooler of this `head`."""
        exits: Weights = {}
        for depth, layer in enumerate(exit_layers(self.base.config)[:-1], 1):
            states = HeadInput(depth).features(self.base, self.states[rows])
            features = pooled(self.base.config, head, states)
            variance, shrinkage = regularisation.variance, regularisation.shrinkage
            exits |= fit_whitened(features, self.targets[rows], variance, shrinkage).tensors(layer)
        return exits

    def outputs(self, reads: HeadInput, head: Weights, states: States) -> np.ndarray:
        """`[rows, outputs]`, from each row's mean state, to which the head was fitted."""
        features = pooled(self.base.config, head, reads.features(self.base, states))
        return Linear.of(head, OUTPUT)(features)

    def logits(self, reads: HeadInput, head: Weights, states: States) -> np.ndarray:
        """`[rows, outputs]`, as in prediction, where the task joins the outputs of the windows."""
        found = self.outputs(reads, head, states)
        for row, windows in states.windows.items():
            found[row] = self.task.logits(self.outputs(reads, head, windows))
        return found

    def held_out(
        self, reads: HeadInput, folds: Sequence[np.ndarray], regularisation: Regularisation
    ) -> Iterator[tuple[Weights, States]]:
        """Yield for each fold a head that was fitted on the other rows, and the fold's states."""
        for fold in folds:
            yield self.fit(reads, self.rows_outside(fold), regularisation), self.states[fold]

    def loss(self, outputs: np.ndarray, rows: np.ndarray) -> float:
        standardised = (outputs - self.output_scale.shift) / self.output_scale.scale
        loss, _ = self.targets[rows].loss(standardised)
        return loss

    def rows_outside(self, fold: np.ndarray | Sequence[int]) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.states)), fold)

    def _whitening_pooler(self, whitening: Linear) -> Weights:
        """A new pooler that whitens, with outputs in the nearly linear part of its activation."""
        shift = 0.0 if self.base.config.pooler_activation == "tanh" else 2 * POOLER_GAIN
        rotated = _rotation(len(whitening.bias)).after(whitening)
        return rotated.scaled(POOLER_GAIN, shift).tensors(POOLER)


def pooled(config: Config, head: Weights, features: np.ndarray) -> np.ndarray:
    """What the output layers read: `features` after the pooler, if the `head` has one."""
    if f"{POOLER}.weight" not in head:
        return features
    activation = POOLER_ACTIVATIONS[config.pooler_activation]
    return activation(torch.from_numpy(Linear.of(head, POOLER)(features))).numpy()


def softened(head: Weights) -> Weights:
    """The head scaled down, so that no output layer is larger than a random one.

    A fitted head magnifies small differences in `[CLS]`. It magnifies what each step does to the
    encoder just as much, so that the first steps would undo its answers.
    """
    softer = dict(head)
    for name in head:
        if name.startswith(OUTPUTS) and name.endswith(".weight"):
            layer = name.removesuffix(".weight")
            factor = INITIAL_STD / max(INITIAL_STD, float(head[name].std()))
            softer |= Linear.of(head, layer).scaled(factor).tensors(layer)
    return softer


@cache
def _rotation(width: int) -> Linear:
    """A fixed random rotation. It spreads a nearly diagonal matrix, which int8 would ruin."""
    matrix = np.linalg.qr(np.random.default_rng(0).standard_normal((width, width), np.float32))[0]
    return Linear(matrix, np.zeros(width, np.float32))


def _with_names(
    features: np.ndarray, targets: LinearTargets, names: np.ndarray
) -> tuple[np.ndarray, LinearTargets]:
    """Add a row for each label's name, moved to the texts' mean, since names are unlike texts."""
    one_hot = np.eye(len(names), dtype=np.float32)
    weights = np.full((len(names), 1), NAME_WEIGHT, np.float32)
    features = np.r_[features, names - names.mean(0) + features.mean(0)]
    values, weights = np.r_[targets.values, one_hot], np.r_[targets.weights, weights]
    return features, replace(targets, values=values, weights=weights)
