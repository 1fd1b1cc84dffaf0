"""The best frozen model: where tuning starts, and what it has to beat."""

import logging
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from alberti.checkpoint import Weights
from alberti.data import Example
from alberti.tasks.parts.supervision import OutputScale
from alberti.training import defaults
from alberti.training.finetune import probes
from alberti.training.finetune.averaging import averaging_parts
from alberti.training.finetune.designs import Design, averaging_designs, plain_design
from alberti.training.finetune.folds import FOLDS, make_folds
from alberti.training.finetune.head_fitting import HeadFitter, Regularisation
from alberti.training.finetune.heads import carried_output, knows_labels
from alberti.training.finetune.linear import LinearTargets
from alberti.training.finetune.scaling import InputScale, exit_layers
from alberti.training.finetune.start import FittedHead
from alberti.training.finetune.states import FrozenEncoder, States, rows_within
from alberti.training.loop.health import LEAST_GAIN
from alberti.training.preparation import Part, Prepared
from alberti.training.settings import FitSettings

log = logging.getLogger("alberti")

# Reading a row costs a third of training on it, so this is a tenth of the run.
SHARE_OF_VISITS = 0.3
FEWEST_TOKENS = 30_000  # are read however short the run is
MOST_ROWS, MOST_VALID_ROWS, MOST_BYTES = 6000, 1000, 400_000_000
FOLDS_TO_CHOOSE_BY = 2  # where validation rows give the score
# Each is tried in turn, with the best of those before it.
ALTERNATIVES: dict[str, tuple[Any, ...]] = {
    "shrinkage": (0.3, 30.0),
    "variance": (5e-4, 3e-3, 0.12),
    "uses_names": (True,),
}
CLEAR_GAIN = 0.9  # another design's loss, against that of the base's own


@dataclass(frozen=True)
class FrozenModel:
    design: Design
    head: Weights  # fitted on all the training rows that were read
    outputs: np.ndarray  # for the first validation rows, or for the rows of each fold in turn
    has_learned: bool  # whether the text lowers its loss
    tuned_design: Design  # what tuning starts from
    starts: list[FittedHead]  # of that design: one for each fold, then one for all rows


def fit_with_validation_rows(
    prepared: Prepared, encoder: FrozenEncoder, settings: FitSettings, seconds: float
) -> FrozenModel | None:
    """On as many training rows as the run is worth. The validation rows choose nothing."""
    train, valid, config = prepared.train, prepared.valid, prepared.base.config
    order = np.random.default_rng(settings.seed).permutation(len(train.items)).tolist()
    visits = defaults.visits(len(order), prepared.task, settings)
    tokens = max(FEWEST_TOKENS, SHARE_OF_VISITS * visits * train.tokens / len(order))
    most = min(MOST_ROWS, MOST_BYTES // (8 * len(config.passes) * config.hidden_size))
    sample = train.rows(
        order[: min(most, rows_within([train.items[i].size for i in order], tokens))]
    )
    states = encoder.read(sample.items, 0.6 * seconds)
    sample = sample.first(len(states))
    judged = min(MOST_VALID_ROWS, rows_within([item.size for item in valid.items], tokens))
    valid_states = encoder.read(valid.items[:judged], 0.4 * seconds)
    if (fitter := _head_fitter(prepared, sample, states, encoder, settings)) is None:
        return None
    folds = make_folds(prepared.task, sample.examples, FOLDS, settings.seed)[:FOLDS_TO_CHOOSE_BY]
    choice = _choose(fitter, [*map(np.array, folds)], settings)
    head = fitter.fit(choice.design, fitter.rows_outside([]), choice.strength)
    # With many rows, tuning the whole base makes up for a worse start.
    plain = plain_design(prepared.base)
    starts = [_start(fitter, plain, [], choice, settings)]
    outputs = fitter.outputs(choice.design, head, valid_states)
    return FrozenModel(choice.design, head, outputs, choice.has_learned, plain, starts)


def fit_with_folds(
    prepared: Prepared,
    states: States,
    folds: Sequence[Sequence[int]],
    encoder: FrozenEncoder,
    settings: FitSettings,
) -> FrozenModel | None:
    """`states` are those of all the training rows."""
    if (fitter := _head_fitter(prepared, prepared.train, states, encoder, settings)) is None:
        return None
    held = [*map(np.array, folds)]
    choice = _choose(fitter, held, settings)
    head = fitter.fit(choice.design, fitter.rows_outside([]), choice.strength)
    tuned = choice.design if choice.is_clear else plain_design(prepared.base)
    starts = [_start(fitter, tuned, fold, choice, settings) for fold in [*folds, []]]
    outputs = fitter.held_out_outputs(choice.design, held, choice.strength)
    return FrozenModel(choice.design, head, outputs, choice.has_learned, tuned, starts)


@dataclass(frozen=True)
class _Choice:
    design: Design
    strength: Regularisation
    has_learned: bool
    is_clear: bool  # whether it is far ahead of the base's own design


def _choose(fitter: HeadFitter, folds: Sequence[np.ndarray], settings: FitSettings) -> _Choice:
    """The design and the regularisation with the least cross-validated loss."""
    plain, strength = plain_design(fitter.base), Regularisation()
    if not folds:
        return _Choice(plain, strength, has_learned=False, is_clear=False)
    rows = np.concatenate(folds)

    @cache
    def loss(design: Design, strength: Regularisation) -> float:
        return fitter.loss(fitter.held_out_outputs(design, folds, strength), rows)

    design = min([plain, *_best_averaging(fitter, settings)], key=lambda d: loss(d, strength))
    strength = _descend(strength, lambda each: loss(design, each), names=bool(fitter.names))
    has_learned = loss(design, strength) < LEAST_GAIN * fitter.targets[rows].blind_loss()
    design = design if has_learned else plain  # luck is no reason to change the base's shape
    is_clear = loss(design, strength) < CLEAR_GAIN * loss(plain, strength)
    log.info(f"The best frozen model reads {design.describe(fitter.base)}.")
    return _Choice(design, strength, has_learned, is_clear)


def _descend(
    strength: Regularisation, loss: Callable[[Regularisation], float], *, names: bool
) -> Regularisation:
    for name, values in ALTERNATIVES.items():
        if names or name != "uses_names":
            strength = min([strength, *(replace(strength, **{name: v}) for v in values)], key=loss)
    return strength


def _best_averaging(fitter: HeadFitter, settings: FitSettings) -> list[Design]:
    """The one with the best probe; none if the base or the settings fix the model's shape."""
    base = fitter.base
    if knows_labels(base, fitter.task) or averaging_parts(base.config, base.weights):
        return []
    if settings.sets_layers or not (designs := averaging_designs(base, fitter.task)):
        return []
    some = slice(probes.MOST_ROWS)
    features = (design.features(base, fitter.states[some]) for design in designs)
    return [designs[int(probes.probe_scores(features, fitter.targets[some].values).argmax())]]


def _start(
    fitter: HeadFitter, design: Design, fold: Sequence[int], choice: _Choice, settings: FitSettings
) -> FittedHead:
    """The head that tuning without the rows of `fold` starts from."""
    base, rows = fitter.base, fitter.rows_outside(fold)
    has_exits = defaults.exit_share(base.config, fitter.task, settings) > 0
    scales = []
    if base.config.pooling == "mean":
        scales = [*map(InputScale.measure, exit_layers(base.config), fitter.states[rows].mean)]
        scales = scales if has_exits else scales[-1:]
    # A head that has found nothing would be near zero, and pass no gradient. It stays random.
    if not (choice.has_learned or fitter.carried):
        return FittedHead({}, scales)
    head = fitter.fit(design, rows, choice.strength)
    exits = fitter.fit_exits(head, rows, choice.strength) if has_exits else {}
    return FittedHead(head | exits, scales)


def _head_fitter(
    prepared: Prepared, rows: Part, states: States, encoder: FrozenEncoder, settings: FitSettings
) -> HeadFitter | None:
    """None if the states are not finite, which the loop will report."""
    if not math.isfinite(states.mean.sum()):
        return None
    base, task = prepared.base, prepared.task
    given = rows.targets(task, balanced=settings.class_weights)
    targets, output_scale = LinearTargets.of(task.loss_kind, given, len(task.labels)), OutputScale()
    if task.loss_kind == "squared":
        output_scale = OutputScale(targets.values.mean(0), float(targets.values.std()) or 1.0)
        targets = replace(
            targets, values=(targets.values - output_scale.shift) / output_scale.scale
        )
    names = _name_states(prepared, encoder)
    return HeadFitter(
        base, task, states, targets, output_scale, names, carried_output(base, task, 0)
    )


def _name_states(prepared: Prepared, encoder: FrozenEncoder) -> States | None:
    """A name such as `card_arrival` says what its class is about, which helps when rows are few."""
    base, task = prepared.base, prepared.task
    names = [re.sub(r"[_\W]+", " ", label) for label in task.labels]
    are_words = all(sum(map(str.isalpha, name)) >= 2 for name in names)
    if task.loss_kind != "softmax" or not are_words or knows_labels(base, task):
        return None
    return encoder.read(task.encode([*map(Example, names)], base.tokenizer))
