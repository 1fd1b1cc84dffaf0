"""A loaded model's scores on a labelled file, perhaps beside an older model's."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from alberti import checkpoint
from alberti.analysis.comparison import in_spelling_of
from alberti.analysis.evaluation import Answered, plan_scoring, report
from alberti.analysis.settings import EvaluateOptions
from alberti.data import Dataset, Example, Origin, ReadOptions, Source, write_rows
from alberti.data.copies import fingerprint, trained_on
from alberti.engine import Predictor
from alberti.tasks import Answer, AnswerOptions, Task
from alberti.tasks.lengths import LengthReport

log = logging.getLogger("alberti")

WARM_UP_ROWS = 4


def measure_accuracy(
    new: Predictor,
    old: Predictor | None,
    data: Source,
    reading: ReadOptions,
    asked: EvaluateOptions,
    errors: Path | None,
) -> tuple[dict[str, Any], list[str]]:
    """The report, and a sentence for each check that failed. `errors` gets the wrong answers."""
    task = new.task
    old_task = in_spelling_of(task, old.task) if old else None
    dataset = task.with_labels(old_task.labels if old_task else ()).read(data, reading)
    record = checkpoint.read_split(new.folder)
    scoring = plan_scoring(replace(task, seen=record.entities), old_task, dataset, asked)
    warn_of_picked_rows(dataset)
    warn_of_seen_rows(new.name, record, dataset)
    if old:
        warn_of_seen_rows(old.name, checkpoint.read_split(old.folder), dataset)
    lengths = LengthReport(task.max_length)
    after = _answered(new, task, dataset, lengths, timed=old is not None)
    before = _answered(old, old_task, dataset, None, timed=True) if old and old_task else None
    found, failures = report(scoring, dataset.examples, after, before, asked)
    for caveat in task.caveats(found):
        log.warning(caveat)

    skipped = sum(map(len, dataset.skipped.values()))
    found = {"examples": len(dataset.examples), **found, "skipped": skipped, **lengths.counts()}
    if getattr(after.answers[0], "depth", None) is not None:
        found["mean_depth"] = fmean(answer.depth for answer in after.answers)
    if errors:
        _write_errors(errors, scoring.whole, dataset.examples, after.answers)
    return found, failures


def _answered(
    predictor: Predictor,
    task: Task,
    dataset: Dataset,
    lengths: LengthReport | None,
    *,
    timed: bool,
) -> Answered:
    """Answer every row without abstaining. A saved threshold is applied afterwards."""
    options = AnswerOptions(min_score=0 if task.abstains else None)
    if timed:
        predictor.run(predictor.encode(dataset.examples[:WARM_UP_ROWS]))
    clock = time.perf_counter()
    if task is predictor.task:
        answers = [a for _, a in predictor.answers(dataset.examples, options, lengths=lengths)]
    else:  # The old model answers in the new one's spelling of the labels.
        rows = predictor.rows(dataset.examples, lengths=lengths)
        answers = [task.answer(r.example, r.item, r.outputs, options) for r in rows]
    return Answered(predictor.name, answers, len(answers) / (time.perf_counter() - clock))


def warn_of_seen_rows(name: str, record: checkpoint.SplitRecord, dataset: Dataset) -> None:
    rows = dataset.examples
    trained = sum(trained_on(record, rows))
    held_out = sum(fingerprint(row) in record.valid for row in rows)
    counts = {
        f"trained the model {name}, or are near copies of rows that did": trained,
        f"chose or calibrated the model {name}": held_out,
    }
    for use, count in counts.items():
        if count:
            log.warning(
                f"{count:,} of the {len(rows):,} rows of {dataset.name} "
                f"{use}, so they flatter its scores."
            )


def warn_of_picked_rows(dataset: Dataset) -> None:
    if count := sum(row.origin is Origin.PICKED for row in dataset.examples):
        log.warning(
            f"`suggest` picked {count:,} of the rows of {dataset.name}, mostly for being hard, so "
            "new texts will do better. For a fair sample, label rows from `suggest --random`."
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
    rows = (
        [*(getattr(e, name) for name in given), task.shown_truth(e), *map(a.to_dict().get, fields)]
        for e, a in wrong
    )
    write_rows(path, [*given, "label", *names], rows)
