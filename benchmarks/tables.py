"""A million rows from Parquet to Parquet, against the engine's own time on the same texts.

It needs the model that `python benchmarks/build.py train:banking77` leaves in the cache. The texts
are those that leave at exit 0, where all else that a table costs shows most. The engine's own time
is that of the calls into C alone, with the texts in memory and no answer made into an object.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.parquet
from common import CACHE, THREADS, apart, command_peak, run_parts
from public_data import DATA_SETS, labelled

import alberti
from alberti.engine.arrow import CALL_ROWS
from alberti.engine.native import _core
from alberti.engine.native.columns import text_buffers

MODEL = CACHE / "build-banking77-0"
ROWS, FILE_ROWS, TURNS = 1_000_000, 125_000, 3


def write_table(folder: Path, rows: int) -> None:
    """In Hive partitions. Texts are stored without a dictionary, as distinct ones would be."""
    texts = [text for file in DATA_SETS["banking77"].files for text, _ in labelled(file)]
    answers = alberti.load(MODEL).predict(texts)
    early = pyarrow.array([text for text, a in zip(texts, answers, strict=True) if a.depth == 0])
    generator = np.random.default_rng(0)
    for day, start in enumerate(range(0, rows, FILE_ROWS)):
        ids = np.arange(start, start + FILE_ROWS)
        drawn = early.take(generator.integers(len(early), size=FILE_ROWS))
        table = pyarrow.table({"id": ids, "sent": ids.astype("datetime64[ms]"), "text": drawn})
        (folder / f"day={day}").mkdir(parents=True)
        pyarrow.parquet.write_table(table, folder / f"day={day}/0.parquet", use_dictionary=False)


def seconds(work: Callable[[], Any]) -> tuple[float, float]:
    """On the clock, and of the processor in all threads."""
    wall, processor = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - processor


def race(folder: Path, threads: int) -> dict[str, Any]:
    model = alberti.load(MODEL, threads=threads)
    texts = pyarrow.parquet.read_table(folder)["text"].cast("large_string").combine_chunks()
    loaded = model._network.engine._model

    def engine() -> None:
        for start in range(0, len(texts), CALL_ROWS):
            buffers = text_buffers(texts.slice(start, CALL_ROWS))
            _core.predict_columns(loaded, (0, -1.0, threads), *buffers)

    to_file = partial(alberti.predict_to_file, model, folder, folder.with_suffix(".parquet"))
    turns = np.array([[seconds(engine), seconds(to_file)] for _ in range(TURNS)])
    return {
        clock: {
            "engine_seconds": statistics.median(own),
            "file_seconds": statistics.median(whole),
            "ratio": statistics.median(whole / own),
        }
        for clock, (own, whole) in zip(("wall", "processor"), turns.T, strict=True)
    }


def speed() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        write_table(folder := Path(scratch, "table"), ROWS)
        return {f"{threads} threads": race(folder, threads) for threads in (1, THREADS)}


def memory() -> dict[str, float]:
    """The peak of the whole command in megabytes, by the number of rows."""
    with tempfile.TemporaryDirectory() as scratch:
        apart(write_table, folder := Path(scratch, "table"), 4 * ROWS)
        days = {ROWS: "day=[0-7]", 4 * ROWS: "*"}
        output = ("-o", Path(scratch, "answers.parquet"))
        found = [command_peak("predict", MODEL, folder / each, *output) for each in days.values()]
        return {f"{printed['examples']} rows": peak for printed, peak in found}


if __name__ == "__main__":
    run_parts("tables", speed, memory)
