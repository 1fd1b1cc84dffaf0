"""Measure this machine on the real data, then lay out a run that fits the limits."""

import time

import numpy as np

from alberti.errors import UsageError
from alberti.training.health import SAMPLE_ROWS
from alberti.training.progress import duration
from alberti.training.schedule import (
    FEWEST_VALIDATIONS,
    Plan,
    batch_at,
    planned_steps,
    steps_per_epoch,
)
from alberti.training.settings import Settings
from alberti.training.stepper import Stepper

PROBE_TOKENS = 512
VALIDATION_SHARE = 0.2  # of a time budget


def make_plan(stepper: Stepper, settings: Settings, *, started: float) -> Plan:
    """`started` is when the user's clock began."""
    objective = stepper.objective
    rows, valid_rows = len(objective.sizes), len(objective.valid_sizes)
    per_epoch = steps_per_epoch(rows, settings.batch_size)
    steps, validations = planned_steps(rows, settings, objective.epochs)

    sample = min(SAMPLE_ROWS, valid_rows)
    clock = time.monotonic()
    outputs = stepper.outputs(sample)
    assert outputs is not None
    forward = (time.monotonic() - clock) / sum(objective.valid_sizes[:sample])
    step_seconds = _seconds_a_token(stepper, settings) * sum(objective.sizes) / per_epoch
    costs = forward * np.cumsum(objective.valid_sizes)  # of scoring the first rows

    if (budget := settings.seconds("time_budget")) is not None:
        left = spendable(budget) - (time.monotonic() - started)
        if steps * step_seconds + validations * costs[-1] > left:
            allowed, done = VALIDATION_SHARE * left, left / (steps * step_seconds)
            validations = min(validations, max(FEWEST_VALIDATIONS, round(done * validations)))
            valid_rows = max(sample, int(np.searchsorted(costs, allowed, "right")))
            validations = min(validations, max(1, int(allowed / costs[valid_rows - 1])))
        if left < step_seconds + costs[valid_rows - 1]:
            needed = budget - left + step_seconds + costs[valid_rows - 1]
            raise UsageError(
                "--time-budget is too short: starting, one step and scoring it take about "
                f"{duration(needed)} here. Allow much more than that."
            )
    return Plan(
        steps=steps,
        lr=settings.lr or objective.safe_lr,
        safe_lr=objective.safe_lr,
        validations=validations,
        valid_rows=valid_rows,
        precision=stepper.precision,
        max_batch_tokens=stepper.max_batch_tokens,
        step_seconds=step_seconds,
        validation_seconds=float(costs[valid_rows - 1]),
        first_spread=objective.judge(outputs).spread,
        time_budget=budget,
    )


def spendable(budget: float) -> float:
    """A time budget, less a margin for saving the model and for a slow last validation."""
    return 0.97 * budget - 3


def _seconds_a_token(stepper: Stepper, settings: Settings) -> float:
    """Time a backward pass that changes no weight."""
    sizes = stepper.objective.sizes
    rows = batch_at(0, len(sizes), settings.batch_size, settings.seed)
    enough = PROBE_TOKENS * stepper.cluster.size
    if stepper.cluster.device.type == "cpu":  # a GPU's speed shows only on a whole batch
        rows = rows[: int(np.searchsorted(np.cumsum([sizes[row] for row in rows]), enough)) + 1]
    stepper.backward([min(rows, key=sizes.__getitem__)], 0)  # the first call pays for set-up
    clock = time.monotonic()
    stepper.backward(rows, 0)
    return (time.monotonic() - clock) / sum(sizes[row] for row in rows)
