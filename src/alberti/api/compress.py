"""`alberti.distill` and `alberti.compress`. PyTorch is loaded only when they are called."""

import time
from typing import Any

from alberti import checkpoint
from alberti.api.fit import FitResult, fit_result, run_folder
from alberti.compression.settings import DEFAULTS, SearchGoal, SearchSettings
from alberti.data import ReadOptions, Source
from alberti.files import File
from alberti.messages import shown
from alberti.training.reading import Sources
from alberti.training.settings import TuningSettings
from alberti.training.settings_file import resolve
from alberti.training.teacher.settings import StudentOptions


def distill(
    teacher: checkpoint.Model,
    data: Source,
    output: File,
    *,
    valid: Source | None = None,
    unlabelled: Source | None = None,
    resume: bool = False,
    overwrite: bool = False,
    settings: File | None = None,
    progress: bool = True,
    **options: Any,
) -> FitResult:
    """Train one student from a tuned model, and save it in fp32 in the folder `output`.

    `options` are those of `alberti distill`: `layers=`, `student=`, `epochs=` and so on.
    """
    started = time.monotonic()
    tuning, student, reading = resolve(
        [TuningSettings, StudentOptions, ReadOptions], settings, options
    )
    inputs = [teacher, data, valid, unlabelled, student.student]
    folder = run_folder(output, inputs, resume=resume, overwrite=overwrite)
    from alberti.pipeline.distill import distill

    sources = Sources(data, valid, unlabelled, reading)
    with shown(progress):
        history = distill(str(teacher), sources, folder, tuning, student, started)
    return fit_result(folder.folder, history)


def compress(
    model: checkpoint.Model,
    data: Source,
    output: File,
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
    search, goal, reading = resolve(
        [SearchSettings, SearchGoal, ReadOptions], None, options, DEFAULTS
    )
    inputs = [model, data, valid, unlabelled, goal.student]
    folder = run_folder(output, inputs, resume=resume, overwrite=overwrite, frontier=True)
    from alberti.pipeline.compress import compress

    sources = Sources(data, valid, unlabelled, reading)
    with shown(progress):
        history = compress(str(model), sources, folder, search, goal, started)
    return {"output": folder.folder, **history["compression"], "warnings": history["warnings"]}
