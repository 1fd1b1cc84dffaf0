"""What every kind of run does around the loop."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

import torch

from alberti.machine import reusing_memory
from alberti.training import hardware
from alberti.training.cluster import Cluster, join_cluster
from alberti.training.loop import Loop
from alberti.training.objective import Objective
from alberti.training.planning import make_plan
from alberti.training.progress import Progress
from alberti.training.run import Run, Saved
from alberti.training.schedule import Plan
from alberti.training.settings import Settings
from alberti.training.stepper import Stepper

log = logging.getLogger("alberti")


@contextmanager
def session(settings: Settings, run: Run) -> Iterator[Cluster]:
    """Leave the caller's threads and random state as they were. One rank speaks for all."""
    device = hardware.choose_device(settings.device)
    hardware.limit_kernel_caches()
    threads, level = torch.get_num_threads(), log.level
    with join_cluster(device) as cluster, closing(run), reusing_memory():
        torch.set_num_threads(hardware.choose_threads(settings.threads))
        if not cluster.is_main:
            log.setLevel(logging.ERROR)
        try:
            with torch.random.fork_rng([device] if device.type == "cuda" else []):
                cluster.from_main(run.check)
                yield cluster
        finally:
            torch.set_num_threads(threads)
            log.setLevel(level)


def train(
    objective: Objective,
    cluster: Cluster,
    run: Run,
    settings: Settings,
    toml: str,
    started: float,
    *,
    once: bool = False,
) -> Loop:
    """Go on from the opened run's checkpoint, or begin. The best weights are left in the model.

    `once` validates only at the end, which leaves more of a time budget for training.
    """
    saved = cluster.from_main(run.saved)
    loop = _set_up(objective, cluster, settings, run, saved, started)
    if once:
        loop.plan = replace(loop.plan, validations=1)
    cluster.from_main(lambda: run.begin(toml, saved))
    saved = None  # as large as the model four times over
    try:
        with Progress() as progress:
            loop.train(progress)
    finally:
        if run.journal and run.journal.size:
            run.journal.plot(objective.metric)
    return loop


def summary(loop: Loop) -> dict[str, Any]:
    """How the training went, for the model's history."""
    state = loop.state
    assert state.best
    return {
        "steps": state.step,
        "best_step": state.best.step,
        "stopped_early": state.stopped_early,
        "retries": len(state.collapses),
        "skipped_steps": state.skipped,
        "trainable_parameters": loop.stepper.gradient.numel(),
        "seconds": round(loop.seconds),
    }


def _set_up(
    objective: Objective,
    cluster: Cluster,
    settings: Settings,
    run: Run,
    saved: Saved | None,
    started: float,
) -> Loop:
    tokens = settings.max_batch_tokens
    if saved:
        plan = Plan(**saved.notes["plan"])
        precision, tokens = plan.precision, tokens or plan.max_batch_tokens
    else:
        config = objective.model.encoder.config
        precision = hardware.choose_precision(settings.precision, cluster.device, config)
        precision = cluster.gather(precision)[0]
        room = hardware.max_batch_tokens(
            config, cluster.device, objective.max_length, settings.checkpointing
        )
        tokens = tokens or min(cluster.gather(room))
    stepper = Stepper(objective, cluster, settings, precision=precision, max_batch_tokens=tokens)
    if not saved:
        plan = make_plan(stepper, settings, started=started)
        stepper.reset()
    loop = Loop(stepper, replace(cluster.gather(plan)[0], max_batch_tokens=tokens), run, started)
    if saved:
        loop.resume(saved)
    return loop
