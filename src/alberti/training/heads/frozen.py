"""The frozen model: the untuned encoder with a fitted linear head, or a reader with its own.

It is the rival that tuning must beat and, for a named base, the head that tuning starts from.
Cross-validation chooses which of the encoder's states it reads, and how it is regularised.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import torch

from alberti.checkpoint import Checkpoint, Weights
from alberti.config import Config
from alberti.data import Example
from alberti.tasks import Task
from alberti.tasks.parts.supervision import OutputScale
from alberti.training import defaults
from alberti.training.balance import RARITY_POWER, rarities, wants_balance
from alberti.training.data import EncodedRows
from alberti.training.encoders import MOST_PROBED_ROWS, probe_score
from alberti.training.heads.averaging import averaging_parts
from alberti.training.heads.carried import carried_output, knows_labels
from alberti.training.heads.fitting import HeadFitter, Regularisation, softened
from alberti.training.heads.inputs import HeadInput, averaging_inputs, plain_input
from alberti.training.heads.scaling import InputScale, exit_layers
from alberti.training.heads.sink import Sink
from alberti.training.heads.start import InitialHead
from alberti.training.heads.states import FrozenEncoder, States
from alberti.training.job import Job
from alberti.training.learning_curve import Halving
from alberti.training.linear import LinearTargets
from alberti.training.loop.health import LEARNED_LOSS_RATIO
from alberti.training.running import start_runner
from alberti.training.settings import FitSettings
from alberti.training.split import FOLDS, make_folds

log = logging.getLogger("alberti")

# The share of tuning's tokens to encode. Encoding costs a third of training, so this adds a tenth.
TOKEN_SHARE = 0.3
FEWEST_TOKENS = 30_000  # This many are encoded however short the run is.
MOST_ROWS, MOST_VALID_ROWS, MOST_BYTES = 6000, 1000, 400_000_000
ROWS_TO_COMPARE_ON = 200  # on fewer, a model can win by luck though it is far worse
FOLDS_TO_CHOOSE_BY = 2  # enough to choose what it reads, when validation rows will give the score
# The values to try for each field of `Regularisation`.
ALTERNATIVES: dict[str, tuple[Any, ...]] = {
    "shrinkage": (0.3, 30.0),
    "variance": (5e-4, 3e-3, 0.12),
    "uses_names": (True,),
}
# Tuning leaves the base's own head input only for one whose loss is under this share of it.
CLEAR_LOSS_RATIO = 0.9


@dataclass(frozen=True)
class FrozenModel:
    """A head on the untuned encoder, its held-out outputs, and the initial heads for tuning."""

    reads: HeadInput  # which of the encoder's states the head takes
    head: Weights  # fitted on all the training rows that were encoded
    outputs: list[np.ndarray]  # for the first of the job's scored rows
    has_learned: bool  # whether the text lowers its loss
    tuning_reads: HeadInput  # the same for the tuned model
    # What tuning starts from: without each fold's rows in turn, and last with all training rows.
    initial_heads: list[InitialHead]
    fold_head: Weights  # as `head`, but fitted without the first fold; only if there are folds
    halving: Halving | None = None  # for a classifier that has learned


def can_probe(job: Job) -> bool:
    """Whether a linear head on frozen states is worth fitting for this job.

    Frozen states say little of single tokens, and of pairs only if the encoder was chosen for them.
    """
    return job.task.head_kind == "sequence" and (job.task.texts != 2 or bool(job.choice))


def most_rows(config: Config) -> int:
    """How many rows' states may be held at once: two float32 vectors for each pass."""
    return min(MOST_ROWS, MOST_BYTES // (2 * 4 * len(config.passes) * config.hidden_size))


def fit_frozen(
    job: Job, encoder: FrozenEncoder, settings: FitSettings, seconds: float
) -> FrozenModel | None:
    """Fit a linear head to the frozen encoder's states.

    With a hold-out, it uses a sample that takes at most `seconds` to encode. Returns None if the
    folds' rows are too many to hold, or if their states are not finite.
    """
    base, folds = job.base, job.split.folds
    if job.split.cross_validates:
        if len(job.rows) > most_rows(base.config):
            log.info("There are too many rows to hold their states, so there is no frozen model.")
            return None
        rows, states, valid_states = job.rows, encoder.encode(job.rows.items), None
    else:
        rows, states, valid_states = _encoded_sample(job, encoder, settings, seconds)
        folds = make_folds(job.task, rows.examples, FOLDS, settings.seed)[:FOLDS_TO_CHOOSE_BY]
    if not math.isfinite(states.mean.sum()):  # Training then reports the fault.
        return None
    fitter, held = _head_fitter(job, rows, states, encoder, settings), [*map(np.array, folds)]
    choice = _choose(fitter, held, settings)
    head = fitter.fit(choice.reads, fitter.rows_outside([]), choice.regularisation)
    if valid_states is not None:  # With many rows, tuning the whole base makes up for its start.
        outputs = fitter.logits(choice.reads, head, valid_states)
        tuning_reads, left_out, fold_head = plain_input(base), [list[int]()], {}
    else:
        heads, logits = [], []
        for own_head, own_states in fitter.held_out(choice.reads, held, choice.regularisation):
            heads.append(own_head)
            logits.append(fitter.logits(choice.reads, own_head, own_states))
        outputs, fold_head = np.concatenate(logits), heads[0]
        # A shallow input may suit the frozen head, but tuning gains most from the late passes.
        is_deep = choice.reads.depth > len(base.config.passes) / 2
        tuning_reads = choice.reads if choice.is_clear and is_deep else plain_input(base)
        left_out = [*folds, []]  # Each fold has a run, and the last run leaves out no rows.
    initial_heads = []
    if not base.config.exits:  # A base that is given exits starts them blank.
        initial_heads = [
            _initial_head(fitter, tuning_reads, fold, choice, settings) for fold in left_out
        ]
    has_curve = choice.has_learned and job.task.classifies
    return FrozenModel(
        reads=choice.reads,
        head=head,
        outputs=list(outputs[:, None]),
        has_learned=choice.has_learned,
        tuning_reads=tuning_reads,
        initial_heads=initial_heads,
        fold_head=fold_head,
        halving=_halving(fitter, rows, held, choice) if has_curve else None,
    )


def frozen_checkpoint(base: Checkpoint, task: Task, weights: Weights) -> Checkpoint:
    """The base as a model for the task, without exits. It takes the tensors that it needs."""
    config = replace(base.config, exits=False)
    head = task.head(config)
    own = {name: weights[name] for name in config.shapes() | head.shapes(config)}
    return replace(base, config=config, head=head, weights=own)


def untuned_model(job: Job, device: torch.device) -> FrozenModel:
    """Score a base with the head that it has, since it knows the task already."""
    base = replace(job.base, head=job.task.head(job.base.config))
    outputs = start_runner(base, device).outputs(job.scored_rows().items)
    reads = plain_input(base)
    return FrozenModel(
        reads, {}, outputs, has_learned=True, tuning_reads=reads, initial_heads=[], fold_head={}
    )


def _encoded_sample(
    job: Job, encoder: FrozenEncoder, settings: FitSettings, seconds: float
) -> tuple[EncodedRows, States, States]:
    """Some training rows, their states, and those of the first validation rows."""
    train, valid = job.data().train, job.data().valid
    examples = defaults.examples_seen(len(train), job.task, settings)
    tokens = max(FEWEST_TOKENS, TOKEN_SHARE * examples * train.tokens / len(train))
    sample = train.shuffled(settings.seed).within(tokens).first(most_rows(job.base.config))
    states = encoder.encode(sample.items, 0.6 * seconds)
    scored = min(MOST_VALID_ROWS, max(ROWS_TO_COMPARE_ON, len(valid.within(tokens))))
    return sample.first(len(states)), states, encoder.encode(valid.items[:scored], 0.4 * seconds)


@dataclass(frozen=True)
class _Choice:
    reads: HeadInput
    regularisation: Regularisation
    has_learned: bool
    is_clear: bool  # whether it is far ahead of the base's own head input


def _choose(fitter: HeadFitter, folds: Sequence[np.ndarray], settings: FitSettings) -> _Choice:
    """The head's input and the regularisation with the least cross-validated loss."""
    plain, regularisation = plain_input(fitter.base), Regularisation()
    if not folds:
        return _Choice(plain, regularisation, has_learned=False, is_clear=False)
    rows = np.concatenate(folds)

    @cache
    def loss(reads: HeadInput, regularisation: Regularisation) -> float:
        parts = fitter.held_out(reads, folds, regularisation)
        return fitter.loss(np.concatenate([fitter.outputs(reads, *part) for part in parts]), rows)

    inputs = [plain, *_best_averaging(fitter, settings)]
    reads = min(inputs, key=lambda each: loss(each, regularisation))
    for name, values in ALTERNATIVES.items():  # This is a coordinate search, one field at a time.
        if fitter.names or name != "uses_names":
            others = [replace(regularisation, **{name: value}) for value in values]
            regularisation = min([regularisation, *others], key=lambda each: loss(reads, each))
    constant_loss = fitter.targets[rows].constant_loss()
    has_learned = loss(reads, regularisation) < LEARNED_LOSS_RATIO * constant_loss
    if not has_learned:  # Then any other input has won by chance.
        reads = plain
    is_clear = loss(reads, regularisation) < CLEAR_LOSS_RATIO * loss(plain, regularisation)
    log.info(f"The best frozen model reads {reads.describe(fitter.base)}.")
    return _Choice(reads, regularisation, has_learned, is_clear)


def _halving(
    fitter: HeadFitter, rows: EncodedRows, folds: Sequence[np.ndarray], choice: _Choice
) -> Halving:
    power = RARITY_POWER if wants_balance(fitter.task) else 0.0
    offsets = power * rarities(fitter.task, rows.examples)

    def logits(train: np.ndarray, held: np.ndarray) -> np.ndarray:
        head = fitter.fit(choice.reads, train, choice.regularisation)
        return fitter.logits(choice.reads, head, fitter.states[held]) + offsets

    return Halving.measure(fitter.task, rows, folds, logits)


def _best_averaging(fitter: HeadFitter, settings: FitSettings) -> list[HeadInput]:
    """The averaged input with the best probe, or none if the model's shape is fixed."""
    base = fitter.base
    if knows_labels(base, fitter.task) or averaging_parts(base.config, base.weights):
        return []
    if settings.sets_layers or not (inputs := averaging_inputs(base, fitter.task)):
        return []
    states, targets = fitter.states[:MOST_PROBED_ROWS], fitter.targets[:MOST_PROBED_ROWS]
    return [max(inputs, key=lambda each: probe_score(each.features(base, states), targets.values))]


def _initial_head(
    fitter: HeadFitter,
    reads: HeadInput,
    fold: Sequence[int],
    choice: _Choice,
    settings: FitSettings,
) -> InitialHead:
    """The head that tuning without the rows of `fold` starts from."""
    base, rows = fitter.base, fitter.rows_outside(fold)
    has_exits = defaults.exit_share(base.config, fitter.task, settings) > 0
    scales = []
    if base.config.pooling == "mean":
        scales = [*map(InputScale.measure, exit_layers(base.config), fitter.states[rows].mean)]
        scales = scales if has_exits else scales[-1:]
    # A head that has found nothing would be near zero, and pass no gradient. It stays random.
    if not (choice.has_learned or fitter.carried):
        return InitialHead({}, scales)
    head = fitter.fit(reads, rows, choice.regularisation)
    exits = fitter.fit_exits(head, rows, choice.regularisation) if has_exits else {}
    if not _is_new_class_head_on_cls(fitter, reads):
        return InitialHead(head | exits, scales)
    # Exits read `[CLS]` after every pass, so with them it must not stay a sink.
    sink = None if has_exits else Sink.find(base.config, fitter.states[rows])
    return InitialHead(softened(head | exits), scales, sink)


def _is_new_class_head_on_cls(fitter: HeadFitter, reads: HeadInput) -> bool:
    base, task = fitter.base, fitter.task
    reads_cls = base.config.pooling != "mean" and not reads.averages
    return reads_cls and task.loss_kind == "softmax" and not knows_labels(base, task)


def _head_fitter(
    job: Job, rows: EncodedRows, states: States, encoder: FrozenEncoder, settings: FitSettings
) -> HeadFitter:
    base, task = job.base, job.task
    given = rows.targets(task, balanced=settings.class_weights)
    targets, output_scale = LinearTargets.of(task.loss_kind, given, len(task.labels)), OutputScale()
    if task.loss_kind == "squared":
        output_scale = OutputScale(targets.values.mean(0), float(targets.values.std()) or 1.0)
        standardised = (targets.values - output_scale.shift) / output_scale.scale
        targets = replace(targets, values=standardised)
    names, carried = _name_states(job, encoder), carried_output(base, task, seed=0)
    return HeadFitter(base, task, states, targets, output_scale, names, carried)


def _name_states(job: Job, encoder: FrozenEncoder) -> States | None:
    """The states of the labels' names, or None if they cannot help.

    A name such as `card_arrival` says what its class is about, which helps when rows are few.
    """
    base, task, names = job.base, job.task, job.split.name_texts()
    are_words = all(sum(map(str.isalpha, name)) >= 2 for name in names)
    if task.loss_kind != "softmax" or task.texts == 2 or not are_words or knows_labels(base, task):
        return None
    return encoder.encode(task.encode([*map(Example, names)], base.tokenizer))
