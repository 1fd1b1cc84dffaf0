"""Readying a model for long texts."""

import logging
from dataclasses import replace

import numpy as np

from alberti.checkpoint.folder import Checkpoint
from alberti.config import Config
from alberti.errors import UsageError

log = logging.getLogger("alberti")

MAX_POSITIONS = 4096


def config_for_length(
    config: Config, length: int | None, pattern: str | None, span: int | None
) -> Config:
    if span and (pattern or config.pattern) == "full":
        raise UsageError("--attention-span goes with --attention block or --attention sparse.")
    if span == 1:
        raise UsageError("--attention-span must be at least 2.")
    if length and length > (most := max(MAX_POSITIONS, config.max_positions)):
        raise UsageError(f"--max-length is at most {most}.")
    config = replace(config, pattern=pattern or config.pattern, span=span or config.span)
    return replace(config, max_positions=max(length or 0, config.max_positions))


def for_length(
    model: Checkpoint, length: int | None, pattern: str | None, span: int | None
) -> Checkpoint:
    """Switch the attention, and stretch the positions by repeating the trained ones."""
    config, weights = config_for_length(model.config, length, pattern, span), model.weights
    old, new = model.config.max_positions, config.max_positions
    if new > old and (name := "embeddings.position.weight") in weights:
        log.info(f"Stretching the model's {old} positions to {new:,}.")
        weights = weights | {name: weights[name][np.arange(new) % old]}
    return replace(model, config=config, weights=weights)
