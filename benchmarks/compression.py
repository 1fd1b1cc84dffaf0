"""What `compress` gains, on dev data that it never saw, against the teacher's stock ONNX export.

    python benchmarks/compression.py [--time-budget 45m] [RUN ...]

The teachers are those of `accuracy.py`. The search times models, so it needs a quiet machine.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from typing import Any

import peers
from accuracy import RUNS
from common import CACHE, DATA, THREADS, save, tuned

import alberti
from alberti.data import ReadOptions

SEARCHES = {"sst2": ("sst2", 1), "sst2-2": ("sst2", 2), "banking77": ("banking77", 1)}
SINGLES = 128


def speeds(run: Callable[[Sequence[str]], Any], texts: list[str]) -> dict[str, float]:
    time.sleep(0.3)  # the last runtime's threads stop spinning
    run(texts[:16])
    clock = time.perf_counter()
    run(texts)
    bulk, clock = len(texts) / (time.perf_counter() - clock), time.perf_counter()
    for text in texts[:SINGLES]:
        run([text])
    return {"bulk": bulk, "single": SINGLES / (time.perf_counter() - clock)}


def measure(name: str, budget: str) -> dict[str, Any]:
    source, max_drop = SEARCHES[name]
    run, teacher, fast = RUNS[source], CACHE / source, CACHE / f"{name}-{budget}-fast"
    tuned(source, DATA / run.train, **run.settings)
    options = {
        "max_drop": max_drop,
        "metric": run.metric,
        "time_budget": budget,
        "threads": THREADS,
    }
    report = alberti.compress(teacher, DATA / run.train, fast, resume=True, **options)
    model = alberti.load(fast, threads=THREADS)
    train, texts = (
        [example.text for example in model.task.read(DATA / part, ReadOptions()).examples]
        for part in run[:2]
    )
    practice = peers.practice(train, len(texts))
    exports = [peers.onnx_forward(peers.export(teacher, kind)) for kind in ("eager", "sdpa")]
    runtimes = {
        "onnx export": peers.tuned(teacher, exports, practice),
        "transformers": peers.tuned(teacher, [peers.transformers_forward(teacher)], practice),
        "compressed": model.logits,
    }
    timings = {label: speeds(runtime, texts) for label, runtime in runtimes.items()}
    found = {"teacher": alberti.evaluate(teacher, DATA / run.scored)[run.metric]}
    # The same weights, with one lever after another.
    levers = {
        "passes and int8": {"exit_threshold": 1, "keep_tokens": 1},
        "with token dropping": {"exit_threshold": 1},
        "as saved": {},
    }
    for label, dials in levers.items():
        dialled = alberti.load(fast, threads=THREADS, **dials if model.config.exits else {})
        score = alberti.evaluate(dialled, DATA / run.scored)[run.metric]
        found[label] = {"score": score, **speeds(dialled.logits, texts)}
    keys = ("model", "megabytes", "drop", "measured_drop", "interval", "verdict", "frontier")
    return found | {"texts_per_second": timings, "report": {key: report[key] for key in keys}}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", default=list(SEARCHES))
    parser.add_argument("--time-budget", default="45m")
    arguments = parser.parse_args()
    for name in arguments.runs:
        save(
            "compression",
            {f"{name}, {arguments.time_budget}": measure(name, arguments.time_budget)},
        )
