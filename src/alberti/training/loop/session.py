"""Setting up threads and ranks for a run, and starting or resuming its loop."""

import logging
import math
import signal
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from alberti.machine import on_sigterm, reusing_memory
from alberti.training.loop import hardware
from alberti.training.loop.clock import Clock
from alberti.training.loop.cluster import Cluster, join_cluster
from alberti.training.loop.folder import RunFolder
from alberti.training.loop.loop import BEST, Loop
from alberti.training.loop.objective import Objective
from alberti.training.loop.planning import make_plan
from alberti.training.loop.saved import Saved
from alberti.training.loop.schedule import Plan, Validation
from alberti.training.loop.state import State
from alberti.training.loop.stepper import Stepper
from alberti.training.settings import LoopSettings, RunSettings

log = logging.getLogger("alberti")


@contextmanager
def session(settings: RunSettings, folder: RunFolder) -> Iterator[Cluster]:
    """Set up the device, threads and ranks for a run, and yield the cluster.

    The caller's threads and random state are restored afterwards. Only the main rank logs. SIGTERM
    acts as Ctrl-C does, except inside the loop, which answers signals itself.
    """
    device = hardware.choose_device(settings.device)
    hardware.limit_kernel_caches()
    threads, level = torch.get_num_threads(), log.level
    interruptible = on_sigterm(signal.default_int_handler)
    with join_cluster(device) as cluster, closing(folder), reusing_memory(), interruptible:
        torch.set_num_threads(hardware.choose_threads(settings.threads))
        if not cluster.is_main:
            log.setLevel(logging.ERROR)
        try:
            with torch.random.fork_rng([device] if device.type == "cuda" else []):
                cluster.from_main(folder.check)
                yield cluster
        finally:
            torch.set_num_threads(threads)
            log.setLevel(level)


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What a model's history says of its training."""

    steps: int = 0
    planned_steps: int = 0  # had there been time
    best_step: int = 0
    stopped_early: bool = False
    retries: int
    skipped_steps: int = 0
    trainable_parameters: int
    seconds: int


@dataclass(frozen=True)
class Trained:
    """A run that has ended. The stepper's model has the best weights."""

    stepper: Stepper
    plan: Plan
    state: State
    outputs: list[np.ndarray]  # of those weights, on the first validation rows
    seconds: float

    def summary(self) -> Summary:
        assert self.state.best
        return Summary(
            steps=self.state.step,
            planned_steps=self.plan.steps,
            best_step=self.state.best.step,
            stopped_early=self.state.stopped_early,
            retries=len(self.state.collapses),
            skipped_steps=self.state.skipped,
            trainable_parameters=self.stepper.gradient.numel(),
            seconds=round(self.seconds),
        )


def train(
    objective: Objective,
    cluster: Cluster,
    folder: RunFolder,
    settings: LoopSettings,
    validation: Validation = Validation.OFTEN,
    seconds: float = math.inf,
) -> Trained:
    """Go on from the opened folder's checkpoint, or begin a run that takes at most `seconds`."""
    started = time.monotonic()
    if saved := cluster.from_main(folder.saved):
        loop = _resumed_loop(objective, cluster, settings, folder, saved, started)
    else:
        loop = _new_loop(objective, cluster, settings, folder, validation, started, seconds)
    cluster.from_main(partial(folder.begin, saved))
    del saved  # it holds four times the model's size
    try:
        outputs = loop.train()
    finally:
        folder.plot(objective.metric)
    return Trained(loop.stepper, loop.plan, loop.state, outputs, loop.clock.seconds)


def _new_loop(
    objective: Objective,
    cluster: Cluster,
    settings: LoopSettings,
    folder: RunFolder,
    validation: Validation,
    started: float,
    seconds: float,
) -> Loop:
    config, device = objective.model.encoder.config, cluster.device
    precision = cluster.gather(hardware.choose_precision(settings.precision, device, config))[0]
    room = hardware.max_batch_tokens(config, device, objective.max_length, settings.checkpointing)
    tokens = settings.max_batch_tokens or min(cluster.gather(room))
    stepper = Stepper(objective, cluster, settings, precision=precision, max_batch_tokens=tokens)
    stepper.reset()
    plan = make_plan(stepper, settings, validation, started, seconds)
    state = State(steps=plan.steps, lr=plan.lr, step_seconds=plan.step_seconds)
    return Loop(stepper, folder, Clock(plan, started), state, best_weights={})


def _resumed_loop(
    objective: Objective,
    cluster: Cluster,
    settings: LoopSettings,
    folder: RunFolder,
    saved: Saved,
    started: float,
) -> Loop:
    plan, state = Plan(**saved.notes["plan"]), State.from_json(saved.notes["state"])
    tokens = settings.max_batch_tokens or plan.max_batch_tokens
    plan = replace(plan, max_batch_tokens=tokens)
    stepper = Stepper(
        objective, cluster, settings, precision=plan.precision, max_batch_tokens=tokens
    )
    stepper.load(saved.tensors, saved.notes["scaler"])
    best = {k.removeprefix(BEST): v.clone() for k, v in saved.tensors.items() if k.startswith(BEST)}
    log.info(f"Resuming at step {state.step:,} of {state.steps:,}.")
    return Loop(stepper, folder, Clock(plan, started - state.seconds), state, best)
