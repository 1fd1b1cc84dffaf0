"""The threshold that `calibrate` saves: a setting of the task, and its record in the history."""

import logging
from dataclasses import replace
from typing import Any

from alberti.checkpoint.description import Description
from alberti.checkpoint.folder import Checkpoint

log = logging.getLogger("alberti")

CALIBRATION = "calibration"  # its key in a model's history
SETTINGS = ("min_score", "min_scores")


def calibration_of(model: Description) -> dict[str, Any]:
    """The precision and coverage that were measured. It is empty if the model is not calibrated."""
    found = model.history.get(CALIBRATION)
    return found if isinstance(found, dict) else {}


def without_threshold(model: Checkpoint, name: str) -> Checkpoint:
    """The model without its calibration, for a command that is about to change its weights.

    The exit thresholds that `calibrate` saved go too, or they would override any new ones.
    """
    if calibration_of(model):
        model = replace(model, config=model.config.without_early_exits())
        log.warning(
            f"The precision that {name} was calibrated to holds only for its own weights. Run "
            "`alberti calibrate` on the new model too."
        )
    task = {key: value for key, value in model.task.items() if key not in SETTINGS}
    history = {key: value for key, value in model.history.items() if key != CALIBRATION}
    return replace(model, task=task, history=history)
