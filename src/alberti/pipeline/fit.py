"""`fit`, the first half of `build`: from labelled examples to a tuned model in fp32.

read -> split -> choose an encoder -> fit its heads -> tune, cutting early
"""

import logging
from dataclasses import asdict, replace
from typing import Any

from alberti.checkpoint import Checkpoint
from alberti.checkpoint.speed_settings import first_passes
from alberti.compression.evidence import fold_exit_outputs
from alberti.compression.settings import Goal
from alberti.data.copies import fingerprint
from alberti.pipeline.budget import Budget
from alberti.pipeline.few_shot import few_shot_base, fit_few_shot
from alberti.pipeline.migration import known_labels, migrated_split
from alberti.pipeline.progress import stages
from alberti.pipeline.run import Run, start_run
from alberti.pipeline.selection import tune_and_select
from alberti.training import bases
from alberti.training.bases import BaseChoice
from alberti.training.default_base import with_base_for_language
from alberti.training.encoders import choose_encoder, named_choice
from alberti.training.heads.carried import warn_of_dropped_labels
from alberti.training.job import Job, layers_within, load_job, too_large
from alberti.training.layers import check_freezing
from alberti.training.loop.folder import RunFolder
from alberti.training.loop.planning import OutOfTime
from alberti.training.reading import Sources, read_rows, split_rows
from alberti.training.report import Outcome, finished_model
from alberti.training.rivals import baseline_answers
from alberti.training.settings import FitSettings
from alberti.training.settings_file import to_toml
from alberti.training.split import Split, are_few

log = logging.getLogger("alberti")

TUNING_SHARE = 0.92  # of the time, where folds are likely. The rest is for their exits.
FOLD_EXITS_SHARE = 1 / 3  # of the time spent so far, for a model that may never be compressed


def fit(
    sources: Sources, folder: RunFolder, settings: FitSettings, started: float, *, names_base: bool
) -> dict[str, Any]:
    """Run `fit`, save the tuned model in `folder`, and return its history."""
    with start_run(settings, folder, started) as run:
        rows = read_rows(sources, settings, known=known_labels(run.earlier))
        if not names_base:  # The language may call for `--base auto`, which has a default budget.
            settings = with_base_for_language(settings, rows.dataset.examples)
            run = replace(run, budget=Budget.of(settings, started))
        split = migrated_split(rows, settings, run.earlier) or split_rows(rows, settings)
        job = choose_job(run, split, settings)

        identity = fit_identity(run, job, settings)
        if finished := run.begin(identity, to_toml(settings, sources.reading)):
            return finished.history

        with run.resumable():
            tuned = fit_model(run, job, settings)
        return run.save(tuned)


def choose_job(run: Run, split: Split, settings: FitSettings, goal: Goal | None = None) -> Job:
    """Choose an encoder, load it and tokenize the rows. Only `build` gives a `goal`."""
    if run.budget.spendable <= 0:
        raise OutOfTime("--time-budget is too short to load and save a model. Allow much more.")
    choice = _choose_base(run, split, settings, goal)
    job = load_job(split, settings, choice)
    if goal and goal.max_megabytes and not choice:  # A choice has a depth that fits already.
        if not (layers := layers_within(job.base, split, goal.max_megabytes)):
            raise too_large(job.name, goal.max_megabytes)
        job = replace(job, base=first_passes(job.base, layers))
    check_freezing(job.base.config, settings.freeze_layers, settings.freeze)
    return job


def fit_identity(run: Run, job: Job, settings: FitSettings) -> dict[str, Any]:
    """What must be the same for the run to be resumed."""
    identity = settings.identity() | job.identity()
    del identity["base"]  # The base may move: the digest of its weights identifies it.
    # A resumed run keeps its choice as it was stored, which in older formats has fewer fields.
    choice = run.earlier.get("choice") or (asdict(job.choice) if job.choice else None)
    return identity | {"choice": choice, "symbols": not job.split.is_older_run}


def fit_model(
    run: Run, job: Job, settings: FitSettings, megabytes: float | None = None
) -> Checkpoint:
    """Tune the job's encoder, or fit a head to it, and return the scored fp32 model."""
    warn_of_dropped_labels(job.base, job.task)
    if job.split.is_few_shot:
        outcome = fit_few_shot(run, job, settings)
    else:
        may_have_folds = job.cuts or are_few(len(job.rows), job.task)
        tuning = run.until(TUNING_SHARE) if may_have_folds else run
        outcome = tune_and_select(tuning, job, settings, megabytes=megabytes)
    job = outcome.job  # This one has the folds, if any were made.
    baselines = baseline_answers(job, len(outcome.scored.rows)) if job.split.train else {}
    model = finished_model(outcome, settings, baselines)
    return _with_fold_outputs(run, model, outcome) if job.split.cross_validates else model


def _choose_base(
    run: Run, split: Split, settings: FitSettings, goal: Goal | None
) -> BaseChoice | None:
    """Which encoder to take and how to shrink it, or None to take `--base` as it is."""
    megabytes = goal.max_megabytes if goal else None
    if stored := run.earlier.get("choice"):  # It depends on timings, so it is not made again.
        return BaseChoice(**stored)
    if split.is_few_shot:
        return few_shot_base(split, settings, megabytes)
    if not bases.is_auto(settings.base):
        return named_choice(split, settings, megabytes) if goal else None
    stages.info("Choosing an encoder.")
    names = bases.candidate_bases(settings.base, split.train, split.task)
    seconds = run.left * run.cluster.size  # The ranks share the work of training.
    choice = run.cluster.from_main(
        lambda: choose_encoder(names, split, settings, run.cluster.device, seconds, megabytes)
    )
    log.info(f"--base auto takes {choice.name}, with {choice.layers} layers. {choice.reason}")
    return choice


def _with_fold_outputs(run: Run, model: Checkpoint, outcome: Outcome) -> Checkpoint:
    """The model with its rows' out-of-fold outputs, which its compression will be judged by."""
    job, scored = outcome.job, outcome.scored
    logits = {
        fingerprint(row): job.task.logits(outputs)
        for row, outputs in zip(scored.rows.examples, scored.outputs, strict=True)
    }
    record = replace(model.split, cross_validated=logits)
    if outcome.fold_models:
        stages.info("Trying the exits on the held-out rows.")
        seconds = run.left
        if not (job.choice or model.config.exits):
            seconds = min(seconds, FOLD_EXITS_SHARE * run.budget.spent)
        exits = run.step("fold-exits", fold_exit_outputs, outcome, run.cluster.device, seconds)
        record = replace(record, cross_validated_exits=exits)
    training = model.history["training"] | {"seconds": round(run.budget.spent)}
    return replace(model, split=record, history=model.history | {"training": training})
