"""Reading a file for a user who wants to see how it is read."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from alberti.data import ReadOptions, Source, open_inputs, read_labelled
from alberti.data.columns.finder import NoLabels
from alberti.data.table import Question
from alberti.tasks import task_named
from alberti.training.settings import FitSettings

SHOWN = 40  # characters of a cell


def rows_as_read(
    data: Source, settings: FitSettings, reading: ReadOptions
) -> Iterator[dict[str, Any]]:
    with showing_first_rows():
        examples = _examples(data, settings, reading)
    for example in examples:
        found = {"text": example.text, "label": None} | example.content()
        found.pop("words", None)
        found |= {"shares": dict(example.shares)} if example.shares else {}
        yield found | ({"spans": [s._asdict() for s in example.spans]} if example.spans else {})


@contextmanager
def showing_first_rows() -> Iterator[None]:
    """Add the file's first rows to any `Question` that the reader raises about its columns."""
    try:
        yield
    except Question as question:
        if not question.first_rows:
            raise
        width = max(map(len, question.first_rows))
        lines = [
            f"  {name:<{width}}  {' | '.join(map(_shortened, values))}"
            for name, values in question.first_rows.items()
        ]
        raise type(question)("\n".join([str(question), "", "The first rows:", *lines])) from None


def _shortened(value: Any) -> str:
    shown = repr(value)  # It escapes control characters, which could drive the terminal.
    return shown if len(shown) <= SHOWN else f"{shown[: SHOWN - 1]}…"


def _examples(data: Source, settings: FitSettings, reading: ReadOptions) -> Sequence[Any]:
    if settings.task:
        return task_named(settings.task)().read(data, reading).examples
    try:
        return read_labelled(data, reading).examples
    except NoLabels:
        if not isinstance(data, str | os.PathLike) or not os.path.isfile(data):  # noqa: PTH113
            raise  # it cannot be read a second time
    with open_inputs(data, reading) as inputs:
        return [example for example, _ in inputs]
