"""Which rows and which rate each step gets: functions of the step, so there is little to save."""

import math
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

import numpy as np

from alberti.training.settings import LoopSettings

FEWEST_VALIDATIONS = 4


class Validation(Enum):
    """When a run scores its validation rows."""

    OFTEN = auto()  # and keeps the best weights
    ONCE = auto()  # at the end, which leaves more of a time budget for training
    HEALTH = auto()  # at the end too, but on training rows, which can only reveal a collapse
    NONE = auto()  # as HEALTH, for a run so short that one answer for every row is no fault


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The decisions made before the first step. A resumed run keeps them."""

    steps: int
    lr: float
    safe_lr: float  # the default for this model, to fall back on after a collapse
    validations: int
    valid_rows: int
    precision: str
    max_batch_tokens: int
    step_seconds: float  # as measured before the start
    validation_seconds: float
    first_spread: float  # of the untrained model's outputs
    time_budget: float | None  # in seconds
    has_held_out_rows: bool = True
    may_be_constant: bool = False


def steps_per_epoch(rows: int, batch_size: int) -> int:
    return math.ceil(rows / batch_size)


def planned_steps(rows: int, settings: LoopSettings, epochs: int) -> tuple[int, int]:
    """How many steps and validations there are if time allows. `epochs` is the default."""
    per_epoch = steps_per_epoch(rows, settings.batch_size)
    steps = per_epoch * (settings.epochs or epochs)
    if settings.max_steps:
        steps = min(steps, settings.max_steps) if settings.epochs else settings.max_steps
    validations = max(FEWEST_VALIDATIONS, math.ceil(steps / min(per_epoch, 1000)))
    return steps, max(1, min(validations, steps // 8))


def planned_examples(rows: int, settings: LoopSettings, epochs: int) -> float:
    """How many rows those steps train on, repeats included."""
    steps, _ = planned_steps(rows, settings, epochs)
    return steps * rows / steps_per_epoch(rows, settings.batch_size)


def is_validation_due(step: int, last: int, steps: int, validations: int) -> bool:
    """Whether to validate: at even intervals, and at the end. `last` is the step last validated."""
    has_passed_one = step * validations // steps > last * validations // steps
    # Under a time budget the end moves, and could make the same validation due twice.
    return step >= steps or (has_passed_one and 2 * (step - last) * validations >= steps)


def batch_at(step: int, rows: int, batch_size: int, seed: int) -> list[int]:
    """The rows of a step's batch. An epoch has each row once, so its last batch may be short."""
    epoch, index = divmod(step, steps_per_epoch(rows, batch_size))
    return _order(rows, seed, epoch)[index * batch_size : (index + 1) * batch_size].tolist()


def rate_factor(step: int, steps: int, warmup: float, decay: str) -> float:
    """The share of the peak rate at `step`, counted from 0. Neither end wastes a step at 0."""
    rising = round(warmup * steps)
    if step < rising:
        return (step + 1) / rising
    done = (step - rising) / max(1, steps - rising)
    return (1 + math.cos(math.pi * done)) / 2 if decay == "cosine" else 1 - done


@lru_cache(maxsize=1)
def _order(rows: int, seed: int, epoch: int) -> np.ndarray:
    # RandomState's stream is frozen, so a run resumes alike under a later NumPy.
    return np.random.RandomState([seed, epoch]).permutation(rows)
