"""Measure this machine on the real data, then lay out a run that fits the limits."""

import math
import time

import numpy as np

from alberti.errors import UsageError
from alberti.training.loop.health import SAMPLE_ROWS
from alberti.training.loop.progress import duration
from alberti.training.loop.schedule import (
    FEWEST_VALIDATIONS,
    Plan,
    Validation,
    batch_at,
    planned_steps,
    steps_per_epoch,
)
from alberti.training.loop.stepper import Stepper
from alberti.training.settings import LoopSettings

PROBE_TOKENS = 512
VALIDATION_SHARE = 0.2  # of a time budget


class OutOfTime(UsageError):
    """The time budget does not allow even one step."""


def make_plan(
    stepper: Stepper, settings: LoopSettings, validation: Validation, started: float, budget: float
) -> Plan:
    """Time the model, and plan a run that ends `budget` seconds after `started`.

    Every rank gets the same plan.
    """
    objective = stepper.objective
    rows, valid_rows = len(objective.sizes), len(objective.valid_sizes)
    per_epoch = steps_per_epoch(rows, settings.batch_size)
    steps, validations = planned_steps(rows, settings, objective.epochs)
    validations = validations if validation is Validation.OFTEN else 1

    sample = min(SAMPLE_ROWS, valid_rows)
    stepper.outputs(min(sample, stepper.cluster.size))  # the first pass pays for set-up
    clock = time.monotonic()
    outputs = stepper.outputs(sample)
    assert outputs is not None
    forward = (time.monotonic() - clock) / sum(objective.valid_sizes[:sample])
    step_seconds = _seconds_per_token(stepper, settings) * sum(objective.sizes) / per_epoch
    # Every rank plans by the main rank's timings.
    measured = forward, step_seconds, time.monotonic() - started
    forward, step_seconds, spent = stepper.cluster.gather(measured)[0]
    costs = forward * np.cumsum(objective.valid_sizes)  # of scoring the first rows

    if math.isfinite(budget):
        left = budget - spent
        if steps * step_seconds + validations * costs[-1] > left:
            # Validate less often, and then on fewer rows, to keep within its share of the time.
            allowed, affordable = VALIDATION_SHARE * left, left / (steps * step_seconds)
            validations = min(validations, max(FEWEST_VALIDATIONS, round(affordable * validations)))
            valid_rows = max(sample, int(np.searchsorted(costs, allowed, "right")))
            validations = min(validations, max(1, int(allowed / costs[valid_rows - 1])))
        if left < step_seconds + costs[valid_rows - 1]:
            needed = spent + step_seconds + costs[valid_rows - 1]
            raise OutOfTime(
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
        first_spread=objective.evaluate(outputs).spread,
        time_budget=budget if math.isfinite(budget) else None,
        has_held_out_rows=validation in (Validation.OFTEN, Validation.ONCE),
        may_be_constant=validation is Validation.NONE,
    )


def _seconds_per_token(stepper: Stepper, settings: LoopSettings) -> float:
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
