"""Choosing between the frozen encoder with a linear head and the tuned encoder.

With few rows, folds compare the two, and the winner then trains on every row.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from alberti.checkpoint import Checkpoint, Weights
from alberti.checkpoint.sizes import fitting_layers
from alberti.pipeline.progress import stages
from alberti.pipeline.run import Run
from alberti.pipeline.tuning import FEWEST_ROWS_FOR_EXITS, FOLD_SHARE, FoldResult, Tuner
from alberti.training import defaults, selection
from alberti.training.balance import metric_offsets, offset_model, offset_scored
from alberti.training.data import Scored
from alberti.training.heads.carried import is_ready, kept_weights, knows_labels
from alberti.training.heads.frozen import (
    FrozenModel,
    can_probe,
    fit_frozen,
    frozen_checkpoint,
    most_rows,
    untuned_model,
)
from alberti.training.heads.start import InitialHead, blank_head
from alberti.training.heads.states import FrozenEncoder
from alberti.training.job import Job
from alberti.training.loop.loop import TrainingFailed
from alberti.training.loop.planning import OutOfTime
from alberti.training.loop.progress import duration
from alberti.training.loop.session import Summary
from alberti.training.report import FROZEN, TUNED, Outcome
from alberti.training.settings import ALBERT, FitSettings
from alberti.training.split import FOLDS, make_folds, wants_folds
from alberti.training.teacher.transfer_set import TransferSet

log = logging.getLogger("alberti")

ENCODING_SHARE = 0.12  # of the time, to encode rows for the frozen model
FOLD_FLOPS = 3e13  # for all folds together: a few minutes of two cores
LONG_RUN_SECONDS = 15 * 60


def tune_and_select(
    run: Run,
    job: Job,
    settings: FitSettings,
    *,
    transfer_set: TransferSet | None = None,
    megabytes: float | None = None,
) -> Outcome:
    """Fit the frozen model, tune the encoder, and return the better of the two.

    If tuning fails or runs out of time, a frozen model that has learned is returned.
    """
    seconds, device = ENCODING_SHARE * run.left, run.cluster.device
    folds = run.step("folds", _folds, job, settings, device, seconds)
    job = replace(job, split=job.split.with_folds(folds))
    if folds and settings.patience not in (0, FitSettings.patience):
        note = "--patience has no effect on folds. To stop early, give --folds 0."
        job = replace(job, split=job.split.with_warning(note))
    frozen = run.step("heads", _frozen_model, job, settings, device, seconds)
    blank = InitialHead()
    if transfer_set or (job.cuts and not knows_labels(job.base, job.task)):
        encoder = FrozenEncoder(job.base, device, settings.precision)
        blank = run.step("blank-head", blank_head, job.data(0), encoder)
    selector = ModelSelection(Tuner(run, job, settings, frozen, blank, transfer_set, megabytes))
    try:
        outcome = selector.by_folds() if folds else selector.by_hold_out()
        return replace(outcome, halving=frozen.halving if frozen else None)
    except (TrainingFailed, OutOfTime) as error:
        if not (frozen and frozen.has_learned) or selector.frozen_scored().is_constant(job.task):
            raise
        if isinstance(error, OutOfTime):
            return selector.frozen_outcome("The time budget left no room for tuning.", [])
        return selector.frozen_outcome("Tuning gave no usable model.", error.collapses)


def _folds(
    job: Job, settings: FitSettings, device: torch.device, seconds: float
) -> list[list[int]]:
    """The rows of each cross-validation fold, or an empty list to keep the hold-out.

    Folds need every row's frozen states, so by default those must take at most `seconds` to encode.
    """
    split, rows = job.split, job.rows
    is_wanted = wants_folds(len(rows), job.task, settings, has_valid=split.has_valid)
    encoder = FrozenEncoder(job.base, device, settings.precision)
    encoding = rows.tokens * encoder.seconds_per_token(rows.items)
    if settings.base == ALBERT and not settings.recipe:
        epochs = defaults.examples_seen(len(rows), job.task, settings) / len(rows)
        runs = 1 + (settings.folds or 1) if is_wanted else 1
        _mention_auto(runs * epochs * defaults.TRAINING_COST * encoding, settings)
    is_too_much = encoding > seconds or len(rows) > most_rows(job.base.config)
    if is_wanted and is_too_much and can_probe(job) and not settings.folds:
        log.info("Folds would take too much time or memory, so rows are held out instead.")
        return []
    count = (settings.folds or FOLDS) if is_wanted else 0
    unscored = split.inherited.unscored_rows(split.examples)
    return make_folds(job.task, split.examples, count, settings.seed, unscored)


def _mention_auto(seconds: float, settings: FitSettings) -> None:
    if min(seconds, settings.budget_seconds or seconds) > LONG_RUN_SECONDS:
        log.info(
            f"Tuning ALBERT on this data can take {duration(seconds)} here. With --base auto, "
            "fit chooses an encoder that it can tune in 10 minutes."
        )


def _frozen_model(
    job: Job, settings: FitSettings, device: torch.device, seconds: float
) -> FrozenModel | None:
    if job.choice and is_ready(job.base, job.task):
        stages.info("Scoring the encoder as it is.")
        return untuned_model(job, device)
    if not can_probe(job):
        return None
    stages.info("Fitting a head to the frozen encoder.")
    return fit_frozen(job, FrozenEncoder(job.base, device, settings.precision), settings, seconds)


@dataclass(frozen=True)
class ModelSelection:
    """Trains the tuned model, compares it with the frozen one, and returns the winner.

    Both are compared, and saved, with the logit offsets that suit the metric.
    """

    tuner: Tuner

    @property
    def job(self) -> Job:
        return self.tuner.job

    @property
    def _has_rival(self) -> bool:
        """Whether there is a frozen model, and it fits the size limit without being pruned."""
        base, limit = self.job.base, self.tuner.megabytes
        return bool(self.tuner.frozen) and fitting_layers(base, limit) == len(base.config.passes)

    def by_hold_out(self) -> Outcome:
        outcome = self.tuner.last_run()
        tuned = self._balanced(replace(outcome, scored=self._scored(outcome.scored.outputs)))
        if reason := self._reason_for_frozen(tuned.scored):
            frozen = self.frozen_outcome(reason, tuned.notes, tuned.scored)
            return replace(frozen, summary=replace(tuned.summary, best_step=0), used=tuned.used)
        return self._tuned_outcome(tuned)

    def by_folds(self) -> Outcome:
        results = self._cross_validate()
        raw = self._scored_by(results)
        offsets = self._offsets(raw)
        scored = offset_scored(raw, offsets)
        notes = [collapse for result in results for collapse in result.collapses]
        if reason := self._reason_for_frozen(scored):
            return self.frozen_outcome(reason, notes, scored)
        last = self.tuner.last_run()
        notes += last.notes
        if self._has_rival:
            frozen, own = self.frozen_scored(), offset_scored(last.scored, offsets)
            steps, planned = last.summary.steps, last.summary.planned_steps
            if reason := selection.reason_from_last_run(self.job.task, frozen, own, steps, planned):
                return self.frozen_outcome(reason, notes, scored)
        # A fold's place in this list is its number, so the list ends at the first without a model.
        models = []
        for result in results:
            if result.model is None:
                break
            models.append(result.model)
        outcome = replace(
            last,
            scored=raw,
            summary=replace(last.summary, retries=len(notes)),
            folds_run=len(results),
            notes=notes,
            fold_models=models,
        )
        return self._tuned_outcome(self._balanced(outcome))

    def frozen_scored(self) -> Scored:
        raw = self._raw_frozen()
        return offset_scored(raw, self._offsets(raw))

    def frozen_outcome(
        self, reason: str, collapses: Sequence[str], tuned: Scored | None = None
    ) -> Outcome:
        """Keep the frozen model, and warn the user of the `reason`."""
        job, run, frozen = self.job, self.tuner.run, self.tuner.frozen
        assert frozen
        head = f"a head on {frozen.reads.describe(job.base)}" if frozen.head else "its own head"
        note = f"{reason} So the encoder is kept frozen, with {head}."
        if self.tuner.settings.exit_share:
            note += " It has no exits, despite --exit-share."
        log.warning(note)
        summary = Summary(
            retries=len(collapses),
            trainable_parameters=sum(array.size for array in frozen.head.values()),
            seconds=round(run.budget.spent),
        )
        outcome = Outcome(
            job,
            self._frozen_with(frozen.head),
            self._raw_frozen(),
            summary,
            kept=FROZEN,
            notes=[*collapses, note],
            rivals={TUNED: tuned.answers(job.task)} if tuned else {},
            fold_models=[self._frozen_with(frozen.fold_head)] if frozen.fold_head else [],
        )
        return self._balanced(outcome)

    def _cross_validate(self) -> list[FoldResult]:
        run, results = self.tuner.run, list[FoldResult]()
        for number in range(len(self.job.split.folds)):
            if not run.step(f"runs-{number}", self._wants_another_fold, results, run.left):
                break
            try:
                results.append(run.shared_step(f"fold-{number}", self.tuner.fold, number))
            except OutOfTime:
                if not results:
                    raise
                log.warning(f"The time budget leaves no room for fold {number + 1} or later ones.")
                break
        return results

    def _wants_another_fold(self, done: list[FoldResult], seconds: float) -> bool:
        """Whether to run one more fold: if there is time, and it is cheap or the winner is unclear.

        A base from `auto` runs as few folds as possible, so that its last run has most of the time.
        """
        job, settings = self.job, self.tuner.settings
        if settings.folds or not done:
            return True
        if FOLD_SHARE * seconds <= done[-1].seconds:
            return False
        if job.cuts and sum(len(each.outputs) for each in done) < FEWEST_ROWS_FOR_EXITS:
            return True
        if self._has_rival:
            raw = self._scored_by(done)
            tuned = offset_scored(raw, self._offsets(raw))
            if selection.is_in_doubt(job, self.frozen_scored(), tuned):
                return True
        length = job.rows.tokens / len(job.rows)
        examples = defaults.examples_seen(len(job.rows), job.task, settings)
        # A training step costs three forward passes, and a fold's run leaves out its own rows.
        flops = 3 * examples * length * job.base.config.flops_per_token(round(length))
        work = (len(done) + 1) * flops * (1 - 1 / len(job.split.folds))
        return not job.choice and work <= FOLD_FLOPS

    def _reason_for_frozen(self, tuned: Scored) -> str | None:
        if not self._has_rival:
            return None
        return selection.reason_from_scores(self.job, self.frozen_scored(), tuned)

    def _tuned_outcome(self, outcome: Outcome) -> Outcome:
        rivals = {}
        if self.tuner.frozen:
            frozen = self.frozen_scored().first(len(outcome.scored.rows))
            rivals[FROZEN] = frozen.answers(self.job.task)
        kept = TUNED if rivals or self.job.split.cross_validates else None
        return replace(outcome, kept=kept, rivals=rivals)

    def _frozen_with(self, head: Weights) -> Checkpoint:
        assert self.tuner.frozen
        task, model = self.job.task, self.tuner.frozen.reads.applied_to(self.job.base)
        return frozen_checkpoint(model, task, kept_weights(model, task) | head)

    def _raw_frozen(self) -> Scored:
        assert self.tuner.frozen
        return self._scored(self.tuner.frozen.outputs)

    def _scored_by(self, results: Sequence[FoldResult]) -> Scored:
        return self._scored([own for result in results for own in result.outputs])

    def _scored(self, outputs: Sequence[np.ndarray]) -> Scored:
        raw = Scored.of_first(self.job.scored_rows(), outputs)
        return self.job.split.inherited.corrected(self.job.task, raw)

    def _offsets(self, scored: Scored) -> np.ndarray | float:
        """The logit offsets for the metric, or 0 if --class-weights has weighed the classes."""
        if self.tuner.settings.class_weights:
            return 0.0
        return metric_offsets(self.job.task, scored, self.job.split.train)

    def _balanced(self, outcome: Outcome) -> Outcome:
        offsets = self._offsets(outcome.scored)
        return replace(
            outcome,
            model=offset_model(outcome.model, offsets),
            scored=offset_scored(outcome.scored, offsets),
            fold_models=[offset_model(model, offsets) for model in outcome.fold_models],
        )
