"""`alberti.calibrate`."""

from pathlib import Path
from typing import Any

from alberti import checkpoint
from alberti.analysis.calibrate import calibrate_model
from alberti.analysis.settings import EvaluateOptions
from alberti.api.options import split_options
from alberti.checkpoint.output import check_inputs, check_output
from alberti.data import Source
from alberti.errors import UsageError
from alberti.files import File
from alberti.options import build


def calibrate(
    model: checkpoint.Model,
    data: Source,
    output: File,
    *,
    target_precision: float,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Save a copy of a model that answers only where `target_precision` of its answers are right.

    `data` has labelled rows that did not train it. A label that the model lacks marks a row as out
    of scope. Returns the `min_score`, with the `precision` and `coverage` that were measured.

    Raises `CheckFailed`, and writes nothing, if no threshold assures the target. `options` are
    those of `load`, and those that say how to read the data.
    """
    build([EvaluateOptions], {"target_precision": target_precision})  # It checks the value.
    if options.get("min_score") is not None:
        raise UsageError("calibrate finds the min_score itself. Give only target_precision.")
    folder = Path(output).expanduser()
    check_output(folder, overwrite=overwrite)
    predictor, reading = split_options(model, options)
    predictor.check_tuned()
    if not (predictor.task.abstains or predictor.task.classifies):
        raise UsageError(
            f"calibrate does not apply to the task {predictor.task.name}. It is for classify, "
            "multilabel, choice and qa."
        )
    check_inputs(folder, [predictor.folder, data])
    return calibrate_model(predictor, data, reading, target_precision, folder, overwrite=overwrite)
