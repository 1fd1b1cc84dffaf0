"""The public data sets, and scoring a model on one beside the task's simple rivals."""

import random
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from common import DATA

import alberti
from alberti.data import ReadOptions, read_labelled
from alberti.training.job import Job
from alberti.training.rivals import baseline_answers
from alberti.training.split import Split

RESAMPLES = 300

Rows = list[tuple[str, str]]


class DataSet(NamedTuple):
    train: Path
    scored: Path
    metric: str

    @property
    def files(self) -> tuple[Path, Path]:
        return self.train, self.scored


def glue(name: str, metric: str) -> DataSet:
    return DataSet(DATA / name / "train.tsv", DATA / name / "dev.tsv", metric)


def squad(version: str) -> DataSet:
    folder = DATA / "squad"
    return DataSet(folder / f"train-v{version}.json", folder / f"eval-v{version}.json", "f1")


DATA_SETS = {
    "sst2": glue("sst2", "accuracy"),
    "cola": glue("cola", "matthews"),
    "stsb": glue("stsb", "spearman"),
    "mrpc": glue("mrpc", "accuracy"),
    "rte": glue("rte", "accuracy"),
    "goemotions": glue("goemotions", "micro_f1"),
    "banking77": DataSet(DATA / "banking77/train.csv", DATA / "banking77/test.csv", "accuracy"),
    "wnut17": DataSet(DATA / "wnut17/wnut17train.conll", DATA / "wnut17/emerging.dev.conll", "f1"),
    "squad1": squad("1.1"),
    "squad2": squad("2.0"),
    "race": DataSet(DATA / "race/train", DATA / "race/dev", "accuracy"),
}


def labelled(path: Path) -> Rows:
    return [(row.text, str(row.label)) for row in read_labelled(path).examples]


def scored(model: alberti.Predictor, data: DataSet, sample: int | None = None) -> dict[str, Any]:
    """The score with its 95% bootstrap interval, on all scored rows or on a sample of them."""
    task = model.task
    train, examples = (task.read(path, ReadOptions()).examples for path in data.files)
    if sample:
        examples = random.Random(0).sample(list(examples), sample)
    answers = model.predict(examples)
    draws = np.random.default_rng(0).integers(len(examples), size=(RESAMPLES, len(examples)))
    resampled = [
        task.score([examples[i] for i in rows], [answers[i] for i in rows])[data.metric]
        for rows in draws
    ]
    job = Job.of("", model.stored(), Split.holding_out(train, examples, task=task))
    rivals = baseline_answers(job, len(examples))
    scores = task.score(examples, answers)
    return {
        "score": scores[data.metric],
        "interval": np.percentile(resampled, [2.5, 97.5]).tolist(),
        "examples": len(examples),
        "metrics": {k: v for k, v in scores.items() if isinstance(v, float) or "answerable" in k},
        **{rival: task.score(examples, given)[data.metric] for rival, given in rivals.items()},
    }
