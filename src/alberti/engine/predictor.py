"""Texts in, answers out."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from alberti import checkpoint, machine
from alberti.data import Example
from alberti.engine import int8
from alberti.engine.builder import choose_device
from alberti.engine.chunks import chunks
from alberti.engine.network import Network
from alberti.errors import DataError, UsageError
from alberti.tasks import AnswerOptions, Item, task_of
from alberti.tasks.lengths import LengthReport


class Row(NamedTuple):
    """An input with its raw outputs `[item.reads, C]`."""

    example: Example
    item: Item
    outputs: np.ndarray


class Predictor:
    """A loaded model. It is safe to share between threads, and pickles as its folder's path."""

    def __init__(
        self,
        model: checkpoint.Model,
        *,
        threads: int | None = None,
        device: str = "cpu",
        task: str | None = None,
        truncate: bool = False,
    ) -> None:
        device, cores = choose_device(device), choose_threads(threads)
        stored = checkpoint.read(model)
        self.task = task_of(stored, str(model), task)
        if truncate:
            self.task = replace(self.task, truncate=True)
        if stored.int8:
            int8.check_weights(stored)
        assert stored.folder
        self.folder, self.threads, self.int8 = stored.folder.absolute(), cores, stored.int8
        self._options = {"threads": threads, "device": device, "task": task, "truncate": truncate}
        self._tokenizer = stored.tokenizer
        head = self.task.head(stored.config)
        self._network = Network(stored.config, head, stored.weights, threads=cores, device=device)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Predictor, self.folder, **self._options), ()  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"Predictor({str(self.folder)!r}, task={self.task.name!r}, int8={self.int8})"

    @property
    def labels(self) -> tuple[str, ...]:
        """In the order of the columns of `logits`."""
        return self.task.labels

    def predict(
        self, inputs: Iterable[Any], *, top_k: int | None = None, min_score: float | None = None
    ) -> list[Any]:
        """One answer for each text, or pair of texts, in order.

        `top_k` adds the best few alternatives. Under `min_score`, the model abstains.
        """
        return list(self.stream(inputs, top_k=top_k, min_score=min_score))

    def stream(
        self, inputs: Iterable[Any], *, top_k: int | None = None, min_score: float | None = None
    ) -> Iterator[Any]:
        """As `predict`, but lazily, so that any number of inputs takes the same memory."""
        options = AnswerOptions(top_k, min_score)
        return (self.task.answer(*row, options) for row in self.rows(inputs))

    def logits(self, inputs: Iterable[Any]) -> Any:
        """Raw outputs, `[texts, labels]`. Where their shape varies by text, a list of arrays."""
        found = [self.task.logits(row.outputs) for row in self.rows(inputs)]
        if not self.task.fixed_shape:
            return found
        return np.stack(found) if found else np.empty((0, len(self.labels)), np.float32)

    def rows(
        self, inputs: Iterable[Any], *, live: bool = False, lengths: LengthReport | None = None
    ) -> Iterator[Row]:
        """For Alberti's own commands. If `live`, it does not wait for a chunk to fill."""
        if isinstance(inputs, str):
            inputs = [inputs]
        if (
            hasattr(inputs, "columns")
            or hasattr(inputs, "keys")
            or not isinstance(inputs, Iterable)
        ):
            raise DataError(
                f"Give a list of inputs, not a {type(inputs).__name__}. For a table, give one of "
                "its columns, or call alberti.predict(model, table)."
            )
        lengths = lengths or LengthReport(self.task.max_length)
        for examples in chunks(map(self.task.example, inputs, count(1)), live=live):
            items = self.task.encode(examples, self._tokenizer)
            lengths.add(items)
            yield from map(Row, examples, items, self._network.outputs(items))
        lengths.warn()


def choose_threads(threads: int | None) -> int:
    if threads is not None and not 1 <= threads <= 1024:
        raise UsageError(f"--threads must be from 1 to 1,024, not {threads}.")
    return threads or machine.cpu_count()
