"""`fit`: from labelled examples to a model folder."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from alberti.checkpoint import Checkpoint
from alberti.data import ReadOptions, Source
from alberti.tasks import Scores
from alberti.training import defaults, hardware
from alberti.training.cluster import Cluster, join_cluster
from alberti.training.finetuning import FineTuning
from alberti.training.loop import Loop
from alberti.training.planning import make_plan
from alberti.training.preparation import Prepared, prepare, split_record
from alberti.training.progress import Progress
from alberti.training.run import Run, Saved
from alberti.training.schedule import Plan
from alberti.training.settings import INCIDENTAL, Settings, to_toml
from alberti.training.stepper import Stepper

log = logging.getLogger("alberti")


def fit(
    data: Source,
    valid: Source | None,
    run: Run,
    settings: Settings,
    reading: ReadOptions,
    started: float,
) -> dict[str, Any]:
    """Carry out a run, and return the model's history."""
    device = hardware.choose_device(settings.device)
    with join_cluster(device) as cluster, _borrow_torch(settings, cluster), closing(run):
        cluster.from_main(run.check)
        prepared = prepare(data, valid, settings, reading)
        objective = FineTuning(prepared, settings, device)
        saved = cluster.from_main(lambda: run.open(_identity(prepared, settings)))
        if model := cluster.from_main(run.finished):
            log.info(f"The run in {run.folder} has already finished.")
            return model.history
        if run.resume and saved is None:
            log.info(f"{run.folder} has no checkpoint, so the run starts from the beginning.")
        _describe(prepared, objective)
        task = prepared.task
        rivals = task.baselines(prepared.train.examples, prepared.valid.examples)
        loop = _set_up(prepared, objective, cluster, settings, run, saved, started)
        cluster.from_main(lambda: run.begin(to_toml(settings, reading), saved))
        saved = None  # as large as the model four times over
        try:
            with Progress() as progress:
                loop.train(progress)
        finally:
            if run.journal and run.journal.size:
                run.journal.plot(str(task.metric))
        result = _result(prepared, objective, loop, rivals, run)
        cluster.from_main(lambda: run.publish(result))
        return result.history


@contextmanager
def _borrow_torch(settings: Settings, cluster: Cluster) -> Iterator[None]:
    """Leave the caller's threads and random state as they were. One rank speaks for all."""
    threads, level = torch.get_num_threads(), log.level
    torch.set_num_threads(hardware.choose_threads(settings.threads))
    if not cluster.is_main:
        log.setLevel(logging.ERROR)
    try:
        with torch.random.fork_rng([cluster.device] if cluster.device.type == "cuda" else []):
            yield
    finally:
        torch.set_num_threads(threads)
        log.setLevel(level)


def _set_up(
    prepared: Prepared,
    objective: FineTuning,
    cluster: Cluster,
    settings: Settings,
    run: Run,
    saved: Saved | None,
    started: float,
) -> Loop:
    config, task = objective.model.encoder.config, prepared.task
    tokens = settings.max_batch_tokens
    if saved:
        plan = Plan(**saved.notes["plan"])
        precision, tokens = plan.precision, tokens or plan.max_batch_tokens
    else:
        precision = cluster.gather(hardware.choose_precision(settings.precision, cluster.device))[0]
        room = hardware.max_batch_tokens(
            config, cluster.device, task.max_length, settings.checkpointing
        )
        tokens = tokens or min(cluster.gather(room))
    stepper = Stepper(objective, cluster, settings, precision=precision, max_batch_tokens=tokens)
    if not saved:
        epochs = defaults.epochs(len(objective.sizes), len(task.labels), settings.batch_size)
        safe_lr = defaults.learning_rate(prepared.base.config)
        plan = make_plan(stepper, settings, epochs=epochs, safe_lr=safe_lr, started=started)
    loop = Loop(stepper, replace(cluster.gather(plan)[0], max_batch_tokens=tokens), run, started)
    if saved:
        loop.resume(saved)
    return loop


def _identity(prepared: Prepared, settings: Settings) -> dict[str, Any]:
    """What must be the same for a run to be resumed."""
    weights, tokens = hashlib.sha256(), hashlib.sha256()
    for _, array in sorted(prepared.base.weights.items()):
        weights.update(array.data)
    for item in prepared.train.items:
        tokens.update(repr([sequence.ids for sequence in item.sequences]).encode())
    return {
        **{k: v for k, v in asdict(settings).items() if k not in (*INCIDENTAL, "base")},
        "train": prepared.train.digest(),
        "valid": prepared.valid.digest(),
        "weights": weights.hexdigest(),
        "tokens": tokens.hexdigest(),
    }


def _describe(prepared: Prepared, objective: FineTuning) -> None:
    tensors = list(objective.model.parameters())
    total = sum(p.numel() for p in tensors)
    trainable = sum(p.numel() for p in tensors if p.requires_grad)
    log.info(
        f"Task {prepared.task.name}: {len(prepared.train.items):,} rows to train on and "
        f"{len(prepared.valid.items):,} to validate; {trainable:,} of {total:,} parameters "
        "are trainable."
    )
    if "head.pooler.weight" in objective.new:
        log.info("The base has no pooler, so a new one is trained with the head.")
    if extra := objective.model.encoder.config.parameters - prepared.base.config.parameters:
        log.warning(
            "The frozen passes and the trained ones each keep a copy of the shared block, so the "
            f"model will be larger than its base by {extra:,} parameters."
        )


def _result(
    prepared: Prepared, objective: FineTuning, loop: Loop, rivals: dict[str, Any], run: Run
) -> Checkpoint:
    state, plan, settings = loop.state, loop.plan, loop.settings
    valid = prepared.valid.first(plan.valid_rows)
    outputs = loop.best_outputs or loop.stepper.outputs(plan.valid_rows)  # none just after a resume
    assert outputs and state.best
    task = prepared.task.calibrated(valid.examples, valid.items, outputs)
    answers = {"model": prepared.task.fair_answers(valid.examples, valid.items, outputs), **rivals}
    scores = {}
    for name, given in answers.items():
        found = task.score(valid.examples, given[: plan.valid_rows])
        scores[name] = {"examples": plan.valid_rows} | {
            m: found[m] for m in task.metrics if m in found
        }
    warnings = _warnings(loop, scores, str(task.metric))
    for warning in warnings:
        log.warning(warning)
    base = settings.base if not Path(settings.base).exists() else Path(settings.base).resolve().name
    history = {
        "scores": scores,
        "warnings": state.collapses + warnings,
        "data": prepared.facts,
        "settings": {k: v for k, v in asdict(settings).items() if k not in INCIDENTAL}
        | {"base": base, "task": task.name, "metric": task.metric, "lr": state.lr}
        | {"precision": plan.precision, "max_length": task.max_length},
        "training": {
            "steps": state.step,
            "best_step": state.best.step,
            "stopped_early": state.stopped_early,
            "retries": len(state.collapses),
            "skipped_steps": state.skipped,
            "trainable_parameters": loop.stepper.gradient.numel(),
            "seconds": round(loop.seconds),
        },
        "identity": run.identity,
    }
    # --dropout belongs to the run. The base's own tells a later run how it was pretrained.
    config = replace(prepared.base.config, passes=objective.model.encoder.config.passes)
    return Checkpoint(
        config=config,
        head=task.head(config),
        task=task.settings(),
        history=history,
        weights=objective.final_weights(),
        tokenizer=prepared.base.tokenizer,
        split=split_record(prepared),
    )


def _warnings(loop: Loop, scores: dict[str, Scores], metric: str) -> list[str]:
    state, own = loop.state, scores["model"][metric]
    warnings = []
    if state.best and state.best.constant:
        warnings.append(
            f"This model gives one answer for every row and is of no use: {state.step} steps are "
            "too few to learn from. Train for longer."
        )
    for name, rival in scores.items():
        if rival[metric] > own:
            warnings.append(
                f"The model loses to the {name} baseline: {metric} {own:.3f} against "
                f"{rival[metric]:.3f}. Try more rows or more --epochs, and check the labels."
            )
    if state.skipped:
        warnings.append(f"{state.skipped} steps had a non-finite gradient and were skipped.")
    return warnings
