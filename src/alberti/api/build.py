"""`alberti.build`. PyTorch is loaded only when it is called."""

import time
from dataclasses import dataclass
from typing import Any

from alberti import checkpoint
from alberti.api.fit import FitResult, fit_result, run_folder
from alberti.compression.settings import Goal
from alberti.data import Source
from alberti.errors import CheckFailed
from alberti.files import File
from alberti.messages import shown
from alberti.publishing import rival
from alberti.publishing.summary import build_summary
from alberti.tasks import task_of
from alberti.training.reading import Sources
from alberti.training.settings_file import BUILD_DEFAULTS, resolve_fit


@dataclass(frozen=True)
class BuildResult(FitResult):
    """`scores` are those of the saved model. `speedup` is against ALBERT base in fp32."""

    summary: str
    interval: list[float]  # 95% of the metric; empty, as `scores` is, if no score was measured
    more_labels: dict[str, Any]  # the `gain` expected of twice the rows, and the neediest `labels`
    drop: float  # in points, against the tuned and cut model at full depth in fp32
    speedup: float
    texts_per_second: float
    megabytes: float
    exits: list[dict[str, Any]]


def build(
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
) -> BuildResult:
    """Make a small, fast int8 model from labelled data, and save it in the folder `output`.

    It takes what `fit` does. Its main `options` are `time_budget=`, `max_drop=`, `max_megabytes=`
    and `base=`. `unlabelled` is more text of the same kind, which makes the model faster.
    With `label_names=`, a list, a file or a mapping to descriptions, no row needs a label.
    Raises `CheckFailed`, after saving, if the model loses to a simple baseline.
    """
    started = time.monotonic()
    chosen, reading, goal = resolve_fit(settings, options, Goal, defaults=BUILD_DEFAULTS)
    inputs = [data, valid, unlabelled, chosen.base]
    folder = run_folder(output, inputs, resume=resume, overwrite=overwrite, frontier=True)
    from alberti.pipeline.build import build

    with shown(progress):
        history = build(Sources(data, valid, unlabelled, reading), folder, chosen, goal, started)
    if defeat := rival.defeat(history):
        raise CheckFailed(f"{defeat} The model is in {folder.folder}, to look at and not to ship.")
    result, report = fit_result(folder.folder, history), history["compression"]
    task = task_of(checkpoint.read_description(result.output), str(result.output))
    interval = history["validation"]["metrics"][result.metric]["interval"] if result.scores else []
    figures = ("drop", "speedup", "texts_per_second", "megabytes", "exits")
    return BuildResult(
        **vars(result),
        summary=build_summary(history, task, result.output),
        interval=interval,
        more_labels=history.get("more_labels", {}),
        **{name: report[name] for name in figures},
    )
