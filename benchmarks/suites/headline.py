"""`build` on files of single texts, beside stock ALBERT and what a user might train instead."""

import pickle
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from sklearn.metrics import accuracy_score, f1_score, recall_score

import alberti
from alberti import checkpoint
from alberti.files import atomic_file
from alberti.pipeline.build import FIT_SHARE

import peers
import rivals
from harness import data
from harness.cache import budget, history, trained
from harness.data import SMALL_ENGLISH
from harness.paths import CACHE
from harness.scoring import mean_depth
from harness.timing import THREADS, by_length, evenly, race
from suites import for_each

DEMO_SEEDS = 5
TIMED_TEXTS = 900
EVERY = {peers.STOCK_ALBERT: 6, "SetFit": 6}  # These are slow, and get a sample of the texts.
UNTIMED = ("plain recipe", "frozen multilingual")  # These are references for the score alone.


class Work(NamedTuple):
    data: data.DataSet
    minutes: int
    rivals: dict[str, Callable[[list[str], list[str]], rivals.Predict]]


WORDS = {"TF-IDF": rivals.tf_idf, "fastText": rivals.FastText}
USUAL = {"plain recipe": rivals.PlainRecipe, "model2vec": rivals.model2vec, **WORDS}
WORKS = {name: Work(data.small(name), 3, USUAL) for name in SMALL_ENGLISH} | {
    "reviews": Work(data.small("reviews"), 3, USUAL | {"SetFit": rivals.setfit}),
    "german": Work(
        data.small("german"), 3, {"frozen multilingual": rivals.frozen_multilingual, **WORDS}
    ),
    "sst2": Work(data.SST2, 10, {}),
    "banking77": Work(data.BANKING77, 10, {}),
    "demo": Work(data.DEMO, 3, {}),
}


def built(name: str, seed: int = 0) -> Path:
    work = WORKS[name]
    options = {"time_budget": budget(work.minutes), "seed": seed}
    return trained(f"build-{name}-{seed}", alberti.build, work.data.train, **options)


def our_models(name: str) -> dict[str, tuple[Path, float]]:
    """Each model's folder, and the seconds that it took to train."""
    if name in SMALL_ENGLISH:
        return built_in_halves(name)
    seeds = {f"build, seed {n}": n for n in range(DEMO_SEEDS)} if name == "demo" else {"build": 0}
    folders = {key: built(name, seed) for key, seed in seeds.items()}
    return {key: (own, history(own)["training"]["seconds"]) for key, own in folders.items()}


def built_in_halves(name: str) -> dict[str, tuple[Path, float]]:
    """`build` as `fit` and then `compress`, so that two models can share one run of `fit`."""
    train, seconds = WORKS[name].data.train, budget(WORKS[name].minutes)
    first = FIT_SHARE * seconds
    tuned = trained(f"tuned-{name}", alberti.fit, train, base="auto", time_budget=first)

    def compressed(suffix: str, unlabelled: Path | None) -> tuple[Path, float]:
        options = {"unlabelled": unlabelled, "time_budget": seconds - first}
        folder = trained(f"build-{name}-{suffix}", alberti.compress, tuned, train, **options)
        spent = history(tuned)["training"]["seconds"] + history(folder)["compression"]["seconds"]
        return folder, spent

    return {
        "build": compressed("0", None),
        "with unlabelled text": compressed("unlabelled", train.with_name("unlabelled.txt")),
    }


def trained_rival(name: str, rival: str) -> tuple[bytes, dict[str, float]]:
    """Its pickled predictor, if it is to be timed, and its scores with its training time."""
    if not (path := CACHE / f"rival-{name}-{rival}.pickle").exists():
        work, clock = WORKS[name], time.perf_counter()
        predict = work.rivals[rival](*data.columns(work.data.train))
        seconds = time.perf_counter() - clock
        stored = pickle.dumps(None if rival in UNTIMED else predict)
        texts, labels = data.columns(work.data.scored)
        found = metrics(labels, predict(texts)) | {"training_seconds": seconds}
        with atomic_file(path) as partial:
            partial.write_bytes(pickle.dumps((stored, found)))
    return pickle.loads(path.read_bytes())


def metrics(truth: list[str], given: Any) -> dict[str, float]:
    return {
        "accuracy": accuracy_score(truth, given),
        "macro_f1": f1_score(truth, given, average="macro"),
    }


def our_scores(folder: Path, texts: list[str], labels: list[str]) -> dict[str, Any]:
    """Its scores with and without its exits, beside what its own report expected."""
    model = alberti.load(folder, threads=1)
    whole = alberti.load(folder, threads=1, exit_threshold=1) if model.config.exits else model
    answers = model.predict(texts)
    given, at_full_depth = ([a.label for a in own] for own in (answers, whole.predict(texts)))
    rarest, report = min(sorted(set(labels)), key=labels.count), history(folder)["compression"]
    return metrics(labels, given) | {
        "at_full_depth": metrics(labels, at_full_depth),
        "rarest_recall": [
            recall_score(labels, own, labels=[rarest], average="macro")
            for own in (at_full_depth, given)
        ],
        "expected_drop": report["drop"],
        "own_score": report.get("score"),
        "mean_depth": mean_depth(model, answers),
        "layers": len(model.config.passes),
        "encoder": checkpoint.read_description(folder).sources[0],
        "megabytes": checkpoint.megabytes(folder),
    }


def train(name: str) -> None:
    our_models(name)
    for rival in WORKS[name].rivals:
        trained_rival(name, rival)


def score(name: str) -> dict[str, Any]:
    texts, labels = data.columns(WORKS[name].data.scored)
    ours = {
        key: our_scores(folder, texts, labels) | {"training_seconds": seconds}
        for key, (folder, seconds) in our_models(name).items()
    }
    return ours | {rival: trained_rival(name, rival)[1] for rival in WORKS[name].rivals}


def speeds(name: str) -> dict[str, Any]:
    """On an even sample of the test file's lengths."""
    timed = evenly(by_length(data.texts(WORKS[name].data.scored)), TIMED_TEXTS)
    runtimes: dict[str, Any] = {peers.STOCK_ALBERT: peers.stock_albert(timed)}
    for key, (folder, _) in our_models(name).items():
        runtimes[key] = alberti.load(folder, threads=THREADS).predict
    for rival in WORKS[name].rivals:
        if rival not in UNTIMED:
            runtimes[rival] = pickle.loads(trained_rival(name, rival)[0])
    return race(runtimes, timed, every=EVERY)


PARTS = for_each(WORKS, train=train, score=score, time=speeds)
