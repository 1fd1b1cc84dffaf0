"""How long `fit` would train, from a count of its arithmetic and this CPU's speed."""

import time
from typing import Any

import numpy as np

from alberti.config import Config
from alberti.data import Dataset
from alberti.tasks import Task
from alberti.training import defaults
from alberti.training.loop.schedule import planned_steps, steps_per_epoch
from alberti.training.settings import FitSettings
from alberti.training.split import FOLDS, validation_size, wants_folds

EFFICIENCY = 0.7  # the share of a bare matrix product's speed that a whole training step reaches


def estimate_training(
    task: Task, config: Config, settings: FitSettings, rows: int, valid: Dataset | None, size: float
) -> dict[str, Any]:
    """Estimate the steps and minutes of training. `size` is an example's mean token count."""
    scored = len(valid.examples) if valid else validation_size(rows)
    has_folds = wants_folds(rows, task, settings, has_valid=valid is not None)
    rows = max(1, rows if valid or has_folds else rows - scored)
    epochs = defaults.epochs(rows, len(task.labels), settings.batch_size)
    steps, validations = planned_steps(rows, settings, epochs)
    trained = steps * rows / steps_per_epoch(rows, settings.batch_size)
    if has_folds:  # without --folds, one is sure to be run
        trained *= settings.folds or 2 - 1 / FOLDS
    frozen = min(1, (settings.freeze_layers or 0) / len(config.passes))
    passes = trained * (3 - 2 * frozen) + validations * scored  # backward costs twice forward
    flops = passes * size * config.flops_per_token(min(round(size), task.max_length))
    seconds = flops / (EFFICIENCY * _flops_per_second())
    seconds = min(seconds, settings.budget_seconds or seconds)
    return {"training_steps": steps, "estimated_training_minutes": float(f"{seconds / 60:.2g}")}


def _flops_per_second() -> float:
    left, right = np.ones((512, 768), np.float32), np.ones((768, 3072), np.float32)
    times = []
    for _ in range(5):
        clock = time.perf_counter()
        left @ right
        times.append(time.perf_counter() - clock)
    return 2 * len(left) * right.size / min(times)
