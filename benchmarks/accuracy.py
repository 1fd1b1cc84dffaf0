"""What `fit` reaches on public data, in fp32 and in int8, in at most 40 minutes of one core each.

    python benchmarks/accuracy.py [RUN ...] [speeds]

Validation rows come out of the training file. The scored file is read only at the end, so it
chooses nothing. Runs already in `results/` are not repeated, and an interrupted one resumes.
"""

import random
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from common import BERT, CACHE, DATA, THREADS, save, saved, tuned

import alberti
from alberti.checkpoint import read_description
from alberti.data import ReadOptions

RESAMPLES = 300
SAMPLED = {"goemotions": 1500, "squad2": 400, "race": 160}  # of the scored file's rows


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
    "sst2": glue("sst2", "accuracy", epochs=1),
    "wnut17": Run(
        "wnut17/wnut17train.conll", "wnut17/emerging.dev.conll", "f1", {"epochs": 2, "lr": 4e-5}
    ),
    "squad1": squad("1.1", batch_size=8, lr=4e-5, time_budget="20m"),
    "cola": glue("cola", "matthews", metric="matthews", epochs=2),
    "stsb": glue("stsb", "spearman", epochs=1),
    "mrpc": glue("mrpc", "accuracy", metric="accuracy", epochs=1),
    "rte": glue("rte", "accuracy", metric="accuracy", epochs=1, base=CACHE / "stsb"),
    "banking77": Run(
        "banking77/train.csv", "banking77/test.csv", "accuracy", {"epochs": 1, "lr": 4e-5}
    ),
    "goemotions": glue("goemotions", "micro_f1", metric="micro_f1", max_steps=250, lr=3e-5),
    "squad2": squad("2.0", base=CACHE / "squad1", batch_size=8, lr=3e-5, time_budget="8m"),
    "race": Run(
        "race/train",
        "race/dev",
        "accuracy",
        {"batch_size": 4, "max_length": 256, "time_budget": "9m"},
    ),
    "sst2-bert": glue("sst2", "accuracy", epochs=1, base=BERT),
    "mrpc-bert": glue("mrpc", "accuracy", metric="accuracy", epochs=1, base=BERT),
}


def scored(model: alberti.Predictor, name: str) -> dict[str, Any]:
    """The score with its 95% bootstrap interval, beside those of the task's simple rivals."""
    task, run = model.task, RUNS[name]
    train, examples = (task.read(DATA / part, ReadOptions()).examples for part in run[:2])
    if name in SAMPLED:
        examples = random.Random(0).sample(list(examples), SAMPLED[name])
    answers = model.predict(examples)
    draws = np.random.default_rng(0).integers(len(examples), size=(RESAMPLES, len(examples)))
    resampled = [
        task.score([examples[i] for i in rows], [answers[i] for i in rows])[run.metric]
        for rows in draws
    ]
    rivals = {} if model.int8 else task.baselines(train, examples)
    scores = task.score(examples, answers)
    return {
        "score": scores[run.metric],
        "interval": np.percentile(resampled, [2.5, 97.5]).tolist(),
        "examples": len(examples),
        "metrics": {key: value for key, value in scores.items() if isinstance(value, float)},
        **{rival: task.score(examples, given)[run.metric] for rival, given in rivals.items()},
    }


def measure(name: str) -> dict[str, Any]:
    run, folder, small = RUNS[name], CACHE / name, CACHE / f"{name}-int8"
    if isinstance(base := run.settings.get("base"), Path):  # another run's model
        tuned(base.name, DATA / RUNS[base.name].train, **RUNS[base.name].settings)
    record = tuned(name, DATA / run.train, **run.settings)
    rows = read_description(folder).history["data"]["training_rows"]
    seen = record["training"]["steps"] * run.settings.get("batch_size", 16)
    found = {
        "metric": run.metric,
        "rows": min(rows, seen),
        "core_minutes": record["core_seconds"] / 60,
        "fp32": scored(alberti.load(folder), name),
    }
    try:
        report = alberti.quantize(folder, DATA / run.train, small, overwrite=True)
    except alberti.CheckFailed as refusal:
        return found | {"int8": str(refusal)}
    facts = ("agreement", "per_token_scales", "float_products", "speedup", "int8_megabytes")
    int8 = scored(alberti.load(small), name) | {fact: getattr(report, fact) for fact in facts}
    return found | {"int8": int8, "megabytes": report.original_megabytes}


def speeds() -> dict[str, Any]:
    """ALBERT and BERT by turns, on texts of the scored files. It needs a quiet machine."""
    import peers

    found = {}
    for data in ("sst2", "mrpc"):
        names = [f"{data}{base}{kind}" for base in ("", "-bert") for kind in ("", "-int8")]
        models = {
            n: alberti.load(CACHE / n, threads=THREADS) for n in names if (CACHE / n).exists()
        }
        examples = models[data].task.read(DATA / RUNS[data].scored, ReadOptions()).examples
        runtimes = {name: model.predict for name, model in models.items()}
        found |= peers.race(runtimes, examples[: 216 if data == "sst2" else 108], 2)[0]
    return found


if __name__ == "__main__":
    for name in sys.argv[1:] or [*RUNS, "speeds"]:
        if name not in saved("accuracy"):
            save("accuracy", {name: speeds() if name == "speeds" else measure(name)})
