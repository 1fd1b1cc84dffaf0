"""`alberti.evaluate`."""

import logging
import os
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from alberti import checkpoint
from alberti.analysis.abstaining import check_abstains
from alberti.analysis.comparison import in_spelling_of
from alberti.analysis.evaluation import Answered, plan_scoring, report
from alberti.analysis.plot import check_plot, plot_curve
from alberti.analysis.settings import EvaluateOptions
from alberti.api.options import ModelOrPredictor, output_file, split_options
from alberti.data import Dataset, Example, Source, write_table
from alberti.data.holdout import fingerprint
from alberti.engine import Predictor
from alberti.errors import CheckFailed, ModelError, UsageError
from alberti.options import build
from alberti.tasks import Answer, AnswerOptions, Task, no_head
from alberti.tasks.lengths import LengthReport

log = logging.getLogger("alberti")

# The others, such as `depth`, are for the new model alone, so that it can be compared with itself.
FOR_BOTH_MODELS = ("device", "task", "truncate", "pooling")
WARM_UP_ROWS = 4


def evaluate(
    model: ModelOrPredictor,
    data: Source,
    *,
    errors: str | os.PathLike[str] | None = None,
    min_score: float | None = None,
    target_precision: float | None = None,
    plot: str | os.PathLike[str] | None = None,
    against: ModelOrPredictor | None = None,
    max_drop: float | None = None,
    metric: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """The task's metrics on labelled data, as fractions, with their 95% `intervals`.

    `errors` names a table to write the wrong answers to, the worst first.

    `min_score` adds the `coverage` and `precision` of the answers that reach it, and
    `target_precision` finds that threshold. `plot` names a picture of the two.

    `against` is an older model to compare with by `metric`. If that falls by more than `max_drop`
    points, or the target cannot be met, `CheckFailed` is raised, with the report as its `result`.

    `options` are those of `load`, and those that say how to read the data.
    """
    asked = {"min_score": min_score, "target_precision": target_precision}
    [asked] = build([EvaluateOptions], asked | {"max_drop": max_drop, "metric": metric})
    if against is None and (max_drop is not None or metric):
        raise UsageError("--max-drop and --metric are for a comparison. Add --against MODEL.")
    if plot and not asked.abstains:
        raise UsageError(
            "--plot shows what abstaining buys. Add --target-precision or --min-score."
        )
    predictor, reading = split_options(model, options)
    if predictor.assumed:
        raise no_head(predictor.name)
    if asked.abstains:
        check_abstains(predictor.task)
    rival = None if against is None else _rival(against, predictor, options)
    folders = [each.folder for each in (predictor, rival) if each]
    errors_path, plot_path = (_output(name, data, folders) for name in (errors, plot))
    if plot_path:
        check_plot(plot_path)

    task = predictor.task
    rival_task = in_spelling_of(task, rival.task) if rival else None
    dataset = task.with_labels(rival_task.labels if rival_task else ()).read(data, reading)
    scoring = plan_scoring(task, rival_task, dataset, asked)
    lengths = LengthReport(task.max_length)
    new = _answered(predictor, task, dataset, lengths, timed=rival is not None)
    old = _answered(rival, rival_task, dataset, None, timed=True) if rival and rival_task else None
    found, failures = report(scoring, dataset.examples, new, old, asked)

    skipped = sum(map(len, dataset.skipped.values()))
    found = {"examples": len(dataset.examples), **found, "skipped": skipped, **lengths.counts()}
    if getattr(new.answers[0], "depth", None) is not None:
        found["mean_depth"] = fmean(answer.depth for answer in new.answers)
    if errors_path:
        _write_errors(errors_path, scoring.whole, dataset.examples, new.answers)
    if plot_path:
        plot_curve(found, plot_path)
    if failures:
        raise CheckFailed(" ".join(failures), result=found)
    return found


def _rival(against: ModelOrPredictor, new: Predictor, options: dict[str, Any]) -> Predictor:
    shared = {name: value for name, value in options.items() if name in FOR_BOTH_MODELS}
    shared["threads"] = new.threads
    old = against if isinstance(against, Predictor) else Predictor(against, **shared)
    if old.assumed:
        raise no_head(old.name)
    if old.task.name != new.task.name:
        raise ModelError(
            f"{new.name} is for the task {new.task.name} and {old.name} for {old.task.name}, so "
            "they cannot be compared. Give --against a model for the same task."
        )
    return old


def _output(name: str | os.PathLike[str] | None, data: Source, models: list[Path]) -> Path | None:
    """Checked against the data and each of the models."""
    path = None
    for folder in models:
        path = output_file(name, data, model=folder) if name else None
    return path


def _answered(
    predictor: Predictor,
    task: Task,
    dataset: Dataset,
    lengths: LengthReport | None,
    *,
    timed: bool,
) -> Answered:
    _warn_of_seen_rows(predictor, dataset)
    if timed:
        predictor.run(predictor.encode(dataset.examples[:WARM_UP_ROWS]))
    clock = time.perf_counter()
    rows = predictor.rows(dataset.examples, lengths=lengths)
    if task is predictor.task:
        answers = [predictor.answer(row) for row in rows]
    else:  # The old model answers in the new one's spelling of the labels.
        answers = [task.answer(r.example, r.item, r.outputs, AnswerOptions()) for r in rows]
    return Answered(predictor.name, answers, len(answers) / (time.perf_counter() - clock))


def _warn_of_seen_rows(predictor: Predictor, dataset: Dataset) -> None:
    split, hashes = checkpoint.read_split(predictor.folder), [*map(fingerprint, dataset.examples)]
    for side, use in (("train", "trained the model"), ("valid", "chose or calibrated the model")):
        if count := sum(digest in split[side] for digest in hashes):
            log.warning(
                f"{count:,} of the {len(hashes):,} rows of {dataset.name} {use} "
                f"{predictor.name}, so they flatter its scores."
            )


def _write_errors(
    path: Path, task: Task, examples: Sequence[Example], answers: Sequence[Answer]
) -> None:
    wrong = [row for row in zip(examples, answers, strict=True) if not task.is_right(*row)]
    wrong.sort(key=lambda row: -task.severity(*row))
    extra = [name for name in ("pair", "options") if any(getattr(e, name) for e in examples)]
    given = ["row", "text", *extra]
    fields = list(answers[0].to_dict())
    names = [name if name == "score" else f"predicted_{name}" for name in fields]
    with write_table(path, [*given, "label", *names]) as write:
        for example, answer in wrong:
            cells = [getattr(example, name) for name in given]
            write([*cells, task.shown_truth(example), *map(answer.to_dict().get, fields)])
