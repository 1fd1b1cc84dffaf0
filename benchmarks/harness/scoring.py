"""Scoring a model of any task beside that task's best simple rival."""

from pathlib import Path
from typing import Any

import alberti
from alberti.data import ReadOptions
from alberti.training.job import Job
from alberti.training.rivals import baseline_answers
from alberti.training.split import Split

from harness.data import DataSet


def scored(folder: Path, data: DataSet) -> dict[str, Any]:
    """The score with its 95% interval. The rivals learn from the whole training file."""
    model = alberti.load(folder, threads=1)
    found, task = alberti.evaluate(model, data.scored), model.task
    train, rows = (task.read(path, ReadOptions()).examples for path in (data.train, data.scored))
    job = Job.of("", model.stored(), Split.holding_out(train, rows, task=task))
    rivals = {
        name: task.score(rows, answers)[data.metric]
        for name, answers in baseline_answers(job, len(rows)).items()
    }
    return {
        "score": found[data.metric],
        "interval": found["intervals"][data.metric],
        "rows": found["examples"],
        "rivals": rivals,
    }
