"""What `compress` gains, on dev data that it never saw, against the teacher's stock ONNX export.

    python benchmarks/compression.py [SEARCH ...] [STUDENT ...] [speeds:RACE ...]

SST-2 has the ready teacher, and the others are tuned here. A search times models, so it needs its
cores to itself; `speeds` needs a quiet machine. An interrupted search resumes.
"""

import pickle
import random
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import peers
from accuracy import RUNS
from common import CACHE, DATA, TEACHER, THREADS, save, saved, teacher_int8, tuned

import alberti
from alberti import checkpoint
from alberti.compression.estimates import Comparison
from alberti.data import Example, ReadOptions
from alberti.machine import cpu_count

MINILM, RIVAL = "sentence-transformers/all-MiniLM-L6-v2", "MiniLM, stock int8"
TIMED_TOKENS, SCORED_QUESTIONS = 9000, 300
REPORTED = ("model", "megabytes", "drop", "measured_drop", "interval", "verdict", "frontier")


class Search(NamedTuple):
    teacher: str
    goal: dict[str, Any]


SEARCHES = {
    "sst2": Search("sst2", {"time_budget": "20m"}),
    "sst2-minilm": Search("sst2", {"time_budget": "10m", "max_drop": 2, "student": MINILM}),
    "sst2-45m": Search("sst2", {"time_budget": "45m"}),
    "sst2-loose": Search("sst2", {"time_budget": "20m", "max_drop": 4}),
    "banking77": Search("banking77", {"time_budget": "12m"}),
    "wnut17": Search("wnut17", {"time_budget": "6m"}),
    "squad1": Search("squad1", {"time_budget": "10m"}),
}
# Searches of one teacher that are timed together.
RACES = {"sst2": ["sst2", "sst2-minilm"], "sst2-45m": ["sst2-45m", "sst2-loose"]}
RACES |= {name: [name] for name in ("banking77", "wnut17", "squad1")}
# By hand, from the SST-2 teacher and in the same time. The two do the same matrix work.
STUDENTS: dict[str, dict[str, Any]] = {
    "4-passes": {"layers": 4},
    "6-pruned-passes": {"layers": 6, "ffn_size": 2048, "heads": 8},
}
STUDENT_BUDGET = "5m"
SHORTER = {"banking77": {}, "wnut17": {"epochs": 1}, "squad1": {"time_budget": "12m"}}  # than RUNS


def as_input(example: Example) -> Any:
    return example.text if example.pair is None else (example.text, example.pair)


def teacher_of(name: str) -> tuple[Path, Any]:
    """Its folder, and the run that names its data."""
    run = RUNS[name]
    if name not in SHORTER:
        return TEACHER, run
    folder = f"{name}-short" if SHORTER[name] else name
    tuned(folder, DATA / run.train, **run.settings | SHORTER[name])
    return CACHE / folder, run


def levers(fast: Path, **options: Any) -> dict[str, alberti.Predictor]:
    """The same weights, with one lever after another."""
    whole = alberti.load(fast, **options)
    dials: dict[str, dict[str, float]] = {}
    no_exits = {"exit_threshold": 1.0} if whole.config.exit_threshold else {}
    if whole.config.keep < 1:
        dials["without token dropping or exits"] = no_exits | {"keep_tokens": 1}
    if no_exits:
        dials["without exits"] = no_exits
    models = {name: alberti.load(fast, **options, **own) for name, own in dials.items()}
    return models | {"compressed": whole}


def search(name: str) -> dict[str, Any]:
    source, fast = SEARCHES[name].teacher, CACHE / f"{name}-fast"
    teacher, run = teacher_of(source)
    goal = SEARCHES[name].goal | {"metric": run.metric}
    report = alberti.compress(teacher, DATA / run.train, fast, resume=True, **goal)
    original = alberti.load(teacher)
    task = replace(original.task, metric=run.metric)
    dev = list(task.read(DATA / run.scored, ReadOptions()).examples)
    if source == "squad1":
        dev = random.Random(0).sample(dev, SCORED_QUESTIONS)
    if not (note := CACHE / f"{source}.answers").exists():
        note.write_bytes(pickle.dumps(original.predict(dev)))
    theirs, scores = pickle.loads(note.read_bytes()), {}
    for label, model in levers(fast).items():
        both = Comparison(task, dev, theirs, model.predict(dev))
        scores[label] = both.score(both.student)
    return goal | {
        "threads": cpu_count(),
        "examples": len(dev),
        "scores": {"teacher": both.score(theirs), **scores},
        "drop_interval": both.interval(),
        "report": {key: report[key] for key in REPORTED},
    }


def student(name: str) -> dict[str, Any]:
    train, dev = (DATA / part for part in RUNS["sst2"][:2])
    settings = STUDENTS[name] | {"time_budget": STUDENT_BUDGET}
    result = alberti.distill(TEACHER, train, CACHE / name, resume=True, **settings)
    if not (small := CACHE / f"{name}-int8").exists():
        alberti.quantize(result.output, train, small, min_agreement=0.95)
    return settings | {
        "threads": cpu_count(),
        "steps_of_the_last_stage": result.training["steps"],
        "score": alberti.evaluate(small, dev)["accuracy"],
        "megabytes": checkpoint.megabytes(small),
    }


def tuned_rival() -> Path:
    tuned("sst2-rival", DATA / RUNS["sst2"].train, base=MINILM, epochs=2, lr=5e-5)
    return CACHE / "sst2-rival"


def rival(practice: list[Any], dev: list[Example]) -> tuple[peers.Peer, dict[str, float]]:
    """MiniLM, tuned and in stock int8."""
    folder = tuned_rival()
    peer, labels = peers.in_stock_int8(folder, practice), alberti.load(folder).labels
    guesses = np.argmax(peer([*map(as_input, dev)]), 1)
    right = [labels[guess] == example.label for guess, example in zip(guesses, dev, strict=True)]
    files = peers.export(folder, "eager").with_suffix(".int8.onnx"), folder / "tokenizer.json"
    return peer, {"score": np.mean(right), "megabytes": sum(f.stat().st_size for f in files) / 1e6}


def speeds(race: str) -> dict[str, Any]:
    """A teacher's stock runtimes and what was made of it, by turns, on evenly spaced rows."""
    teacher, run = teacher_of(SEARCHES[race].teacher)
    original = alberti.load(teacher)
    train, dev = (original.task.read(DATA / part, ReadOptions()).examples for part in run[:2])
    sizes = np.array([item.size for item in original.encode(dev)])
    timed = np.argsort(sizes, kind="stable")[:: -(-sizes.sum() // TIMED_TOKENS)]
    count = 72 if sizes.mean() < 100 else 24
    practice = peers.practice([*map(as_input, train)], len(timed), count)
    runtimes: dict[str, peers.Runtime] = {**peers.stock(teacher, practice)}
    for name in RACES[race]:
        models = levers(CACHE / f"{name}-fast", threads=THREADS)
        runtimes |= {f"{name}, {label}": model.predict for label, model in models.items()}
    facts = {}
    if teacher == TEACHER:
        runtimes["int8 alone"] = alberti.load(teacher_int8(), threads=THREADS).predict
        facts["int8 alone"] = {
            "score": alberti.evaluate(teacher_int8(), DATA / run.scored)["accuracy"]
        }
        runtimes[RIVAL], facts[RIVAL] = rival(practice, dev)
    found, _ = peers.race(runtimes, [as_input(dev[row]) for row in timed], count // 8)
    peer = found["onnx export"]
    return {
        label: own | {f"{k}_ratio": v / peer[k] for k, v in own.items()} | facts.get(label, {})
        for label, own in found.items()
    }


if __name__ == "__main__":
    parts = {name: partial(search, name) for name in SEARCHES}
    parts |= {name: partial(student, name) for name in STUDENTS}
    parts |= {f"speeds:{race}": partial(speeds, race) for race in RACES}
    for part in sys.argv[1:] or [part for part in parts if part not in saved("compression")]:
        save("compression", {part: parts[part]()})
