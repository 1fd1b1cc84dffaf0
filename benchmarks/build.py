"""The README's tables: `build` beside stock ALBERT and what a user might pick instead.

    python benchmarks/build.py [train:SET ...] [rivals:SET ...] [score:SET ...] [means] [prefix]

`train` and `rivals` take one core each, and are cached. `score` times every model by turns on two
threads, and needs a quiet machine. The sets are those of `data/small`, sst2, banking77 and demo.
"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

import numpy as np
import peers
import torch
from common import CACHE, DATA, HERE, RIVALS, TEACHER, THREADS, machine, save, saved
from public_data import DATA_SETS, labelled
from small_sets import ENGLISH, SMALL, UNTIMED, rivals_for, scores, trained_rival

import alberti
from alberti import checkpoint
from alberti.data import Example
from alberti.tasks.classify import Classify
from alberti.training.encoders import probe_score
from alberti.training.heads.states import FrozenEncoder

SETS = (*SMALL, "sst2", "banking77", "demo")
MINUTES = {"grammar": 10, "sst2": 10, "banking77": 10}  # and 3 for the others
DEMO_SEEDS = range(5)
TIMED_TEXTS, STOCK_EVERY = 900, 6  # The slow runtimes get only every sixth of those.
MEANS = dict.fromkeys(("bulk_ratio", "single_ratio"), geometric_mean)
MEANS |= dict.fromkeys(("accuracy", "macro_f1", "training_seconds"), fmean)
STOCK, SLOW = "stock ALBERT", ("stock ALBERT", "SetFit")


def files(name: str) -> tuple[Path, Path]:
    if name == "demo":
        return HERE.parent / "examples/tickets.csv", HERE.parent / "examples/tickets-test.csv"
    if name in DATA_SETS:
        return DATA_SETS[name].files
    return DATA / f"small/{name}/train.jsonl", DATA / f"small/{name}/test.jsonl"


def train(name: str) -> dict[str, tuple[Path, float]]:
    """Each model's folder and the seconds that it took. Budgets are tripled without bf16."""
    minutes = MINUTES.get(name, 3) * (1 if "bf16" in machine()["instructions"] else 3)
    data, options = files(name)[0], {"threads": 1, "resume": True}
    if name not in ENGLISH:
        seeds = (
            {f"build, seed {seed}": seed for seed in DEMO_SEEDS} if name == "demo" else {"build": 0}
        )
        options["time_budget"] = f"{minutes}m"
        results = {
            key: alberti.build(data, CACHE / f"build-{name}-{seed}", seed=seed, **options)
            for key, seed in seeds.items()
        }
        return {key: (own.output, own.training["seconds"]) for key, own in results.items()}
    # The two halves give the model that `build` does, and so both variants can share the first.
    first = 0.85 * 60 * minutes
    tuned = alberti.fit(data, CACHE / f"tuned-{name}", base="auto", time_budget=first, **options)
    options["time_budget"], found = 60 * minutes - first, {}
    for key, text in {
        "build": None,
        "build --unlabelled": data.with_name("unlabelled.txt"),
    }.items():
        folder = CACHE / f"build-{name}-{'unlabelled' if text else 0}"
        report = alberti.compress(tuned.output, data, folder, unlabelled=text, **options)
        found[key] = folder, tuned.training["seconds"] + report["seconds"]
    return found


def ours(folder: Path, texts: Sequence[str], labels: list[str]) -> dict[str, Any]:
    """With what its exits cost on these rows, beside what its own report expected."""
    history, model = checkpoint.read_description(folder).history, alberti.load(folder)
    answers = model.predict(texts)
    whole = alberti.load(folder, exit_threshold=1) if model.config.exits else model
    given, at_full_depth = ([a.label for a in each] for each in (answers, whole.predict(texts)))
    rarest, config = min(set(labels), key=labels.count), model.config

    def recall(guesses: list[str]) -> float:
        return float(np.mean([a == b for a, b in zip(guesses, labels, strict=True) if b == rarest]))

    return scores(labels, given) | {
        "at_full_depth": scores(labels, at_full_depth),
        "rarest_recall": [recall(at_full_depth), recall(given)],
        "expected_drop": history["compression"]["drop"],
        "own_score": history["compression"]["score"],
        "mean_depth": np.mean(
            [len(config.passes) if a.depth is None else a.depth for a in answers]
        ),
        "shape": [model.config.family, len(config.passes), config.ffn_size, config.heads],
        "encoder": checkpoint.read_description(folder).sources[0],
        "megabytes": checkpoint.megabytes(folder),
    }


def score(name: str) -> dict[str, Any]:
    """Scores are on the whole test file, and speeds on an even sample of its lengths.

    Stock ALBERT's speed does not depend on its labels, so the ready SST-2 model stands for it.
    """
    training, test = map(labelled, files(name))
    texts, labels = map(list, zip(*test, strict=True))
    timed = sorted(texts * -(-TIMED_TEXTS // len(texts)), key=len)
    timed = timed[:: max(1, len(timed) // TIMED_TEXTS)]
    practice = peers.practice([text for text, _ in training], len(timed) // STOCK_EVERY, 24)
    runtimes: dict[str, Any] = {STOCK: peers.stock_export(TEACHER, practice)}
    table: dict[str, Any] = {STOCK: {}}
    for key, (folder, seconds) in train(name).items():
        table[key] = ours(folder, texts, labels) | {"training_seconds": seconds}
        runtimes[key] = alberti.load(folder, threads=THREADS).predict
    for key in rivals_for(name) if name in SMALL else ():
        predict, table[key] = trained_rival(name, key)
        runtimes |= {} if key in UNTIMED else {key: predict}
    torch.set_num_threads(THREADS)
    every = dict.fromkeys(SLOW, STOCK_EVERY)
    speeds = peers.with_ratios(peers.race(runtimes, timed, 4, 3, every)[0], STOCK)
    return {key: own | speeds.get(key, {}) for key, own in table.items()}


def means() -> dict[str, Any]:
    """Over the English sets, for each model that all of them have. Speed's mean is geometric."""
    tables, found = [saved("build")[name] for name in ENGLISH], {}
    for key in (key for key in tables[0] if all(key in table for table in tables)):
        found[key] = {
            figure: mean([table[key][figure] for table in tables])
            for figure, mean in MEANS.items()
            if figure in tables[0][key]
        }
    return found


def prefix() -> dict[str, Any]:
    """The best probe of frozen e5 on each training file, without its makers' prefix and with it."""
    model, found = checkpoint.read(RIVALS["e5"]), {}
    encoder = FrozenEncoder(model, torch.device("cpu"), "auto")
    for name in ENGLISH:
        texts, labels = zip(*labelled(files(name)[0]), strict=True)
        targets = (np.array(labels)[:, None] == np.unique(labels)).astype(np.float32)
        for start in ("", "query: "):
            items = Classify().encode([Example(start + text) for text in texts], model.tokenizer)
            layers = encoder.encode(items).mean[1::2]
            found.setdefault(name, []).append(max(probe_score(each, targets) for each in layers))
    return found


if __name__ == "__main__":
    for part in sys.argv[1:] or [*(f"score:{name}" for name in SETS), "means", "prefix"]:
        job, _, name = part.partition(":")
        if job == "train":
            print(json.dumps(train(name), default=str))
        elif job == "rivals":
            torch.set_num_threads(1)
            print([trained_rival(name, key)[1]["training_seconds"] for key in rivals_for(name)])
        elif job == "score":
            save("build", {name: score(name)})
        else:
            save("build", {job: {"means": means, "prefix": prefix}[job]()})
