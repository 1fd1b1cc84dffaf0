"""A loaded model's speed, latency and memory on this machine."""

import time
from collections import deque
from dataclasses import dataclass
from itertools import islice

import numpy as np

from alberti import checkpoint, machine
from alberti.data import ReadOptions, Source
from alberti.engine import Predictor
from alberti.engine.choice import why_not_default
from alberti.errors import DataError
from alberti.messages import silenced
from alberti.tasks.lengths import LengthReport

LATENCY_ROWS = 100


@dataclass(frozen=True)
class BenchResult:
    """What `bench` measures. Times include tokenising and making the answers."""

    examples: int
    threads: int
    int8: bool
    engine: str
    kernel: str | None  # the native engine's
    texts_per_second: float
    tokens_per_second: float
    median_latency_ms: float  # one text at a time
    p95_latency_ms: float
    load_seconds: float
    peak_memory_megabytes: float | None  # of the whole process
    megabytes: float
    warnings: list[str]


def measure_speed(
    predictor: Predictor, data: Source, reading: ReadOptions, *, rows: int, load_seconds: float
) -> BenchResult:
    with predictor.task.open(data, reading) as inputs:
        examples = [example for example, _ in islice(inputs, rows)]
    if not examples:
        raise DataError(f"{inputs.name} has no rows to time. Give a file with some texts.")
    with silenced():
        predictor.predict(examples[:8])  # warm up

    clock, lengths = time.perf_counter(), LengthReport(predictor.task.max_length)
    deque(predictor.answers(examples, lengths=lengths), maxlen=0)
    seconds = time.perf_counter() - clock
    latencies = []
    with silenced():
        for example in examples[:LATENCY_ROWS]:
            clock = time.perf_counter()
            predictor.predict([example])
            latencies.append(1000 * (time.perf_counter() - clock))
    missed = why_not_default() if predictor.int8 and predictor.engine != "native" else None
    peak = machine.peak_memory()
    return BenchResult(
        examples=len(examples),
        threads=predictor.threads,
        int8=predictor.int8,
        engine=predictor.engine,
        kernel=predictor.kernel,
        texts_per_second=len(examples) / seconds,
        tokens_per_second=lengths.tokens / seconds,
        median_latency_ms=float(np.median(latencies)),
        p95_latency_ms=float(np.percentile(latencies, 95)),
        load_seconds=load_seconds,
        peak_memory_megabytes=peak and peak / 1e6,
        megabytes=checkpoint.megabytes(predictor.folder),
        warnings=[missed] if missed else [],
    )
