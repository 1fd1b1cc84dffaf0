"""A data frame in, and a frame of its answers out. The frame's library is never imported."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from alberti.data import ReadOptions
from alberti.engine.predictor import Predictor
from alberti.errors import DataError
from alberti.tasks import AnswerOptions


def answer_frame(
    predictor: Predictor, frame: Any, reading: ReadOptions, wanted: AnswerOptions, *, explain: bool
) -> Any:
    make = _frame_maker(frame)
    with predictor.task.open(frame, reading) as inputs:
        found = predictor.answers((example for example, _ in inputs), wanted, explain=explain)
        records = [answer.to_dict() for _, answer in found]
    if len(records) != len(frame):
        raise DataError(
            f"The frame's {len(frame):,} rows were read as {len(records):,} inputs, so the answers "
            "do not fit its rows. Use alberti.predict."
        )
    return make(records or [predictor.blank_answer(wanted, explain=explain).to_dict()])


def _frame_maker(source: Any) -> Callable[[Sequence[Mapping[str, Any]]], Any]:
    """A function that makes a frame from one record for each of the source's rows.

    For a source with no rows, one record gives the columns and their types.
    """
    # The type is asked, because a pandas frame has an attribute for each column.
    table = source.to_frame() if hasattr(type(source), "to_frame") else source
    kind = type(table)
    if hasattr(kind, "compute"):
        raise DataError("This frame is lazy. Call predict_frame on each of its partitions.")
    if hasattr(kind, "itertuples"):  # pandas
        return lambda records: kind(records).iloc[: len(table)].set_axis(table.index)
    if hasattr(kind, "iter_rows"):  # polars
        return lambda records: kind(records, infer_schema_length=None).head(len(table))
    if hasattr(kind, "from_pylist"):  # Arrow
        return lambda records: kind.from_pylist(records).slice(0, len(table))
    raise DataError(
        f"Give a frame of pandas, polars or Arrow, not a {kind.__name__}. For a list or a file, "
        "use alberti.predict."
    )
