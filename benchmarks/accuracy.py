"""What `fit` reaches on public data, in fp32 and in int8, in at most 45 minutes of one core each.

    python benchmarks/accuracy.py [RUN ...] [speeds]

Validation rows come out of the training file. The scored file is read only at the end, so it
chooses nothing. Runs already in `results/` are not repeated, and an interrupted one resumes.
"""

import sys
from pathlib import Path
from typing import Any

from common import BERT, CACHE, TEACHER, THREADS, save, saved, sst2, tuned
from public_data import DATA_SETS, DataSet, scored

import alberti
from alberti.checkpoint import megabytes, read_description

SAMPLED = {"goemotions": 1500}  # of the scored file's rows
# The settings for each data set.
RUNS: dict[str, dict[str, Any]] = {
    "sst2": {"epochs": 1},
    "wnut17": {"epochs": 2, "lr": 4e-5},
    "squad1": {"batch_size": 8, "lr": 4e-5, "max_steps": 300},
    "cola": {"metric": "matthews", "epochs": 2},
    "stsb": {"epochs": 1},
    "mrpc": {"metric": "accuracy", "epochs": 1},
    "rte": {"metric": "accuracy", "epochs": 2, "base": CACHE / "stsb"},
    "banking77": {"epochs": 1, "lr": 4e-5},
    "goemotions": {"metric": "micro_f1", "max_steps": 200, "lr": 3e-5},
    "sst2-bert": {"epochs": 1, "base": BERT},
    "mrpc-bert": {"metric": "accuracy", "epochs": 1, "base": BERT},
}


def data_of(name: str) -> DataSet:
    return DATA_SETS[name.removesuffix("-bert")]


def tune(name: str) -> dict[str, Any]:
    if isinstance(base := RUNS[name].get("base"), Path):  # another run's model
        tune(base.name)
    return tuned(name, data_of(name).train, **RUNS[name])


def in_fp32(name: str) -> dict[str, Any]:
    data, folder = data_of(name), CACHE / name
    record = tune(name)
    rows = read_description(folder).history["data"]["training_rows"]
    seen = record["training"]["steps"] * RUNS[name].get("batch_size", 16)
    return {
        "metric": data.metric,
        "rows": min(rows, seen),
        "core_minutes": record["core_seconds"] / 60,
        "fp32": scored(alberti.load(folder), data, SAMPLED.get(name)),
        "megabytes": megabytes(folder),
    }


def in_int8(name: str) -> Any:
    tune(name)
    data, small = data_of(name), CACHE / f"{name}-int8"
    try:
        report = alberti.quantize(CACHE / name, data.train, small, overwrite=True)
    except alberti.CheckFailed as refusal:  # a result too
        return str(refusal)
    facts = ("agreement", "per_token_scales", "float_products", "speedup", "int8_megabytes")
    found = scored(alberti.load(small), data, SAMPLED.get(name))
    return found | {fact: getattr(report, fact) for fact in facts}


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
