"""Cutting a caller's inputs into chunks, each of which is one call to an engine."""

import queue
import threading
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from alberti.data import Example
from alberti.data.formats.objects import column_values
from alberti.errors import DataError

MAX_ROWS = 1024
MAX_CHARACTERS = 200_000

_PAUSE = object()

Input = TypeVar("Input", bound=str | Example)


def input_values(inputs: Any) -> Iterable[Any]:
    """The items of a list, of any other iterable, or of a column of pandas, polars or Arrow."""
    if type(inputs) is list:
        return inputs
    inputs = [inputs] if isinstance(inputs, str) else column_values(inputs)
    if hasattr(inputs, "columns") or hasattr(inputs, "keys") or not isinstance(inputs, Iterable):
        raise DataError(
            f"Give a list of inputs, not a {type(inputs).__name__}. For a table, give one of "
            "its columns, or call alberti.predict(model, table) or alberti.predict_frame."
        )
    return inputs


def chunks(examples: Iterator[Input], *, live: bool = False) -> Iterator[list[Input]]:
    """Yield the inputs in lists of bounded rows and characters.

    With `live`, a list also ends where the source pauses, as a person or a program may.
    """
    chunk: list[Any] = []
    characters = 0
    for example in _with_pauses(examples) if live else examples:
        if isinstance(example, str):
            chunk.append(example)
            characters += len(example)
        elif isinstance(example, Example):
            chunk.append(example)
            characters += len(example.text) + len(example.pair or "")
        if chunk and (example is _PAUSE or len(chunk) >= MAX_ROWS or characters >= MAX_CHARACTERS):
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


def _with_pauses(examples: Iterator[object]) -> Iterator[object]:
    """Read the source in a thread, and yield `_PAUSE` whenever it has nothing ready."""
    waiting: queue.Queue[object] = queue.Queue(MAX_ROWS)

    def read() -> None:
        try:
            for example in examples:
                waiting.put(example)
            waiting.put(None)
        except Exception as error:
            waiting.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        try:
            entry = waiting.get(timeout=0.005)
        except queue.Empty:
            yield _PAUSE
            entry = waiting.get()
        if entry is None:
            return
        if isinstance(entry, Exception):
            yield _PAUSE  # the rows before the bad one still get their answers
            raise entry
        yield entry
