"""A million rows from file to file, against the engine's own time on the same texts.

The texts are those of Banking77 that leave at exit 0, where all else that a table costs shows most.
The engine's own time is that of the calls into C alone, with the texts in memory.
"""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.parquet

import alberti
from alberti.engine.arrow import CALL_ROWS
from alberti.engine.native import _core
from alberti.engine.native.columns import text_buffers

from harness import data
from harness.memory import command_peak
from harness.timing import THREADS, by_turns
from suites.headline import built

ROWS, FILE_ROWS, TURNS = 1_000_000, 125_000, 3


def write_table(folder: Path, rows: int) -> None:
    """In Hive partitions. Texts are stored without a dictionary, as distinct ones would be."""
    texts = data.texts(data.BANKING77.train) + data.texts(data.BANKING77.scored)
    answers = alberti.load(built("banking77")).predict(texts)
    early = pyarrow.array([text for text, a in zip(texts, answers, strict=True) if a.depth == 0])
    generator = np.random.default_rng(0)
    for day, start in enumerate(range(0, rows, FILE_ROWS)):
        ids = np.arange(start, start + FILE_ROWS)
        drawn = early.take(generator.integers(len(early), size=FILE_ROWS))
        table = pyarrow.table({"id": ids, "sent": ids.astype("datetime64[ms]"), "text": drawn})
        (folder / f"day={day}").mkdir(parents=True)
        pyarrow.parquet.write_table(table, folder / f"day={day}/0.parquet", use_dictionary=False)


def seconds_on(folder: Path, threads: int) -> dict[str, float]:
    model = alberti.load(built("banking77"), threads=threads)
    texts = pyarrow.parquet.read_table(folder)["text"].cast("large_string").combine_chunks()
    loaded = model._network.engine._model

    def engine(_: int) -> None:
        for start in range(0, len(texts), CALL_ROWS):
            buffers = text_buffers(texts.slice(start, CALL_ROWS))
            _core.predict_columns(loaded, (0, -1.0, threads), *buffers)

    def to_file(source: Path, turn: int) -> None:
        """Each turn writes a new file, since replacing one waits for the disk."""
        output = folder.with_name(f"{source.name}-{threads}-{turn}.parquet")
        alberti.predict_to_file(model, source, output)

    jobs = {
        "engine": engine,
        "parquet": partial(to_file, folder),
        "jsonl": partial(to_file, folder.with_suffix(".jsonl")),
    }
    return {name: own.median for name, own in by_turns(jobs, range(TURNS)).items()}


def seconds() -> dict[int, Any]:
    """By the number of threads."""
    with tempfile.TemporaryDirectory() as scratch:
        write_table(folder := Path(scratch, "table"), ROWS)
        frame = pyarrow.parquet.read_table(folder).to_pandas()
        frame.to_json(folder.with_suffix(".jsonl"), orient="records", lines=True, date_format="iso")
        return {threads: seconds_on(folder, threads) for threads in (1, THREADS)}


def megabytes(rows: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        write_table(folder := Path(scratch, "table"), rows)
        output = Path(scratch, "answers.parquet")
        return command_peak("predict", built("banking77"), folder, "-o", output)


def memory() -> dict[int, float]:
    """The peak of the whole command, by the number of rows."""
    return {rows: megabytes(rows) for rows in (ROWS, 4 * ROWS)}


PARTS = {"time:large-table": seconds, "score:large-table": memory}
