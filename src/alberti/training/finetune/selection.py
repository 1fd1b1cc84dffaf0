"""Tuning, and then choosing between the tuned model and the frozen one."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from alberti.checkpoint import Checkpoint
from alberti.data.holdout import count_seen, fingerprint
from alberti.pipeline.tuning import FoldResult, Tuner
from alberti.training import selection as comparison
from alberti.training.heads.carried import kept_weights
from alberti.training.loop.loop import TrainingFailed
from alberti.training.loop.planning import OutOfTime
from alberti.training.loop.session import Summary
from alberti.training.reading import LEAKED_ROWS, EncodedRows, TrainingData
from alberti.training.report import (
    FROZEN,
    TUNED,
    Baselines,
    Outcome,
    Scored,
    baseline_answers,
    finished_model,
)
from alberti.training.settings import FitSettings

log = logging.getLogger("alberti")


def train_and_select(tuner: Tuner) -> Checkpoint:
    prepared, folds = tuner.prepared, tuner.setup.folds
    rows = f"{len(prepared.train.items):,} rows to train on"
    others = "cross-validate" if folds else f"{len(prepared.valid.items):,} to validate"
    log.info(f"Task {prepared.task.name}: {rows} and {others}.")
    notes = []
    if folds and tuner.settings.patience not in (0, FitSettings.patience):
        notes.append("--patience has no effect on folds. To stop early, give --folds 0.")
        log.warning(notes[-1])
    outcome, baselines = _by_cross_validation(tuner) if folds else _by_validation_rows(tuner)
    if choice := prepared.choice:
        why = {"base_layers": choice.layers, "why_this_base": choice.reason}
        outcome = replace(outcome, training=outcome.training | why)
    scored = outcome.scored.rows.examples
    if leaked := count_seen(scored, prepared.base_split["train"]):
        prepared = replace(prepared, facts=prepared.facts | {LEAKED_ROWS: leaked})
        notes.append(
            f"{leaked:,} of the {len(scored):,} validation rows trained the base, so they flatter "
            "the scores. Give rows that it never saw, with --valid."
        )
        log.warning(notes[-1])
    outcome = replace(outcome, notes=[*outcome.notes, *notes])
    model = finished_model(prepared, outcome, baselines, tuner.settings, tuner.run.identity)
    return _with_cross_validation(model, outcome.scored) if folds else model


def _by_validation_rows(tuner: Tuner) -> tuple[Outcome, Baselines]:
    prepared, task = tuner.prepared, tuner.prepared.task
    baselines = baseline_answers(prepared)
    if tuner.setup.frozen is None:
        return tuner.tune(), baselines
    frozen = _scored(prepared.valid, tuner.setup.frozen.outputs)
    try:
        tuned = tuner.tune()
    except (TrainingFailed, OutOfTime) as error:
        return _after_failure(tuner, frozen, error), baselines
    if reason := comparison.reason_from_scores(task, frozen, tuned.scored):
        kept = _frozen_outcome(tuner, frozen, reason, tuned.notes)
        training = tuned.training | {"best_step": 0, "kept": FROZEN}
        baselines[TUNED] = tuned.scored.answers(task)
        return replace(kept, training=training, used=tuned.used), baselines
    baselines[FROZEN] = frozen.answers(task)
    return replace(tuned, training=tuned.training | {"kept": TUNED}), baselines


def _by_cross_validation(tuner: Tuner) -> tuple[Outcome, Baselines]:
    prepared, folds, model = tuner.prepared, tuner.setup.folds, tuner.setup.frozen
    rows = prepared.train.rows([row for fold in folds for row in fold])
    frozen = _scored(rows, model.outputs) if model else None
    try:
        results = tuner.cross_validate(partial(_needs_another_fold, prepared, frozen))
        outcome, loser = _after_folds(tuner, rows, frozen, results)
    except (TrainingFailed, OutOfTime) as error:
        outcome, loser, results = _after_failure(tuner, frozen, error), {}, []
    # The frozen model has been scored on every fold, and the tuned one on those that were run.
    scored_folds = folds if outcome.training["kept"] == FROZEN else folds[: len(results)]
    training = outcome.training | {"folds": len(folds), "folds_run": len(scored_folds)}
    baselines = baseline_answers(*map(prepared.fold, scored_folds))
    return replace(outcome, training=training), baselines | loser


def _needs_another_fold(
    prepared: TrainingData, frozen: Scored | None, results: Sequence[FoldResult]
) -> bool:
    if frozen is None:
        return False
    tuned = _scored_by_folds(frozen.rows, results)
    if is_in_doubt := comparison.is_in_doubt(prepared, frozen, tuned):
        count = len(tuned.outputs)
        log.info(f"On {count:,} rows, tuning is not clearly ahead, so another fold follows.")
    return is_in_doubt


def _after_folds(
    tuner: Tuner, rows: EncodedRows, frozen: Scored | None, results: Sequence[FoldResult]
) -> tuple[Outcome, dict[str, Any]]:
    """The winner on the folds that were run, trained on all rows, and the loser's answers."""
    task = tuner.prepared.task
    tuned = _scored_by_folds(rows, results)
    collapses = [collapse for result in results for collapse in result.collapses]
    if frozen and (reason := comparison.reason_from_folds(tuner.prepared, frozen, tuned)):
        return _frozen_outcome(tuner, frozen, reason, collapses), {TUNED: tuned.answers(task)}
    outcome = tuner.tune()
    notes = [*collapses, *outcome.notes]
    if frozen and (reason := comparison.reason_from_last_run(task, frozen, outcome)):
        return _frozen_outcome(tuner, frozen, reason, notes), {TUNED: tuned.answers(task)}
    training = outcome.training | {"kept": TUNED, "retries": len(notes)}
    outcome = replace(outcome, scored=tuned, training=training, notes=notes)
    return outcome, {FROZEN: frozen.first(len(tuned.outputs)).answers(task)} if frozen else {}


def _with_cross_validation(model: Checkpoint, scored: Scored) -> Checkpoint:
    """With the score's interval, and the outputs that `compress` will judge by."""
    history, metric = model.history, model.task["metric"]
    found, training = history["validation"]["metrics"][metric], history["training"]
    low, high = found["interval"]
    log.info(
        f"Cross-validated {metric}: {found['score']:.3f} (95%: {low:.3f} to {high:.3f}), on "
        f"{len(scored.outputs):,} rows in {training['folds_run']} of {training['folds']} folds."
    )
    pairs = zip(scored.rows.examples, scored.outputs, strict=True)
    outputs = {fingerprint(row): [float(f"{x:.5g}") for x in own[0]] for row, own in pairs}
    return replace(
        model,
        history=history | {"training": training | {"score_interval": [low, high]}},
        split=model.split | {"cross_validated": outputs},
    )


def _after_failure(
    tuner: Tuner, frozen: Scored | None, error: TrainingFailed | OutOfTime
) -> Outcome:
    """Fall back on the frozen model, or raise the error again if that has learned nothing."""
    model = tuner.setup.frozen
    if not (frozen and model and model.has_learned) or frozen.is_constant(tuner.prepared.task):
        raise error
    if isinstance(error, OutOfTime):
        return _frozen_outcome(tuner, frozen, "The time budget left no room for tuning.", [])
    return _frozen_outcome(tuner, frozen, "Tuning gave no usable model.", error.collapses)


def _frozen_outcome(tuner: Tuner, scored: Scored, reason: str, collapses: Sequence[str]) -> Outcome:
    frozen, base = tuner.setup.frozen, tuner.prepared.base
    assert frozen
    note = f"{reason} So the encoder is kept frozen, with a head on {frozen.design.describe(base)}."
    if tuner.settings.exit_share:
        note += " It has no exits, despite --exit-share."
    log.warning(note)
    if tuner.cluster.is_main and not tuner.run.journal:  # any logs are an earlier run's
        tuner.run.discard_logs()
    model = frozen.design.applied_to(base)
    weights = kept_weights(model, tuner.prepared.task) | frozen.head
    shapes = model.config.shapes() | tuner.prepared.task.head(model.config).shapes(model.config)
    summary = Summary(
        retries=len(collapses),
        trainable_parameters=sum(array.size for array in frozen.head.values()),
        seconds=round(tuner.state.seconds),
    )
    training = asdict(summary) | {"kept": FROZEN}
    own = {name: weights[name] for name in shapes}
    return Outcome(model.config, own, scored, training, notes=[*collapses, note])


def _scored_by_folds(rows: EncodedRows, results: Sequence[FoldResult]) -> Scored:
    return _scored(rows, np.concatenate([result.outputs for result in results]))


def _scored(rows: EncodedRows, outputs: np.ndarray) -> Scored:
    """`outputs` are `[examples, C]`, for the first examples of `rows`."""
    return Scored(rows.first(len(outputs)), list(outputs[:, None]))
