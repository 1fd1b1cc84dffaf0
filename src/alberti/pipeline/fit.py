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
from alberti.errors import UsageError
from alberti.pipeline.budget import Budget
from alberti.pipeline.few_shot import few_shot_base, fit_few_shot
from alberti.pipeline.migration import known_labels, migrated_split
from alberti.pipeline.progress import stages
from alberti.pipeline.run import Run, carry_out
from alberti.pipeline.selection import tune_and_select
from alberti.training import bases
from alberti.training.bases import BaseChoice
from alberti.training.default_base import with_base_for_language
from alberti.training.encoders import choose_encoder, named_choice
from alberti.training.heads.carried import warn_of_dropped_labels
from alberti.training.job import Job, layers_within, load_job
from alberti.training.layers import check_freezing
from alberti.training.loop.folder import RunFolder
from alberti.training.loop.planning import OutOfTime
from alberti.training.loop.session import session
from alberti.training.reading import Rows, Sources, split_rows
from alberti.training.report import finished_model
from alberti.training.rivals import baseline_answers
from alberti.training.settings import FitSettings
from alberti.training.settings_file import to_toml
from alberti.training.split import Split, are_few

log = logging.getLogger("alberti")

TUNING_SHARE = 0.92  # of the time, where folds are likely. The rest is for their exits.
# Exits for the folds of a named base may take this much, beside the time that tuning took.
FOLD_EXITS_SHARE = 1 / 3


def fit(
    sources: Sources, folder: RunFolder, settings: FitSettings, started: float, *, names_base: bool
) -> dict[str, Any]:
    """Run `fit`, save the tuned model in `folder`, and return its history."""
    with session(settings, folder) as cluster:
        earlier = cluster.from_main(folder.earlier_identity)
        rows = Rows.read(sources, settings, known=known_labels(earlier))
        if not names_base:
            settings = with_base_for_language(settings, rows.dataset.examples)
        split = migrated_split(rows, settings, earlier) or split_rows(rows, settings)
        run = Run(folder, cluster, Budget.of(settings, started))
        job, identity = prepare(run, split, settings)
        toml = to_toml(settings, sources.reading)
        return carry_out(run, identity, toml, lambda run: fit_model(run, job, settings))


def prepare(
    run: Run, split: Split, settings: FitSettings, goal: Goal | None = None
) -> tuple[Job, dict[str, Any]]:
    """Choose and load an encoder. Returns the job and the run's identity.

    Nothing is written yet. Only `build` gives a `goal`.
    """
    cluster, megabytes = run.cluster, goal.max_megabytes if goal else None
    if run.budget.spendable <= 0:
        raise OutOfTime("--time-budget is too short to load and save a model. Allow much more.")
    earlier = cluster.from_main(run.folder.earlier_identity)
    split = split.resuming(earlier)
    choice = earlier.get("choice")  # It depends on timings, so a resumed run keeps its own.
    if split.is_few_shot:
        choice = choice or asdict(few_shot_base(split, settings, megabytes))
    elif bases.is_auto(settings.base) and not choice:
        stages.info("Choosing an encoder.")
        names = bases.candidate_bases(settings.base, split.train, split.task)
        seconds = run.left * cluster.size
        chosen = cluster.from_main(
            lambda: choose_encoder(names, split, settings, cluster.device, seconds, megabytes)
        )
        log.info(f"--base auto takes {chosen.name}, with {chosen.layers} layers. {chosen.reason}")
        choice = asdict(chosen)
    elif goal and not choice and (named := named_choice(split, settings, megabytes)):
        choice = asdict(named)
    job = load_job(split, settings, BaseChoice(**choice) if choice else None)
    if megabytes and not choice:
        if not (layers := layers_within(job.base, split, megabytes)):
            raise UsageError(
                f"{job.name} does not fit in {megabytes:g} MB. Allow a larger --max-megabytes."
            )
        job = replace(job, base=first_passes(job.base, layers))
    check_freezing(job.base.config, settings.freeze_layers, settings.freeze)
    identity = (
        settings.identity() | job.identity() | {"choice": choice, "symbols": split.learns_symbols}
    )
    del identity["base"]  # The base may move: the digest of its weights identifies it.
    return job, identity


def fit_model(
    run: Run, job: Job, settings: FitSettings, megabytes: float | None = None
) -> Checkpoint:
    """Tune the job's encoder, or fit a head to it, and return the scored fp32 model.

    After cross-validation, the model's `split` holds the out-of-fold outputs that compression is
    judged by.
    """
    warn_of_dropped_labels(job.base, job.task)
    tuning = run.until(TUNING_SHARE) if job.cuts or are_few(len(job.rows), job.task) else run
    if job.split.is_few_shot:
        outcome = fit_few_shot(run, job, settings)
    else:
        outcome = tune_and_select(tuning, job, settings, megabytes=megabytes)
    job, scored = outcome.job, outcome.scored
    baselines = baseline_answers(job, len(scored.rows)) if job.split.train else {}
    model = finished_model(outcome, settings, baselines)
    if not job.split.cross_validates:
        return model
    last = zip(
        map(fingerprint, scored.rows.examples), map(job.task.logits, scored.outputs), strict=True
    )
    record = replace(model.split, cross_validated=dict(last))
    if outcome.fold_models:
        stages.info("Trying the exits on the held-out rows.")
        seconds = run.left
        if not (job.choice or model.config.exits):  # Its user may never compress it.
            seconds = min(seconds, FOLD_EXITS_SHARE * run.budget.spent)
        exits = run.step("fold-exits", fold_exit_outputs, outcome, run.cluster.device, seconds)
        record = replace(record, cross_validated_exits=exits)
    training = model.history["training"] | {"seconds": round(run.budget.spent)}
    return replace(model, split=record, history=model.history | {"training": training})
