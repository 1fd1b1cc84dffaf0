"""`alberti.load`, `alberti.predict`, and the same into a frame or a file."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from alberti import checkpoint
from alberti.api.options import ModelOrPredictor, output_file, split_options
from alberti.data import Example, Inputs, Source, write_table
from alberti.data.frames import frame_maker
from alberti.engine import Predictor
from alberti.errors import DataError
from alberti.tasks import Answer, AnswerOptions


def load(
    model: checkpoint.Model,
    *,
    threads: int | None = None,
    device: str = "cpu",
    task: str | None = None,
    truncate: bool = False,
    pooling: str | None = None,
    no_answer_threshold: float | None = None,
    depth: int | None = None,
    exit_threshold: float | None = None,
    keep_tokens: float | None = None,
    engine: str = "auto",
) -> Predictor:
    """Load a folder or a hub id for prediction. `threads` follows the CPU quota by default.

    Any model can be loaded with `task="embed"`, where `pooling` is "mean" or "first". `depth`,
    `exit_threshold` and `keep_tokens` trade accuracy for speed, in a model from `distill` or
    `compress`. `engine` is "auto", "native" or "onnx".
    """
    return Predictor(
        model,
        threads=threads,
        device=device,
        task=task,
        truncate=truncate,
        pooling=pooling,
        no_answer_threshold=no_answer_threshold,
        depth=depth,
        exit_threshold=exit_threshold,
        keep_tokens=keep_tokens,
        engine=engine,
    )


def predict(
    model: ModelOrPredictor,
    data: Source,
    *,
    top_k: int | None = None,
    min_score: float | None = None,
    explain: bool = False,
    **options: Any,
) -> Iterator[Any]:
    """Stream one answer for each row of a file or a table, in order.

    `explain` adds each word's weight in the answer, at the cost of a run for each word.
    `options` are those of `load`, and those that say how to read the data.
    """
    asked: dict[str, Any] = {"top_k": top_k, "min_score": min_score, "explain": explain}
    for _, answer in examples_and_answers(model, data, **asked, **options):
        yield answer


def examples_and_answers(
    model: ModelOrPredictor,
    data: Source,
    *,
    top_k: int | None = None,
    min_score: float | None = None,
    explain: bool = False,
    **options: Any,
) -> Iterator[tuple[Example, Answer]]:
    """As `predict`, with each input as it was read, for a terminal to show beside its answer."""
    wanted = AnswerOptions(top_k, min_score)
    predictor, reading = split_options(model, options)
    with predictor.task.open(data, reading) as inputs:
        live = isinstance(data, str) and data == "-"
        examples = (example for example, _ in inputs)
        for row in predictor.rows(examples, live=live, explain=explain):
            yield row.example, predictor.answer(row, wanted)


def predict_frame(
    model: ModelOrPredictor,
    frame: Any,
    *,
    top_k: int | None = None,
    min_score: float | None = None,
    explain: bool = False,
    **options: Any,
) -> Any:
    """A frame of the same library, with a column for each field of the answers.

    `frame` is a table or a column of pandas or polars, or an Arrow table. A pandas result has the
    same index, so that `frame.join` adds it to the rows.
    """
    make = frame_maker(frame)
    predictor, reading = split_options(model, options)
    wanted = AnswerOptions(top_k, min_score)
    with predictor.task.open(frame, reading) as inputs:
        rows = predictor.rows((example for example, _ in inputs), explain=explain)
        records = [predictor.answer(row, wanted).to_dict() for row in rows]
    if len(records) != len(frame):
        raise DataError(
            f"The frame's {len(frame):,} rows were read as {len(records):,} inputs, so the answers "
            "do not fit its rows. Use alberti.predict."
        )
    if not records:  # An empty frame gets the columns that any other would.
        blank = Example("", "" if predictor.task.texts == 2 else None)
        [row] = predictor.rows([blank], explain=explain)
        records = [predictor.answer(row, wanted).to_dict()]
    return make(records)


def predict_to_file(
    model: ModelOrPredictor,
    data: Source,
    output: str | os.PathLike[str],
    *,
    top_k: int | None = None,
    min_score: float | None = None,
    explain: bool = False,
    verbatim: bool = False,
    **options: Any,
) -> int:
    """Write the input's columns and the answers as CSV, TSV, xlsx, Parquet or JSON Lines.

    In CSV and TSV, text that a spreadsheet would run as a formula is escaped, unless `verbatim`.
    Returns the number of rows.
    """
    wanted = AnswerOptions(top_k, min_score)
    predictor, reading = split_options(model, options)
    path = output_file(output, data, model=predictor.folder)
    with predictor.task.open(data, reading) as inputs:
        rows = _answered(predictor, inputs, wanted, explain=explain)
        first = list(islice(rows, 1))
        names = list(first[0][1].to_dict()) if first else []
        taken = {name.strip().casefold() for name in inputs.header}
        prefix = "predicted_" if taken.intersection(names) else ""
        header = [*inputs.header, *(prefix + name for name in names)]
        count = 0
        with write_table(path, header, verbatim=verbatim) as write:
            for cells, answer in chain(first, rows):
                write([*cells, *answer.to_dict().values()])
                count += 1
    return count


def _answered(
    predictor: Predictor, inputs: Inputs, options: AnswerOptions, *, explain: bool
) -> Iterator[tuple[Sequence[Any], Answer]]:
    waiting: deque[Sequence[Any]] = deque()  # the cells of rows that the engine has read ahead

    def examples() -> Iterator[Example]:
        for example, cells in inputs:
            waiting.append(cells)
            yield example

    for row in predictor.rows(examples(), explain=explain):
        yield waiting.popleft(), predictor.answer(row, options)
