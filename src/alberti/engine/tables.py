"""A table in, and a file of its rows with their answers out."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from alberti.batches.parquet import write_parquet
from alberti.batches.stream import Batches, batch_reader
from alberti.data import Example, Inputs, ReadOptions, Source, open_inputs, write_rows
from alberti.data.table import peek
from alberti.engine.arrow import ArrowAnswers, answer_names, answer_schema
from alberti.engine.predictor import Predictor
from alberti.files import atomic_file
from alberti.tasks import Answer, AnswerOptions


def write_answers(
    predictor: Predictor,
    data: Source,
    path: Path,
    reading: ReadOptions,
    wanted: AnswerOptions,
    *,
    explain: bool,
    verbatim: bool,
) -> int:
    """Write each input row followed by its answer to `path`, and return the number of rows."""
    is_parquet = path.suffix.lower() == ".parquet"
    expected = predictor.task.expected()
    with open_inputs(data, reading, expected, "batches" if is_parquet else "cells") as inputs:
        if is_parquet and (reader := batch_reader(inputs.arrow)):
            found = ArrowAnswers(predictor, inputs, reader, reading, wanted, explain=explain)
            # If rows must be read anyway, batches only serve to keep the types that a file stores.
            is_inferred = isinstance(inputs.arrow, Batches) and inputs.arrow.is_inferred
            if found.reads_columns or not is_inferred:
                with atomic_file(path) as partial:
                    return write_parquet(partial, found.schema, found.tables())
        first, rows = peek(_answered(predictor, inputs, wanted, explain=explain), 1)
        sample = first[0][1] if first else predictor.blank_answer(wanted, explain=explain)
        names = answer_names([*sample.to_dict()], inputs.header)
        types = answer_schema(sample).types if is_parquet else []
        numbers = count()  # It advances with each row that is written.
        cells = ([*own, *a.to_dict().values()] for (own, a), _ in zip(rows, numbers, strict=False))
        write_rows(path, [*inputs.header, *names], cells, verbatim, types)
    return next(numbers)


def _answered(
    predictor: Predictor, inputs: Inputs, options: AnswerOptions, *, explain: bool
) -> Iterator[tuple[Sequence[Any], Answer]]:
    waiting: deque[Sequence[Any]] = deque()  # the cells of rows that the engine has read ahead

    def examples() -> Iterator[Example]:
        for example, cells in inputs:
            waiting.append(cells)
            yield example

    for _, answer in predictor.answers(examples(), options, explain=explain):
        yield waiting.popleft(), answer
