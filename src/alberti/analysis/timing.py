"""Timing models fairly: warm, on the same texts, and by turns, so that all meet the same noise."""

import time
from collections.abc import Sequence

import numpy as np

from alberti.checkpoint import Checkpoint
from alberti.data import Example
from alberti.engine.answerer import Answerer
from alberti.tasks import task_of

TURNS = 3
WARM_UP_ROWS = 2
SETTLING_SECONDS = 0.05  # for the last model's threads to stop spinning


def texts_per_second(
    models: Sequence[Checkpoint], examples: Sequence[Example], threads: int
) -> list[float]:
    """Each model's speed, with tokenising and making the answers."""
    running = [Answerer(m, task_of(m, "the model"), threads=threads) for m in models]
    seconds = np.zeros(len(models))
    for turn in range(min(TURNS, len(examples))):
        for index, answer in enumerate(running):
            time.sleep(SETTLING_SECONDS if threads > 1 else 0)
            answer(examples[:WARM_UP_ROWS])
            part, clock = examples[turn::TURNS], time.perf_counter()
            answer(part)
            seconds[index] += time.perf_counter() - clock
    return (len(examples) / seconds).tolist()


def slower_warning(speedup: float) -> str | None:
    if speedup >= 1:
        return None
    return (
        f"On this machine the result runs at {speedup:.2f} times the speed of the fp32 model, so "
        "it is smaller but not faster. If speed matters most, compare both with `alberti bench`."
    )
