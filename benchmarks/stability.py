"""How much the result of `fit` depends on its seed: 300 SST-2 sentences, scored on dev.

    python benchmarks/stability.py [VARIANT ...]

Each of the 20 runs takes about five minutes. Those already in `results/` are not repeated.
"""

import random
import statistics
import sys
from typing import Any

from common import CACHE, DATA, save, saved, sst2, tuned

import alberti

ROWS = 300
VARIANTS: dict[str, tuple[int, dict[str, Any]]] = {
    "defaults": (10, {}),
    "no-warmup": (3, {"warmup": 0.0}),
    "layer-decay": (3, {"layer_decay": 0.8}),
    "freeze-10": (3, {"freeze_layers": 10}),
}


def one_run(variant: str, seed: int) -> dict[str, Any]:
    name = f"stability-{variant}-{seed}"
    rows = random.Random(0).sample(sst2("train.tsv"), ROWS)
    record = tuned(name, rows, seed=seed, **VARIANTS[variant][1])
    scores = alberti.evaluate(CACHE / name, DATA / "sst2/dev.tsv")
    return {"accuracy": scores["accuracy"], "collapses": record["training"]["retries"]}


def too_fast() -> dict[str, Any]:
    """200 rows, 70% of them positive, at a rate that collapses ALBERT."""
    rows = random.Random(0).sample(sst2("train.tsv"), 1000)
    rows = [row for y, n in (("1", 140), ("0", 60)) for row in [r for r in rows if r[1] == y][:n]]
    record = tuned("stability-too-fast", rows, lr=1e-2)
    scores = alberti.evaluate(CACHE / "stability-too-fast", DATA / "sst2/dev.tsv")
    return {"accuracy": scores["accuracy"], "collapses": record["training"]["retries"]}


def main() -> None:
    for variant in sys.argv[1:] or [*VARIANTS, "too-fast"]:
        if variant == "too-fast":
            save("stability", {variant: too_fast()})
            continue
        names = [f"{variant}, seed {seed}" for seed in range(VARIANTS[variant][0])]
        for seed, name in enumerate(names):
            if name not in saved("stability"):
                save("stability", {name: one_run(variant, seed)})
        runs = [saved("stability")[name] for name in names]
        accuracies = [run["accuracy"] for run in runs]
        summary = {
            "mean": statistics.mean(accuracies),
            "standard_deviation": statistics.stdev(accuracies),
            "collapses": sum(run["collapses"] for run in runs),
        }
        save("stability", {variant: summary})


if __name__ == "__main__":
    main()
