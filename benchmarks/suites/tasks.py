"""`build` on tags, pairs, scores, sets of labels, questions and Chinese, and on ALBERT itself."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import alberti
from alberti import checkpoint
from alberti.data import ReadOptions

import peers
from harness import data
from harness.cache import budget, history, trained
from harness.paths import ALBERT
from harness.scoring import scored
from harness.timing import THREADS, by_length, characters, race
from suites import for_each

TIMED_CHARACTERS = 100_000
EVERY = {peers.STOCK_ALBERT: 8}  # It is slow, and gets a sample of the texts.


class Work(NamedTuple):
    data: Callable[[], data.DataSet]
    minutes: int
    base: str = "auto"


ENGLISH = {
    "wnut17": Work(lambda: data.WNUT17, 10),
    "mrpc": Work(lambda: data.MRPC, 10),
    "stsb": Work(lambda: data.STSB, 10),
    "goemotions": Work(lambda: data.GOEMOTIONS, 20),
    "squad1": Work(lambda: data.SQUAD1, 3),
    "cola": Work(lambda: data.COLA, 20),
    "sst2-albert": Work(lambda: data.SST2, 20, ALBERT),
}
CHINESE = {  # Stock ALBERT cannot read these, so they are not timed against it.
    "chnsenticorp": Work(data.chnsenticorp, 3),
    "lcqmc": Work(data.lcqmc, 3),
    "cmrc": Work(data.cmrc, 3),
}
WORKS = ENGLISH | CHINESE


def train(name: str) -> Path:
    work = WORKS[name]
    own = work.data()
    options = {"base": work.base, "metric": own.metric, "time_budget": budget(work.minutes)}
    return trained(f"tasks-{name}", alberti.build, own.train, **options)


def score(name: str) -> dict[str, Any]:
    folder = train(name)
    made = history(folder)
    return scored(folder, WORKS[name].data()) | {
        "model": made["compression"]["model"],
        "megabytes": checkpoint.megabytes(folder),
        "own_score": made["compression"]["score"],
        "expected_drop": made["compression"]["drop"],
        "training_seconds": made["training"]["seconds"],
    }


def speeds(name: str) -> dict[str, Any]:
    """On an even sample of the scored file's lengths."""
    model = alberti.load(train(name), threads=THREADS)
    rows = model.task.read(WORKS[name].data().scored, ReadOptions()).examples
    texts = by_length([row.text if row.pair is None else (row.text, row.pair) for row in rows])
    timed = texts[:: max(1, sum(map(characters, texts)) // TIMED_CHARACTERS)]
    stock = peers.stock_albert(timed, windows=model.task.name == "qa")
    return race({peers.STOCK_ALBERT: stock, "build": model.predict}, timed, every=EVERY)


PARTS = for_each(WORKS, train=train, score=score) | for_each(ENGLISH, time=speeds)
