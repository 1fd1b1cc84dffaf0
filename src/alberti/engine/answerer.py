"""A task and a network together: from a batch of inputs to their answers, by the fastest path."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from alberti.checkpoint import Checkpoint
from alberti.data import Example
from alberti.engine.interface import Answered
from alberti.engine.network import Network
from alberti.tasks import AnswerOptions, Item, Task
from alberti.tasks.explanation import explained
from alberti.tasks.parts.answering import batches_by_output

if TYPE_CHECKING:
    from alberti.engine.native.columns import AnswerColumns
    from alberti.engine.native.engine import NativeEngine


class Row(NamedTuple):
    """An input with its raw outputs `[item.reads, C]`."""

    example: Example
    item: Item
    outputs: np.ndarray
    depth: int  # passes that it took
    omitted: Sequence[np.ndarray] | None = None  # to explain it: the outputs without each word


class Answerer:
    """Answers batches of inputs: in C where it can, and otherwise with Python's tokenizer.

    It checks no input and gives no warning. `options` are those of `Network`.
    """

    def __init__(self, model: Checkpoint, task: Task, **options: Any) -> None:
        self._task, self._tokenizer = task, model.tokenizer
        self._width = task.head(model.config).outputs
        self.network = Network.of(model, task=(task, model.tokenizer), **options)
        engine = self.network.engine
        self._native = cast("NativeEngine", engine) if engine.reads_texts else None

    def __call__(
        self,
        inputs: Sequence[str | Example],
        options: AnswerOptions = AnswerOptions(),
        logits: np.ndarray | None = None,
    ) -> Answered:
        """Answer a batch. For a task with one answer a text, also fill `logits` `[inputs, C]`."""
        if self._native:
            found, skipped = self._native.predict(inputs, options, logits)
            return self._fill_in(found, inputs, options, logits) if skipped else found
        unanswered = Answered([None] * len(inputs), [0] * len(inputs), 0, 0, 0)
        return self._fill_in(unanswered, inputs, options, logits)

    def columns(self, texts: Sequence[Any], options: AnswerOptions) -> "AnswerColumns":
        """Answer Arrow strings with `NativeEngine.predict_columns`. The engine must read texts."""
        assert self._native
        return self._native.predict_columns(texts, options)

    def rows(self, examples: Sequence[Example]) -> Iterator[Row]:
        """Tokenize the examples in Python, and yield each with the network's raw outputs."""
        items = self._task.encode(examples, self._tokenizer)
        for part in batches_by_output(items, self._width):
            found = zip(examples[part], items[part], self.network.run(items[part]), strict=True)
            yield from (Row(example, item, *result) for example, item, result in found)

    def decode(self, row: Row, options: AnswerOptions) -> Any:
        """Turn a row's raw outputs into an answer, with its depth if the model has early exits."""
        answer: Any = self._task.answer(row.example, row.item, row.outputs, options)
        if row.omitted is not None:
            answer = explained(self._task, answer, row.example, row.item, row.outputs, row.omitted)
        return replace(answer, depth=row.depth) if self.network.exit_rule.thresholds else answer

    def _fill_in(
        self,
        found: Answered,
        inputs: Sequence[str | Example],
        options: AnswerOptions,
        logits: np.ndarray | None,
    ) -> Answered:
        """Answer the inputs whose answers are still None, by way of Python's tokenizer."""
        answers, sizes, truncated, windowed, unknown = found
        places = [place for place, answer in enumerate(answers) if answer is None]
        rows = self.rows([as_example(inputs[place]) for place in places])
        for place, row in zip(places, rows, strict=True):
            answers[place], sizes[place] = self.decode(row, options), row.item.size
            truncated, windowed = truncated + row.item.truncated, windowed + row.item.windowed
            unknown += sum(each.ids.count(self._tokenizer.unknown) for each in row.item.sequences)
            if logits is not None:
                logits[place] = self._task.logits(row.outputs)
        return Answered(answers, sizes, truncated, windowed, unknown)


def as_example(given: str | Example) -> Example:
    return Example(given) if isinstance(given, str) else given
