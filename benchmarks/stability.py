"""How much the result of `fit` depends on its seed: 300 SST-2 sentences, scored on dev.

    python benchmarks/stability.py [VARIANT ...]

All 19 runs take about an hour on two cores. Those already in `results/` are not repeated.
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


def main() -> None:
    for variant in sys.argv[1:] or VARIANTS:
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
