"""The frozen model: a linear head fitted to the untuned encoder.

Tuning starts from such a head, and the tuned model is kept only if it scores no lower. A `HeadInput`
says which of the encoder's states the head reads, and cross-validation chooses it.
"""

import logging
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from alberti.checkpoint import Weights
from alberti.config import Config
from alberti.data import Example
from alberti.tasks.parts.supervision import OutputScale
from alberti.training import defaults
from alberti.training.finetune import probes
from alberti.training.heads.averaging import averaging_parts
from alberti.training.heads.carried import carried_output, knows_labels
from alberti.training.heads.designs import HeadInput, averaging_designs, plain_design
from alberti.training.heads.fitting import HeadFitter, Regularisation, softened
from alberti.training.heads.scaling import InputScale, exit_layers
from alberti.training.heads.sink import Sink
from alberti.training.heads.states import FrozenEncoder, States, rows_within
from alberti.training.linear import LinearTargets
from alberti.training.loop.health import LEARNED_LOSS_RATIO
from alberti.training.reading import EncodedRows, TrainingData
from alberti.training.settings import FitSettings
from alberti.training.split import FOLDS, make_folds
from alberti.training.tune import FittedHead

log = logging.getLogger("alberti")

# Of the tokens that tuning will see. Encoding costs a third of training, so it adds a tenth.
TOKEN_SHARE = 0.3
FEWEST_TOKENS = 30_000  # are encoded however short the run is
MOST_ROWS, MOST_VALID_ROWS, MOST_BYTES = 6000, 1000, 400_000_000
ROWS_TO_COMPARE_ON = 200  # on fewer, a model can win by luck though it is far worse
FOLDS_TO_CHOOSE_BY = 2  # enough to choose a design, when validation rows will give the score
# The values to try for each field of `Regularisation`.
ALTERNATIVES: dict[str, tuple[Any, ...]] = {
    "shrinkage": (0.3, 30.0),
    "variance": (5e-4, 3e-3, 0.12),
    "uses_names": (True,),
}
# Tuning leaves the base's own design only for one whose loss is under this share of it.
CLEAR_LOSS_RATIO = 0.9


@dataclass(frozen=True)
class FrozenModel:
    design: HeadInput
    head: Weights  # fitted on all the training rows that were encoded
    outputs: np.ndarray  # for the first validation rows, or for the rows of each fold in turn
    has_learned: bool  # whether the text lowers its loss
    # Tuning may start from another design, with heads of its own.
    tuned_design: HeadInput
    initial_head: FittedHead  # for the run on all training rows
    initial_heads_of_folds: Sequence[FittedHead] = ()  # each fitted without its fold


def most_rows(config: Config) -> int:
    """How many rows' states may be held at once: two float32 vectors for each pass."""
    return min(MOST_ROWS, MOST_BYTES // (2 * 4 * len(config.passes) * config.hidden_size))


def fit_with_validation_rows(
    prepared: TrainingData, encoder: FrozenEncoder, settings: FitSettings, seconds: float
) -> FrozenModel | None:
    """Fitted on a sample of the training rows. The validation rows only score the result."""
    train, valid = prepared.train, prepared.valid
    order = np.random.default_rng(settings.seed).permutation(len(train.items)).tolist()
    examples = defaults.examples_seen(len(order), prepared.task, settings)
    tokens = max(FEWEST_TOKENS, TOKEN_SHARE * examples * train.tokens / len(order))
    affordable = rows_within([train.items[row].size for row in order], tokens)
    sample = train.rows(order[: min(affordable, most_rows(prepared.base.config))])
    states = encoder.encode(sample.items, 0.6 * seconds)
    sample = sample.first(len(states))
    scored = rows_within([item.size for item in valid.items], tokens)
    scored = min(MOST_VALID_ROWS, max(ROWS_TO_COMPARE_ON, scored))
    valid_states = encoder.encode(valid.items[:scored], 0.4 * seconds)
    if (fitter := _head_fitter(prepared, sample, states, encoder, settings)) is None:
        return None
    folds = make_folds(prepared.task, sample.examples, FOLDS, settings.seed)[:FOLDS_TO_CHOOSE_BY]
    choice = _choose(fitter, [*map(np.array, folds)], settings)
    head = fitter.fit(choice.design, fitter.rows_outside([]), choice.regularisation)
    # With many rows, tuning the whole base makes up for a worse start.
    plain = plain_design(prepared.base)
    initial = _initial_head(fitter, plain, [], choice, settings)
    outputs = fitter.outputs(choice.design, head, valid_states)
    return FrozenModel(choice.design, head, outputs, choice.has_learned, plain, initial)


def fit_with_folds(
    prepared: TrainingData,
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
    head = fitter.fit(choice.design, fitter.rows_outside([]), choice.regularisation)
    # The passes that a frozen head cannot use are those that tuning gains most from.
    is_deep = choice.design.depth > len(prepared.base.config.passes) / 2
    tuned = choice.design if choice.is_clear and is_deep else plain_design(prepared.base)
    initial = _initial_head(fitter, tuned, [], choice, settings)
    of_folds = [_initial_head(fitter, tuned, fold, choice, settings) for fold in folds]
    outputs = fitter.held_out_outputs(choice.design, held, choice.regularisation)
    return FrozenModel(choice.design, head, outputs, choice.has_learned, tuned, initial, of_folds)


@dataclass(frozen=True)
class _Choice:
    design: HeadInput
    regularisation: Regularisation
    has_learned: bool
    is_clear: bool  # whether it is far ahead of the base's own design


def _choose(fitter: HeadFitter, folds: Sequence[np.ndarray], settings: FitSettings) -> _Choice:
    """The design and the regularisation with the least cross-validated loss."""
    plain, regularisation = plain_design(fitter.base), Regularisation()
    if not folds:
        return _Choice(plain, regularisation, has_learned=False, is_clear=False)
    rows = np.concatenate(folds)

    @cache
    def loss(design: HeadInput, regularisation: Regularisation) -> float:
        return fitter.loss(fitter.held_out_outputs(design, folds, regularisation), rows)

    design = min([plain, *_best_averaging(fitter, settings)], key=lambda d: loss(d, regularisation))
    regularisation = _coordinate_search(
        regularisation, lambda each: loss(design, each), names=bool(fitter.names)
    )
    has_learned = (
        loss(design, regularisation) < LEARNED_LOSS_RATIO * fitter.targets[rows].constant_loss()
    )
    design = design if has_learned else plain  # else it won by chance
    is_clear = loss(design, regularisation) < CLEAR_LOSS_RATIO * loss(plain, regularisation)
    log.info(f"The best frozen model reads {design.describe(fitter.base)}.")
    return _Choice(design, regularisation, has_learned, is_clear)


def _coordinate_search(
    regularisation: Regularisation, loss: Callable[[Regularisation], float], *, names: bool
) -> Regularisation:
    """Try the alternatives for one field at a time, and keep the best of each."""
    for name, values in ALTERNATIVES.items():
        if names or name != "uses_names":
            regularisation = min(
                [regularisation, *(replace(regularisation, **{name: v}) for v in values)], key=loss
            )
    return regularisation


def _best_averaging(fitter: HeadFitter, settings: FitSettings) -> list[HeadInput]:
    """The averaging design with the best probe, or none if the model's shape is fixed."""
    base = fitter.base
    if knows_labels(base, fitter.task) or averaging_parts(base.config, base.weights):
        return []
    if settings.sets_layers or not (designs := averaging_designs(base, fitter.task)):
        return []
    some = slice(probes.MOST_ROWS)
    features = (design.features(base, fitter.states[some]) for design in designs)
    return [designs[int(probes.probe_scores(features, fitter.targets[some].values).argmax())]]


def _initial_head(
    fitter: HeadFitter, design: HeadInput, fold: Sequence[int], choice: _Choice, settings: FitSettings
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
    head = fitter.fit(design, rows, choice.regularisation)
    exits = fitter.fit_exits(head, rows, choice.regularisation) if has_exits else {}
    if not _is_new_class_head_on_cls(fitter, design):
        return FittedHead(head | exits, scales)
    # Exits read `[CLS]` after every pass, so with them it must not stay a sink.
    sink = None if has_exits else Sink.find(base.config, fitter.states[rows])
    return FittedHead(softened(head | exits), scales, sink)


def _is_new_class_head_on_cls(fitter: HeadFitter, design: HeadInput) -> bool:
    base, task = fitter.base, fitter.task
    reads_cls = base.config.pooling != "mean" and not design.averages
    return reads_cls and task.loss_kind == "softmax" and not knows_labels(base, task)


def _head_fitter(
    prepared: TrainingData, rows: EncodedRows, states: States, encoder: FrozenEncoder, settings: FitSettings
) -> HeadFitter | None:
    """None if the states are not finite. Training then reports the fault."""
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


def _name_states(prepared: TrainingData, encoder: FrozenEncoder) -> States | None:
    """A name such as `card_arrival` says what its class is about, which helps when rows are few."""
    base, task = prepared.base, prepared.task
    names = [re.sub(r"[_\W]+", " ", label) for label in task.labels]
    are_words = all(sum(map(str.isalpha, name)) >= 2 for name in names)
    if task.loss_kind != "softmax" or not are_words or knows_labels(base, task):
        return None
    return encoder.encode(task.encode([*map(Example, names)], base.tokenizer))
