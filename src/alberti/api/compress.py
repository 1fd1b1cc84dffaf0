"""`alberti.distill` and `alberti.compress`. PyTorch is loaded only when they are called."""

import os
import time
from pathlib import Path
from typing import Any

from alberti import checkpoint
from alberti.api.fit import FitResult, fit_result, require_training
from alberti.api.messages import shown
from alberti.checkpoint.output import check_inputs
from alberti.compression.settings import FOR_COMPRESS, Goal
from alberti.data import Source
from alberti.distillation.settings import FOR_DISTILL, DistillSettings
from alberti.training.settings import resolve

DEFAULT_BUDGET = "45m"


def distill(
    teacher: checkpoint.Model,
    data: Source,
    output: str | os.PathLike[str],
    *,
    valid: Source | None = None,
    unlabelled: Source | None = None,
    resume: bool = False,
    overwrite: bool = False,
    settings: str | os.PathLike[str] | None = None,
    progress: bool = True,
    **options: Any,
) -> FitResult:
    """Train one student from a tuned model, and save it in fp32 in the folder `output`.

    `options` are those of `alberti distill`: `layers=`, `student=`, `epochs=` and so on.
    """
    started = time.monotonic()
    chosen = resolve(
        settings, {**options, "base": teacher}, DistillSettings, only=("base", "task", *FOR_DISTILL)
    )
    require_training()
    from alberti.distillation.distill import distill

    run = _run(output, [teacher, data, valid, unlabelled, chosen[1].student], resume, overwrite)
    with shown(progress):
        return fit_result(run.folder, distill((data, valid, unlabelled), run, chosen, started))


def compress(
    model: checkpoint.Model,
    data: Source,
    output: str | os.PathLike[str],
    *,
    valid: Source | None = None,
    unlabelled: Source | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: bool = True,
    **options: Any,
) -> dict[str, Any]:
    """Save the fastest model found within `time_budget=` that loses at most `max_drop=` points.

    `options` are those of `alberti compress`, such as `student=` and `max_megabytes=`.
    Returns the verdict and the frontier. Raises `CheckFailed` if no model is good enough.
    """
    started = time.monotonic()
    given = {**options, "base": model, "time_budget": options.get("time_budget") or DEFAULT_BUDGET}
    chosen = resolve(None, given, Goal, only=("base", "task", *FOR_COMPRESS))
    require_training()
    from alberti.compression.compress import compress

    run = _run(output, [model, data, valid, unlabelled, chosen[1].student], resume, overwrite)
    with shown(progress):
        history = compress((data, valid, unlabelled), run, chosen, started)
    return {"output": run.folder, **history["compression"], "warnings": history["warnings"]}


def _run(output: str | os.PathLike[str], inputs: list[Any], resume: bool, overwrite: bool) -> Any:
    from alberti.training.run.folder import Run

    folder = Path(output).expanduser()
    check_inputs(folder, inputs)
    return Run(folder, resume=resume, overwrite=overwrite)
