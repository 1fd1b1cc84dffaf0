"""`alberti.evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from alberti.analysis.abstaining import check_abstains
from alberti.analysis.accuracy import measure_accuracy
from alberti.analysis.plot import check_plot, plot_curve
from alberti.analysis.settings import EvaluateOptions
from alberti.api.options import ModelOrPredictor, output_file, split_options
from alberti.data import Source
from alberti.engine import Predictor
from alberti.errors import CheckFailed, ModelError, UsageError
from alberti.files import File
from alberti.options import build


def evaluate(
    model: ModelOrPredictor,
    data: Source,
    *,
    errors: File | None = None,
    min_score: float | None = None,
    target_precision: float | None = None,
    plot: File | None = None,
    against: ModelOrPredictor | None = None,
    max_drop: float | None = None,
    metric: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """The task's metrics on labelled data, as fractions, with their 95% `intervals`.

    `errors` names a table to write the wrong answers to, the worst first.

    `min_score` adds the `coverage` and `precision` of the answers that reach it, and
    `target_precision` finds that threshold. A calibrated model has its own. `plot` names a picture
    of the two.

    `against` is an older model to compare with by `metric`. If that falls by more than `max_drop`
    points, or the target cannot be met, `CheckFailed` is raised, with the report as its `result`.

    `options` are those of `load`, and those that say how to read the data.
    """
    thresholds = {"min_score": min_score, "target_precision": target_precision}
    [asked] = build([EvaluateOptions], thresholds | {"max_drop": max_drop, "metric": metric})
    if against is None and (max_drop is not None or metric):
        raise UsageError("--max-drop and --metric are for a comparison. Add --against MODEL.")
    predictor, reading = split_options(model, options)
    predictor.check_tuned()
    if asked.abstains:
        check_abstains(predictor.task)
    elif predictor.task.abstains:
        asked = replace(asked, min_score=predictor.task.min_score)
    if plot and not asked.abstains:
        raise UsageError(
            "--plot shows what abstaining buys. Add --target-precision or --min-score."
        )
    old = None if against is None else _older_model(against, predictor, options)
    folders = [each.folder for each in (predictor, old) if each]
    errors_path, plot_path = (_output(name, data, folders) for name in (errors, plot))
    if plot_path:
        check_plot(plot_path)
    found, failures = measure_accuracy(predictor, old, data, reading, asked, errors_path)
    if plot_path:
        plot_curve(found, plot_path)
    if failures:
        raise CheckFailed(" ".join(failures), result=found)
    return found


def _older_model(against: ModelOrPredictor, new: Predictor, options: dict[str, Any]) -> Predictor:
    """Speed settings are the new model's alone, so that it can be compared with itself."""
    for_both = options.keys() & {"device", "task", "truncate", "pooling", "label_names"}
    shared = {name: options[name] for name in for_both} | {"threads": new.threads}
    old = against if isinstance(against, Predictor) else Predictor(against, **shared)
    old.check_tuned()
    if old.task.name != new.task.name:
        raise ModelError(
            f"{new.name} is for the task {new.task.name} and {old.name} for {old.task.name}, so "
            "they cannot be compared. Give --against a model for the same task."
        )
    return old


def _output(name: File | None, data: Source, models: list[Path]) -> Path | None:
    """The path to write to, once it is known to replace neither the data nor any model's file."""
    paths = [output_file(name, data, model=folder) for folder in models if name]
    return paths[0] if paths else None
