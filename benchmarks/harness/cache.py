"""Trained models. Each is made once on one core; delete its folder to train it again."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import alberti
from alberti import checkpoint

from harness.paths import CACHE, DATA, SST2_ALBERT
from harness.results import machine


def budget(minutes: float) -> float:
    """A time budget in seconds. Budgets assume bf16, and are tripled on a processor without it."""
    return 60 * minutes * (1 if "bf16" in machine() else 3)


def trained(name: str, command: Callable[..., Any], *inputs: Any, **options: Any) -> Path:
    """The model that a command such as `alberti.build` makes. An interrupted run goes on."""
    if not ((folder := CACHE / name) / "config.json").exists():
        command(*inputs, folder, threads=1, resume=True, **options)
    return folder


def quantized(name: str, model: Path | str, data: Any, **options: Any) -> Path:
    if not (folder := CACHE / name).exists():
        alberti.quantize(model, data, folder, threads=1, **options)
    return folder


def albert_int8() -> Path:
    return quantized("teacher-int8", SST2_ALBERT, DATA / "sst2/train.tsv")


def history(folder: Path) -> dict[str, Any]:
    """What the commands that made a model recorded in it."""
    return checkpoint.read_description(folder).history
