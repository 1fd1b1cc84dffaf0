"""`alberti.info`."""

from pathlib import Path
from typing import Any

from alberti import checkpoint
from alberti.checkpoint.summary import summarise
from alberti.errors import UsageError
from alberti.presets import PRESETS, preset


def info(model: checkpoint.Model, *, length: int = 128, **variant: Any) -> dict[str, Any]:
    """The shape and the costs of a preset, a folder or a hub id. No weights are read.

    Costs are for texts of `length` tokens. `variant` alters a preset: `layers`, `share`,
    `groups`, `inner` and `embedding_size`.
    """
    if length < 1:
        raise UsageError(f"--length must be at least 1, not {length}.")
    variant = {name: value for name, value in variant.items() if value is not None}
    if isinstance(model, str) and model in PRESETS and not Path(model, "config.json").is_file():
        return summarise(preset(model, **variant), length)
    if variant:
        raise UsageError(f"Only a preset's shape can be altered. They are {', '.join(PRESETS)}.")
    stored = checkpoint.read_description(model)
    return summarise(stored.config, length, stored)
