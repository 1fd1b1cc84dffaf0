"""`alberti.load`, `alberti.predict`, and the same into a frame or a file."""

from collections.abc import Iterator
from typing import Any

from alberti import checkpoint
from alberti.api.options import ModelOrPredictor, output_file, split_options
from alberti.data import Example, ReadOptions, Source
from alberti.engine import Predictor
from alberti.engine.frames import answer_frame
from alberti.engine.tables import write_answers
from alberti.files import File
from alberti.options import warn_of_unused
from alberti.tasks import Answer, AnswerOptions


def load(model: checkpoint.Model, **options: Any) -> Predictor:
    """Load a folder or a hub id for prediction.

    `options` are those that `alberti predict --help` lists under Engine and Speed, with
    underscores: `threads=2`, `engine="onnx"`, `exit_threshold=0.9` and so on. Any model can be
    loaded with `task="embed"`.
    """
    return Predictor(model, **options)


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
    options |= {"top_k": top_k, "min_score": min_score, "explain": explain}
    for _, answer in examples_and_answers(model, data, **options):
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
    predictor, reading, wanted = _prepared(model, top_k, min_score, options)
    with predictor.task.open(data, reading) as inputs:
        live = isinstance(data, str) and data == "-"
        examples = (example for example, _ in inputs)
        yield from predictor.answers(examples, wanted, live=live, explain=explain)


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
    predictor, reading, wanted = _prepared(model, top_k, min_score, options)
    return answer_frame(predictor, frame, reading, wanted, explain=explain)


def predict_to_file(
    model: ModelOrPredictor,
    data: Source,
    output: File,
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
    predictor, reading, wanted = _prepared(model, top_k, min_score, options)
    path = output_file(output, data, model=predictor.folder)
    if verbatim and path.suffix.lower() not in (".csv", ".tsv"):
        warn_of_unused(["verbatim"], path.name)
    return write_answers(predictor, data, path, reading, wanted, explain=explain, verbatim=verbatim)


def _prepared(
    model: ModelOrPredictor, top_k: int | None, min_score: float | None, options: dict[str, Any]
) -> tuple[Predictor, ReadOptions, AnswerOptions]:
    wanted = AnswerOptions(top_k, min_score)
    predictor, reading = split_options(model, options)
    predictor.task.warn_of_ignored(wanted)
    return predictor, reading, wanted
