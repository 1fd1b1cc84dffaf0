"""`alberti.evaluate`."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from alberti import checkpoint
from alberti.api.options import ModelOrPredictor, output_file, split_options
from alberti.data import Dataset, Example, Source, write_table
from alberti.data.holdout import fingerprint
from alberti.engine import Predictor
from alberti.tasks import Answer, Task, no_head
from alberti.tasks.lengths import LengthReport

log = logging.getLogger("alberti")


def evaluate(
    model: ModelOrPredictor,
    data: Source,
    *,
    errors: str | os.PathLike[str] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """The task's metrics on labelled data, as fractions, beside the count `examples`.

    `errors` names a table to write the wrong answers to, the worst first. `options`
    are those of `load`, and those that say how to read the data.
    """
    predictor, reading = split_options(model, options)
    path = output_file(errors, data, model=predictor.folder) if errors else None
    task = predictor.task
    if predictor.assumed:
        raise no_head(predictor.name)
    dataset = task.read(data, reading)
    task.check(dataset)
    _warn_of_seen_rows(predictor, dataset)
    examples, lengths = dataset.examples, LengthReport(task.max_length)
    rows = predictor.rows(examples, lengths=lengths)
    answers = [predictor.answer(row) for row in rows]
    if task.is_constant(examples, answers):
        log.warning("The model gave one answer for every row, so these scores show no skill.")
    if path:
        _write_errors(path, task, examples, answers)
    skipped = sum(map(len, dataset.skipped.values()))
    counts: dict[str, float] = {"skipped": skipped, **lengths.counts()}
    if getattr(answers[0], "depth", None) is not None:
        counts["mean_depth"] = fmean(answer.depth for answer in answers)
    return {"examples": len(examples), **task.score(examples, answers), **counts}


def _warn_of_seen_rows(predictor: Predictor, dataset: Dataset) -> None:
    split, hashes = checkpoint.read_split(predictor.folder), [*map(fingerprint, dataset.examples)]
    for side, use in (("train", "trained the model"), ("valid", "chose or calibrated the model")):
        if count := sum(digest in split[side] for digest in hashes):
            log.warning(
                f"{count:,} of the {len(hashes):,} rows of {dataset.name} {use}, "
                "so they flatter its scores."
            )


def _write_errors(
    path: Path, task: Task, examples: Sequence[Example], answers: Sequence[Answer]
) -> None:
    wrong = [row for row in zip(examples, answers, strict=True) if not task.is_right(*row)]
    wrong.sort(key=lambda row: -task.gravity(*row))
    extra = [name for name in ("pair", "options") if any(getattr(e, name) for e in examples)]
    given = ["row", "text", *extra]
    fields = list(answers[0].to_dict())
    names = [name if name == "score" else f"predicted_{name}" for name in fields]
    with write_table(path, [*given, "label", *names]) as write:
        for example, answer in wrong:
            cells = [getattr(example, name) for name in given]
            write([*cells, task.shown_truth(example), *map(answer.to_dict().get, fields)])
