"""`build` on tags, pairs, scores, sets of labels and questions, and on ALBERT's own weights.

    python benchmarks/tasks.py [train:SET ...] [score:SET ...]

`train` takes one core, and resumes. `score` times the model and stock ALBERT by turns on two
threads, and needs a quiet machine.
"""

import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

import peers
from common import BASE, CACHE, DATA, TEACHER, THREADS, save
from public_data import DATA_SETS, DataSet, scored

import alberti
from alberti import checkpoint
from alberti.data import ReadOptions

HELD_OUT = 5  # one of CMRC's passages in this many
TIMED_CHARACTERS, STOCK_EVERY = 100_000, 8  # Stock ALBERT gets only every eighth timed text.
STOCK = "stock ALBERT"


class Work(NamedTuple):
    data: str
    minutes: int
    base: str = "auto"


WORKS = {
    "wnut17": Work("wnut17", 30),
    "mrpc": Work("mrpc", 30),
    "stsb": Work("stsb", 30),
    "goemotions": Work("goemotions", 20),
    "squad1": Work("squad1", 10),
    "cmrc": Work("cmrc", 10),
    "sst2-albert": Work("sst2", 20, BASE),
    "cola": Work("cola", 20, BASE),
}


def cmrc() -> DataSet:
    """The trial file, parted by passage. A few misquoted answers are left out of training."""
    articles = json.loads((DATA / "zh/cmrc2018_trial.json").read_text(encoding="utf-8"))["data"]
    passages = [passage for article in articles for passage in article["paragraphs"]]
    parts = DataSet(CACHE / "cmrc-train.json", CACHE / "cmrc-dev.json", "f1")
    for path, is_scored in zip(parts.files, (False, True), strict=True):
        own = [
            each | {"qas": [q for q in each["qas"] if q["answers"][0]["text"] in each["context"]]}
            for number, each in enumerate(passages)
            if (number % HELD_OUT == 0) == is_scored
        ]
        path.write_text(json.dumps({"data": [{"paragraphs": own}]}))
    return parts


def data_set(name: str) -> DataSet:
    return cmrc() if name == "cmrc" else DATA_SETS[name]


def train(name: str) -> Path:
    work, folder = WORKS[name], CACHE / f"tasks-{name}"
    data, budget = data_set(work.data), f"{work.minutes}m"
    options = {"base": work.base, "metric": data.metric, "threads": 1, "resume": True}
    return alberti.build(data.train, folder, time_budget=budget, **options).output


def score(name: str) -> dict[str, Any]:
    """Stock ALBERT's speed does not depend on its head, so the ready SST-2 model stands for it."""
    data, folder = data_set(WORKS[name].data), CACHE / f"tasks-{name}"
    model, history = (
        alberti.load(folder, threads=THREADS),
        checkpoint.read_description(folder).history,
    )
    examples = model.task.read(data.scored, ReadOptions()).examples
    texts = [e.text if e.pair is None else (e.text, e.pair) for e in examples]
    texts.sort(key=lambda text: len("".join(text)))
    timed = texts[:: max(1, sum(len("".join(text)) for text in texts) // TIMED_CHARACTERS)]
    runtimes: dict[str, Any] = {"build": model.predict}
    if name != "cmrc":  # English ALBERT cannot read it.
        practice = peers.practice(timed, len(timed), 24)
        runtimes[STOCK] = peers.stock_export(TEACHER, practice, windows=model.task.name == "qa")
    speeds = peers.race(runtimes, timed, 4, 3, {STOCK: STOCK_EVERY})[0]
    config, report = model.config, history["compression"]
    return scored(model, data) | {
        "speed": peers.with_ratios(speeds, STOCK) if STOCK in speeds else speeds,
        "model": report["model"],
        "shape": [len(config.passes), config.ffn_size, config.heads],
        "megabytes": checkpoint.megabytes(folder),
        "own_score": report["score"],
        "expected_drop": report["drop"],
        "minutes": WORKS[name].minutes,
        "training_seconds": history["training"]["seconds"],
    }


if __name__ == "__main__":
    for part in sys.argv[1:] or [f"{job}:{name}" for job in ("train", "score") for name in WORKS]:
        job, _, name = part.partition(":")
        if job == "train":
            print(train(name))
        else:
            save("tasks", {name: score(name)})
