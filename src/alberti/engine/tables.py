"""A table in, and a table of answers out: a data frame or a file."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

from alberti.data import Example, Inputs, ReadOptions, Source, write_rows
from alberti.engine import parquet
from alberti.engine.predictor import Predictor
from alberti.errors import DataError
from alberti.tasks import Answer, AnswerOptions


def answer_records(
    predictor: Predictor, frame: Any, reading: ReadOptions, wanted: AnswerOptions, *, explain: bool
) -> list[dict[str, Any]]:
    """One for each row of the frame."""
    with predictor.task.open(frame, reading) as inputs:
        found = predictor.answers((example for example, _ in inputs), wanted, explain=explain)
        records = [answer.to_dict() for _, answer in found]
    if len(records) != len(frame):
        raise DataError(
            f"The frame's {len(frame):,} rows were read as {len(records):,} inputs, so the answers "
            "do not fit its rows. Use alberti.predict."
        )
    return records or [_blank_answer(predictor, wanted, explain=explain).to_dict()]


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
    """Each row's own cells, then its answer. Returns the number of rows."""
    with predictor.task.open(data, reading) as inputs:
        rows = _answered(predictor, inputs, wanted, explain=explain)
        first = list(islice(rows, 1))
        sample = first[0][1] if first else _blank_answer(predictor, wanted, explain=explain)
        taken = {name.strip().casefold() for name in inputs.header}
        prefix = "predicted_" if taken.intersection(sample.to_dict()) else ""
        names, rows = [prefix + name for name in sample.to_dict()], chain(first, rows)
        types = parquet.answer_types(sample) if path.suffix.lower() == ".parquet" else []
        if types and (own := parquet.own_columns(inputs.arrow)):
            return parquet.write_beside(path, own, names, types, (answer for _, answer in rows))
        numbers = count()
        cells = ([*own, *a.to_dict().values()] for (own, a), _ in zip(rows, numbers, strict=False))
        write_rows(path, [*inputs.header, *names], cells, verbatim, types)
    return next(numbers)


def _blank_answer(predictor: Predictor, wanted: AnswerOptions, *, explain: bool) -> Answer:
    """It gives a table without rows the columns that any other would have."""
    blank = Example("[MASK]", "" if predictor.task.texts == 2 else None)  # any task takes it
    [(_, answer)] = predictor.answers([blank], wanted, explain=explain)
    return answer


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
