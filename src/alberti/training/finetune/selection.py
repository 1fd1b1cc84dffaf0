"""Tuning, and then choosing between the tuned model and the frozen one.

They are compared on rows that trained neither, and a tie goes to the tuned model.
"""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from alberti.analysis.resampling import resampled_scores
from alberti.checkpoint import Checkpoint
from alberti.data.holdout import fingerprint
from alberti.training.finetune.frozen import ROWS_TO_COMPARE_ON
from alberti.training.finetune.heads import kept_weights
from alberti.training.finetune.report import (
    FROZEN,
    TUNED,
    Baselines,
    Outcome,
    Scored,
    baseline_answers,
    finished_model,
)
from alberti.training.finetune.tuner import FoldResult, Tuner
from alberti.training.loop.loop import TrainingFailed
from alberti.training.loop.planning import OutOfTime
from alberti.training.preparation import Part, Prepared, leak_facts
from alberti.training.session import Summary

log = logging.getLogger("alberti")


def train_and_select(tuner: Tuner) -> Checkpoint:
    prepared, folds = tuner.prepared, tuner.setup.folds
    rows = f"{len(prepared.train.items):,} rows to train on"
    others = "cross-validate" if folds else f"{len(prepared.valid.items):,} to validate"
    log.info(f"Task {prepared.task.name}: {rows} and {others}.")
    scored = _held_out_by_folds(tuner) if folds else prepared.valid
    facts = prepared.facts | leak_facts(prepared, scored.examples)
    outcome, baselines = _by_cross_validation(tuner) if folds else _by_validation_rows(tuner)
    if choice := prepared.choice:
        why = {"base_layers": choice.layers, "why_this_base": choice.reason}
        outcome = replace(outcome, training=outcome.training | why)
    prepared = replace(prepared, facts=facts)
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
    if reason := _reason_to_keep_frozen(tuner, frozen, tuned.scored):
        kept = _frozen_outcome(tuner, frozen, reason, tuned.notes)
        training = tuned.training | {"best_step": 0, "kept": FROZEN}
        baselines[TUNED] = tuned.scored.answers(task)
        return replace(kept, training=training, used=tuned.used), baselines
    baselines[FROZEN] = frozen.answers(task)
    return replace(tuned, training=tuned.training | {"kept": TUNED}), baselines


def _by_cross_validation(tuner: Tuner) -> tuple[Outcome, Baselines]:
    prepared, folds, model = tuner.prepared, tuner.setup.folds, tuner.setup.frozen
    rows = _held_out_by_folds(tuner)
    frozen = _scored(rows, model.outputs) if model else None
    try:
        results = tuner.cross_validate(partial(_is_in_doubt, prepared, frozen))
        outcome, loser = _after_folds(tuner, rows, frozen, results)
    except (TrainingFailed, OutOfTime) as error:
        outcome, loser, results = _after_failure(tuner, frozen, error), {}, []
    # The frozen model has been scored on every fold, and the tuned one on those that were run.
    scored_folds = folds if outcome.training["kept"] == FROZEN else folds[: len(results)]
    training = outcome.training | {"folds": len(folds), "folds_run": len(scored_folds)}
    baselines = baseline_answers(*map(prepared.fold, scored_folds))
    return replace(outcome, training=training), baselines | loser


def _held_out_by_folds(tuner: Tuner) -> Part:
    return tuner.prepared.train.rows([row for fold in tuner.setup.folds for row in fold])


def _is_in_doubt(prepared: Prepared, frozen: Scored | None, results: Sequence[FoldResult]) -> bool:
    """Whether to run another fold, since on few rows either model can lead by luck.

    Tuning nearly always improves a plain language model, so there a tie settles it. A sentence
    encoder or a tuned model is hard to improve, so there it takes a lead of a standard error.
    """
    task = prepared.task
    if frozen is None or task.is_constant(frozen.rows.examples, frozen.answers(task)):
        return False
    tuned = _scored_by_folds(frozen.rows, results)
    if (count := len(tuned.outputs)) >= ROWS_TO_COMPARE_ON:
        return False
    before, after = (
        resampled_scores(task, tuned.rows.examples, each.answers(task))[str(task.metric)]
        for each in (frozen.first(count), tuned)
    )
    is_plain = prepared.base.task.get("name") in (None, "mask")
    are_alike = np.array_equal(after.resampled, before.resampled)
    margin = 0 if is_plain or are_alike else after.standard_error(before)
    if after.value - before.value >= margin:
        return False
    log.info(f"On {count:,} rows, tuning is not clearly ahead, so another fold follows.")
    return True


def _after_folds(
    tuner: Tuner, rows: Part, frozen: Scored | None, results: Sequence[FoldResult]
) -> tuple[Outcome, dict[str, Any]]:
    """The winner on the folds that were run, trained on all rows, and the loser's answers."""
    task = tuner.prepared.task
    tuned = _scored_by_folds(rows, results)
    collapses = [collapse for result in results for collapse in result.collapses]
    if frozen and (reason := _reason_to_keep_frozen(tuner, frozen, tuned)):
        return _frozen_outcome(tuner, frozen, reason, collapses), {TUNED: tuned.answers(task)}
    outcome = tuner.tune()
    notes = [*collapses, *outcome.notes]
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


def _reason_to_keep_frozen(tuner: Tuner, frozen: Scored, tuned: Scored) -> str | None:
    """A sentence for the user, or None unless it scores higher on the rows that both answered."""
    task, count = tuner.prepared.task, min(len(frozen.outputs), len(tuned.outputs))
    before, after = (each.first(count).score(task) for each in (frozen, tuned))
    if before <= after or task.is_constant(frozen.rows.examples, frozen.answers(task)):
        return None
    return (
        f"Tuning did not beat the frozen encoder: {task.metric} {after:.3f} against {before:.3f}, "
        f"on {count:,} rows."
    )


def _after_failure(
    tuner: Tuner, frozen: Scored | None, error: TrainingFailed | OutOfTime
) -> Outcome:
    """Fall back on the frozen model, or raise the error again if that has learned nothing."""
    task, model = tuner.prepared.task, tuner.setup.frozen
    if not (frozen and model and model.has_learned):
        raise error
    if task.is_constant(frozen.rows.examples, frozen.answers(task)):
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


def _scored_by_folds(rows: Part, results: Sequence[FoldResult]) -> Scored:
    return _scored(rows, np.concatenate([result.outputs for result in results]))


def _scored(rows: Part, outputs: np.ndarray) -> Scored:
    """`outputs` are `[examples, C]`, for the first examples of `rows`."""
    return Scored(rows.first(len(outputs)), list(outputs[:, None]))
