"""`alberti.distill` and `alberti.compress`. PyTorch is loaded only when they are called."""

import time
from pathlib import Path
from typing import Any

from alberti import checkpoint
from alberti.api.fit import FitResult, fit_result, require_training
from alberti.checkpoint.output import check_inputs
from alberti.compression.settings import DEFAULTS, Goal, SearchSettings
from alberti.data import ReadOptions, Source
from alberti.files import File
from alberti.messages import shown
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
    require_training()
    from alberti.pipeline.distill import distill
    from alberti.training.loop.folder import RunFolder
    from alberti.training.teacher.reading import TeacherSources

    sources = TeacherSources(str(teacher), data, valid, unlabelled)
    run = RunFolder(Path(output).expanduser(), resume=resume, overwrite=overwrite)
    check_inputs(run.folder, [teacher, data, valid, unlabelled, student.student])
    with shown(progress):
        return fit_result(run.folder, distill(sources, run, tuning, student, reading, started))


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
    search, goal, reading = resolve([SearchSettings, Goal, ReadOptions], None, options, DEFAULTS)
    require_training()
    from alberti.pipeline.compress import compress
    from alberti.training.loop.folder import RunFolder
    from alberti.training.teacher.reading import TeacherSources

    sources = TeacherSources(str(model), data, valid, unlabelled)
    run = RunFolder(Path(output).expanduser(), resume=resume, overwrite=overwrite)
    check_inputs(run.folder, [model, data, valid, unlabelled, goal.student])
    with shown(progress):
        history = compress(sources, run, search, goal, reading, started)
    return {"output": run.folder, **history["compression"], "warnings": history["warnings"]}
