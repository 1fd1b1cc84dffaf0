"""What `fit` reaches on public data, in fp32 and in int8, in at most 45 minutes of one core each.

    python benchmarks/accuracy.py [RUN ...] [speeds]

Validation rows come out of the training file. The scored file is read only at the end, so it
chooses nothing. Runs already in `results/` are not repeated, and an interrupted one resumes.
"""

import random
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from common import BERT, CACHE, DATA, TEACHER, THREADS, save, saved, sst2, tuned

import alberti
from alberti.checkpoint import megabytes, read_description
from alberti.data import ReadOptions
from alberti.training.finetune.report import baseline_answers
from alberti.training.preparation import Part, Prepared

RESAMPLES = 300
SAMPLED = {"goemotions": 1500, "squad2": 300, "race": 120}  # of the scored file's rows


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
    "squad1": squad("1.1", batch_size=8, lr=4e-5, max_steps=300),
    "cola": glue("cola", "matthews", metric="matthews", epochs=2),
    "stsb": glue("stsb", "spearman", epochs=1),
    "mrpc": glue("mrpc", "accuracy", metric="accuracy", epochs=1),
    "rte": glue("rte", "accuracy", metric="accuracy", epochs=2, base=CACHE / "stsb"),
    "banking77": Run(
        "banking77/train.csv", "banking77/test.csv", "accuracy", {"epochs": 1, "lr": 4e-5}
    ),
    "goemotions": glue("goemotions", "micro_f1", metric="micro_f1", max_steps=200, lr=3e-5),
    "squad2": squad("2.0", base=CACHE / "squad1", batch_size=8, lr=3e-5, time_budget="5m"),
    "race": Run(
        "race/train",
        "race/dev",
        "accuracy",
        {"batch_size": 4, "max_length": 256, "time_budget": "6m"},
    ),
    "sst2-bert": glue("sst2", "accuracy", epochs=1, base=BERT),
    "mrpc-bert": glue("mrpc", "accuracy", metric="accuracy", epochs=1, base=BERT),
}


def tune(name: str) -> dict[str, Any]:
    if isinstance(base := RUNS[name].settings.get("base"), Path):  # another run's model
        tune(base.name)
    return tuned(name, DATA / RUNS[name].train, **RUNS[name].settings)


def scored(model: alberti.Predictor, name: str, *, sampled: bool = True) -> dict[str, Any]:
    """The score with its 95% bootstrap interval, beside those of the task's simple rivals."""
    task, run = model.task, RUNS[name]
    train, examples = (task.read(DATA / part, ReadOptions()).examples for part in run[:2])
    if sampled and name in SAMPLED:
        examples = random.Random(0).sample(list(examples), SAMPLED[name])
    answers = model.predict(examples)
    draws = np.random.default_rng(0).integers(len(examples), size=(RESAMPLES, len(examples)))
    resampled = [
        task.score([examples[i] for i in rows], [answers[i] for i in rows])[run.metric]
        for rows in draws
    ]
    parts = (Part(list(rows), model.encode(rows)) for rows in (train, examples))
    rivals = {} if model.int8 else baseline_answers(Prepared(model.stored(), task, *parts, {}))
    scores = task.score(examples, answers)
    return {
        "score": scores[run.metric],
        "interval": np.percentile(resampled, [2.5, 97.5]).tolist(),
        "examples": len(examples),
        "metrics": {k: v for k, v in scores.items() if isinstance(v, float) or "answerable" in k},
        **{rival: task.score(examples, given)[run.metric] for rival, given in rivals.items()},
    }


def in_fp32(name: str) -> dict[str, Any]:
    run, folder = RUNS[name], CACHE / name
    record = tune(name)
    rows = read_description(folder).history["data"]["training_rows"]
    seen = record["training"]["steps"] * run.settings.get("batch_size", 16)
    return {
        "metric": run.metric,
        "rows": min(rows, seen),
        "core_minutes": record["core_seconds"] / 60,
        "fp32": scored(alberti.load(folder), name),
        "megabytes": megabytes(folder),
    }


def in_int8(name: str) -> Any:
    tune(name)
    small = CACHE / f"{name}-int8"
    try:
        report = alberti.quantize(CACHE / name, DATA / RUNS[name].train, small, overwrite=True)
    except alberti.CheckFailed as refusal:  # a result too
        return str(refusal)
    facts = ("agreement", "per_token_scales", "float_products", "speedup", "int8_megabytes")
    return scored(alberti.load(small), name) | {fact: getattr(report, fact) for fact in facts}


def measure(name: str) -> None:
    if name not in saved("accuracy"):
        save("accuracy", {name: in_fp32(name)})
    if "int8" not in (found := saved("accuracy")[name]) and not name.endswith("bert"):
        save("accuracy", {name: found | {"int8": in_int8(name)}})


def speeds() -> dict[str, Any]:
    """ALBERT and BERT by turns, on SST-2's dev texts. It needs a quiet machine."""
    import peers

    tune("sst2-bert")
    folders = {"albert": TEACHER, "bert": CACHE / "sst2-bert"}  # any tuned weights time alike
    runtimes = {name: alberti.load(path, threads=THREADS).predict for name, path in folders.items()}
    return peers.race(runtimes, [text for text, _ in sst2("dev.tsv")[:216]], 2)[0]


if __name__ == "__main__":
    for name in sys.argv[1:] or [*RUNS, "speeds"]:
        if name == "speeds":
            save("accuracy", {name: speeds()})
        else:
            measure(name)
