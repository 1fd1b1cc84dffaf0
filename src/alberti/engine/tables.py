"""A table in, and a table of answers out: a data frame or a file."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from alberti.data import Example, Inputs, ReadOptions, Source, write_rows
from alberti.data.table import peek
from alberti.engine.arrow import ArrowAnswers, batch_reader
from alberti.engine.columns import answer_names, answer_schema
from alberti.engine.parquet import write_batches
from alberti.engine.predictor import Predictor
from alberti.errors import DataError
from alberti.tasks import Answer, AnswerOptions


def answer_records(
    predictor: Predictor, frame: Any, reading: ReadOptions, wanted: AnswerOptions, *, explain: bool
) -> list[dict[str, Any]]:
    """The answer to each row of a frame, as a dict. An empty frame gets one, for its columns."""
    with predictor.task.open(frame, reading) as inputs:
        found = predictor.answers((example for example, _ in inputs), wanted, explain=explain)
        records = [answer.to_dict() for _, answer in found]
    if len(records) != len(frame):
        raise DataError(
            f"The frame's {len(frame):,} rows were read as {len(records):,} inputs, so the answers "
            "do not fit its rows. Use alberti.predict."
        )
    return records or [predictor.blank_answer(wanted, explain=explain).to_dict()]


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
    with predictor.task.open(data, reading) as inputs:
        is_parquet = path.suffix.lower() == ".parquet"
        if is_parquet and (reader := batch_reader(inputs.arrow)):
            found = ArrowAnswers(predictor, inputs, reader, reading, wanted, explain=explain)
            return write_batches(path, found.schema, found.batches())
        first, rows = peek(_answered(predictor, inputs, wanted, explain=explain), 1)
        sample = first[0][1] if first else predictor.blank_answer(wanted, explain=explain)
        names = answer_names([*sample.to_dict()], inputs.header)
        types = answer_schema(sample).types if is_parquet else []
        numbers = count()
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
