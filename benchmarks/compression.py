"""What `compress` gains, on data that it never saw, against the teacher's stock ONNX export.

    python benchmarks/compression.py [SEARCH ...] [STUDENT ...] [speeds:TEACHER ...]

Teachers come from `fit`. A search has a time budget, so it needs its cores to itself; `speeds`
needs a quiet machine. An interrupted search resumes.
"""

import pickle
import random
import sys
import time
from collections import defaultdict
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import peers
from accuracy import RUNS
from common import CACHE, TEACHER, THREADS, save, saved, tuned
from public_data import DATA_SETS

import alberti
from alberti import checkpoint
from alberti.analysis.resampling import difference_interval, resampled_scores
from alberti.compression import ngrams
from alberti.data import Example, ReadOptions

TIMED_TOKENS, SCORED_QUESTIONS, PARTS = 22_000, 300, 3
REPORTED = ("model", "student", "examples", "drop", "margin", "interval", "verdict", "frontier")


class Search(NamedTuple):
    teacher: str
    goal: dict[str, Any]
    exit_zero: bool = True


SEARCHES = {
    "sst2": Search("sst2", {"time_budget": "20m"}),
    "sst2-none": Search("sst2", {"time_budget": "5m", "student": "none"}),
    "sst2-none-no-ngrams": Search("sst2", {"time_budget": "5m", "student": "none"}, False),
    "banking77": Search("banking77", {"time_budget": "8m"}),
    "wnut17": Search("wnut17", {"time_budget": "6m"}),
    "cola": Search("cola", {"time_budget": "4m"}),
    "mrpc": Search("mrpc", {"time_budget": "7m"}),
    "squad1": Search("squad1", {"time_budget": "8m"}),
}
# Teachers that train for less time than in `accuracy.py`.
SHORTER = {
    "wnut17": {"epochs": 1},
    "cola": {"epochs": 1},
    "mrpc": {"epochs": None, "max_steps": 100},
    "squad1": {"max_steps": 100},
}
# By hand, from the ready SST-2 teacher and in the same time. The two do the same matrix work.
STUDENTS: dict[str, dict[str, Any]] = {
    "4-passes": {"layers": 4},
    "6-pruned-passes": {"layers": 6, "ffn_size": 2048, "heads": 8},
}
STUDENT_BUDGET = "5m"


def as_input(example: Example) -> Any:
    return example.text if example.pair is None else (example.text, example.pair)


def teacher_of(name: str) -> Path:
    folder = f"{name}-short" if name in SHORTER else name
    tuned(folder, DATA_SETS[name].train, **RUNS[name] | SHORTER.get(name, {}))
    return CACHE / folder


def scored_rows(name: str, model: alberti.Predictor) -> list[Example]:
    rows = list(model.task.read(DATA_SETS[name].scored, ReadOptions()).examples)
    return random.Random(0).sample(rows, SCORED_QUESTIONS) if name == "squad1" else rows


def teachers_answers(name: str, teacher: alberti.Predictor, rows: list[Example]) -> list[Any]:
    if not (note := CACHE / f"{name}.answers").exists():
        note.write_bytes(pickle.dumps(teacher.predict(rows)))
    return pickle.loads(note.read_bytes())


def by_exit(model: alberti.Predictor, rows: list[Example], answers: list[Any]) -> dict[int, Any]:
    """Each exit's share of the rows, and its mean score beside its accuracy."""
    groups = defaultdict(list)
    for row, answer in zip(rows, answers, strict=True):
        if getattr(answer, "depth", None) is not None:
            groups[answer.depth].append((answer.score, model.task.is_right(row, answer)))
    return {
        depth: {"share": len(own) / len(rows)}
        | dict(zip(("mean score", "accuracy"), np.mean(own, 0).tolist(), strict=True))
        for depth, own in sorted(groups.items())
    }


def search(name: str) -> dict[str, Any]:
    (source, goal, has_exit_zero), fast = SEARCHES[name], CACHE / f"{name}-fast"
    teacher, data = teacher_of(source), DATA_SETS[source]
    goal, clock = goal | {"metric": data.metric}, time.monotonic()
    with nullcontext() if has_exit_zero else mock.patch.object(ngrams, "MOST_MEGABYTES", 0):
        report = alberti.compress(teacher, data.train, fast, resume=True, **goal)
    minutes, original = (time.monotonic() - clock) / 60, alberti.load(teacher)
    rows = scored_rows(source, original)
    answers = {e: alberti.load(fast, engine=e).predict(rows) for e in ("onnx", "native")}
    given = answers | {"teacher": teachers_answers(source, original, rows)}
    scores = {
        k: resampled_scores(original.task, rows, own)[data.metric] for k, own in given.items()
    }
    return goal | {
        "minutes": minutes,
        "examples": len(rows),
        "scores": {k: score.value for k, score in scores.items()},
        "drop_interval": difference_interval(scores["teacher"], scores["native"]),
        "megabytes": checkpoint.megabytes(fast),
        "exits": by_exit(original, rows, answers["native"]),
        "report": {key: report.get(key) for key in REPORTED},
    }


def student(name: str) -> dict[str, Any]:
    train, dev = DATA_SETS["sst2"].files
    settings = STUDENTS[name] | {"time_budget": STUDENT_BUDGET}
    result = alberti.distill(TEACHER, train, CACHE / name, resume=True, **settings)
    if not (small := CACHE / f"{name}-int8").exists():
        alberti.quantize(result.output, train, small, min_agreement=0.95)
    return settings | {
        "steps_of_the_last_stage": result.training["steps"],
        "score": alberti.evaluate(small, dev)["accuracy"],
        "megabytes": checkpoint.megabytes(small),
    }


def speeds(source: str) -> dict[str, Any]:
    """A teacher's stock export and what was made of it, by turns, on the same rows."""
    teacher, data = teacher_of(source), DATA_SETS[source]
    original = alberti.load(teacher)
    train, dev = (original.task.read(path, ReadOptions()).examples for path in data.files)
    sizes = np.array([item.size for item in original.encode(dev)])
    tokens = TIMED_TOKENS if source in ("sst2", "banking77") else TIMED_TOKENS // 3
    timed = np.argsort(sizes, kind="stable")[:: max(1, round(sizes.sum() / tokens))]
    count = 72 if sizes.mean() < 50 else 24
    practice = peers.practice([*map(as_input, train)], len(timed), count)
    runtimes: dict[str, peers.Runtime] = {"onnx export": peers.stock_export(teacher, practice)}
    for name in (name for name, own in SEARCHES.items() if own.teacher == source):
        for engine in ("onnx", "native"):
            model = alberti.load(CACHE / f"{name}-fast", threads=THREADS, engine=engine)
            runtimes[f"{name}, {engine}"] = model.predict
    texts = [as_input(dev[row]) for row in timed]
    found, _ = peers.race(runtimes, texts, min(len(texts) // PARTS, count * 2 // 3), PARTS)
    return peers.with_ratios(found, "onnx export")


if __name__ == "__main__":
    parts = {name: partial(search, name) for name in SEARCHES}
    parts |= {name: partial(student, name) for name in STUDENTS}
    parts |= {f"speeds:{own.teacher}": partial(speeds, own.teacher) for own in SEARCHES.values()}
    for part in sys.argv[1:] or [part for part in parts if part not in saved("compression")]:
        save("compression", {part: parts[part]()})
