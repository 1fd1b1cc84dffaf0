"""`alberti.evaluate`."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from alberti.api.options import ModelOrPredictor, output_file, split_options
from alberti.data import Example, Source, write_table
from alberti.tasks import Answer, AnswerOptions, Task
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

    `errors` names a table to write the wrong answers to, the most confident first. `options`
    are those of `load`, and those that say how to read the data.
    """
    path = output_file(errors, data) if errors else None
    predictor, reading = split_options(model, options)
    task = predictor.task
    dataset = task.read(data, reading)
    task.check(dataset)
    examples, lengths = dataset.examples, LengthReport(task.max_length)
    rows = predictor.rows(examples, lengths=lengths)
    answers = [task.answer(*row, AnswerOptions()) for row in rows]
    if task.is_constant(examples, answers):
        log.warning("The model gave one answer for every row, so these scores show no skill.")
    if path:
        _write_errors(path, task, examples, answers)
    skipped = sum(map(len, dataset.skipped.values()))
    counts = {"skipped": skipped, **lengths.counts()}
    return {"examples": len(examples), **task.score(examples, answers), **counts}


def _write_errors(
    path: Path, task: Task, examples: Sequence[Example], answers: Sequence[Answer]
) -> None:
    wrong = [
        (e, a.to_dict()) for e, a in zip(examples, answers, strict=True) if not task.is_right(e, a)
    ]
    wrong.sort(key=lambda entry: -entry[1].get("score", 0))
    given = ["row", "text", *["pair"] * (examples[0].pair is not None), "label"]
    names = [name if name == "score" else f"predicted_{name}" for name in answers[0].to_dict()]
    with write_table(path, [*given, *names]) as write:
        for example, answer in wrong:
            write([*(getattr(example, name) for name in given), *answer.values()])
