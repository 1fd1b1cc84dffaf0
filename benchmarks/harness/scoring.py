"""Scoring a model: of any task beside its simple rivals, or from its logits or its answers."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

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


def accuracy(logits: Sequence[np.ndarray], labels: Sequence[str]) -> float:
    """For a data set whose labels are the indices of the classes, as SST-2's are."""
    return float(np.mean(np.argmax(logits, 1) == np.array(labels, int)))


def mean_depth(model: alberti.Predictor, answers: Sequence[Any]) -> float:
    """How many layers ran for a text, on average."""
    layers = len(model.config.passes)
    return fmean(layers if answer.depth is None else answer.depth for answer in answers)
