"""Readying a model for long texts."""

import logging
from dataclasses import replace

import numpy as np

from alberti.checkpoint.folder import Checkpoint
from alberti.errors import UsageError

log = logging.getLogger("alberti")

MAX_POSITIONS = 4096


def for_length(
    model: Checkpoint, length: int | None, pattern: str | None, span: int | None
) -> Checkpoint:
    """Switch the attention, and stretch the positions by repeating the trained ones."""
    config, weights = model.config, model.weights
    if span and (pattern or config.pattern) == "full":
        raise UsageError("--attention-span goes with --attention block or --attention sparse.")
    if span == 1:
        raise UsageError("--attention-span must be at least 2.")
    config = replace(config, pattern=pattern or config.pattern, span=span or config.span)
    if length and length > config.max_positions:
        if length > MAX_POSITIONS:
            raise UsageError(f"--max-length is at most {max(MAX_POSITIONS, config.max_positions)}.")
        if (name := "embeddings.position.weight") in weights:
            log.info(f"Stretching the model's {config.max_positions} positions to {length:,}.")
            weights = weights | {name: weights[name][np.arange(length) % config.max_positions]}
        config = replace(config, max_positions=length)
    return replace(model, config=config, weights=weights)
