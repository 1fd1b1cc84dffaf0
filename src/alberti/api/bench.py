"""`alberti.bench`."""

import time
from typing import Any

from alberti import checkpoint
from alberti.analysis.speed import BenchResult, measure_speed
from alberti.api.options import split_options
from alberti.data import Source
from alberti.errors import UsageError


def bench(model: checkpoint.Model, data: Source, *, rows: int = 500, **options: Any) -> BenchResult:
    """Measure a model on the first `rows` rows of `data`, which needs no labels."""
    if rows < 1:
        raise UsageError(f"--rows must be at least 1, not {rows}.")
    clock = time.perf_counter()
    predictor, reading = split_options(model, options)
    load_seconds = time.perf_counter() - clock
    return measure_speed(predictor, data, reading, rows=rows, load_seconds=load_seconds)
