"""What `fit` reaches on public data, in fp32 and in int8, in at most 40 minutes of two cores each.

    python benchmarks/accuracy.py [RUN ...]

Validation rows come out of the training file. The scored file is read only at the end, so it
chooses nothing. Runs already in `results/` are not repeated, and an interrupted one resumes.
"""

import sys
from typing import Any, NamedTuple

import numpy as np
from common import BERT, CACHE, DATA, save, saved, tuned

import alberti
from alberti.checkpoint import read_description
from alberti.data import ReadOptions

RESAMPLES = 300


class Run(NamedTuple):
    train: str
    scored: str
    metric: str
    settings: dict[str, Any]


def glue(name: str, metric: str, /, **settings: Any) -> Run:
    return Run(f"{name}/train.tsv", f"{name}/dev.tsv", metric, settings)


def squad(version: str, **settings: Any) -> Run:
    return Run(f"squad/train-v{version}.json", f"squad/eval-v{version}.json", "f1", settings)


RUNS = {
    "sst2": glue("sst2", "accuracy"),
    "wnut17": Run(
        "wnut17/wnut17train.conll", "wnut17/emerging.dev.conll", "f1", {"epochs": 2, "lr": 4e-5}
    ),
    "squad1": squad("1.1", max_steps=300, batch_size=8, lr=4e-5),
    "cola": glue("cola", "matthews", metric="matthews", epochs=3),
    "stsb": glue("stsb", "spearman", epochs=1),
    "mrpc": glue("mrpc", "accuracy", metric="accuracy", epochs=2),
    "rte": glue("rte", "accuracy", metric="accuracy", epochs=3),
    "banking77": Run(
        "banking77/train.csv", "banking77/test.csv", "accuracy", {"epochs": 3, "lr": 4e-5}
    ),
    "goemotions": glue("goemotions", "micro_f1", metric="micro_f1", max_steps=900, lr=3e-5),
    "squad2": squad("2.0", max_steps=300, batch_size=8, lr=3e-5),
    "race": Run(
        "race/train",
        "race/dev",
        "accuracy",
        {"max_steps": 90, "batch_size": 4, "max_length": 256, "time_budget": "80m"},
    ),
    "sst2-bert": glue("sst2", "accuracy", base=BERT),
    "mrpc-bert": glue("mrpc", "accuracy", metric="accuracy", epochs=2, base=BERT),
}


def scored(model: alberti.Predictor, run: Run) -> dict[str, Any]:
    """The score with its 95% bootstrap interval, beside those of the task's simple rivals."""
    task = model.task
    train, examples = (task.read(DATA / name, ReadOptions()).examples for name in run[:2])
    answers = model.predict(examples)
    draws = np.random.default_rng(0).integers(len(examples), size=(RESAMPLES, len(examples)))
    resampled = [
        task.score([examples[i] for i in rows], [answers[i] for i in rows])[run.metric]
        for rows in draws
    ]
    rivals = {} if model.int8 else task.baselines(train, examples)
    return {
        "score": task.score(examples, answers)[run.metric],
        "interval": np.percentile(resampled, [2.5, 97.5]).tolist(),
        **{name: task.score(examples, given)[run.metric] for name, given in rivals.items()},
    }


def measure(name: str) -> dict[str, Any]:
    run, folder, small = RUNS[name], CACHE / name, CACHE / f"{name}-int8"
    record = tuned(name, DATA / run.train, **run.settings)
    rows = read_description(folder).history["data"]["training_rows"]
    seen = record["training"]["steps"] * run.settings.get("batch_size", 16)
    found = {
        "metric": run.metric,
        "rows": min(rows, seen),
        "core_minutes": record["core_seconds"] / 60,
        "fp32": scored(alberti.load(folder), run),
    }
    try:
        report = alberti.quantize(folder, DATA / run.train, small, overwrite=True)
    except alberti.CheckFailed as refusal:
        return found | {"int8": str(refusal)}
    facts = ("agreement", "per_token_scales", "float_products", "speedup", "int8_megabytes")
    int8 = scored(alberti.load(small), run) | {fact: getattr(report, fact) for fact in facts}
    return found | {"int8": int8, "megabytes": report.original_megabytes}


if __name__ == "__main__":
    for name in sys.argv[1:] or RUNS:
        if name not in saved("accuracy"):
            save("accuracy", {name: measure(name)})
