"""A task and a network together: from a batch of inputs to their answers, by the fastest path."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from alberti.checkpoint import Checkpoint
from alberti.data import Example
from alberti.engine.interface import Answered
from alberti.engine.network import Network
from alberti.tasks import AnswerOptions, Task
from alberti.tasks.parts.answering import batches_by_output

if TYPE_CHECKING:
    from alberti.engine.native.engine import NativeEngine


class Answerer:
    """It checks no input and gives no warning. `options` are those of `Network`."""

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
        """For a task with one answer to a text, it can also fill `logits` `[inputs, C]`."""
        if self._native:
            found, skipped = self._native.predict(inputs, options, logits)
            if not skipped:
                return found
        else:
            found = Answered([None] * len(inputs), [0] * len(inputs), 0, 0, 0)
        return self._completed(found, inputs, options, logits)

    def with_depth(self, answer: Any, depth: int) -> Any:
        return replace(answer, depth=depth) if self.network.exit_rule.thresholds else answer

    def _completed(
        self,
        found: Answered,
        inputs: Sequence[str | Example],
        options: AnswerOptions,
        logits: np.ndarray | None,
    ) -> Answered:
        """Python tokenises and decodes the inputs that have no answer yet."""
        task, (answers, sizes, truncated, windowed, unknown) = self._task, found
        places = [place for place, answer in enumerate(answers) if answer is None]
        examples = [as_example(inputs[place]) for place in places]
        items = task.encode(examples, self._tokenizer)
        for part in batches_by_output(items, self._width):
            rows = places[part], examples[part], items[part], self.network.run(items[part])
            for place, example, item, (outputs, depth) in zip(*rows, strict=True):
                answers[place] = self.with_depth(
                    task.answer(example, item, outputs, options), depth
                )
                sizes[place] = item.size
                truncated, windowed = truncated + item.truncated, windowed + item.windowed
                unknown += sum(each.ids.count(self._tokenizer.unknown) for each in item.sequences)
                if logits is not None:
                    logits[place] = task.logits(outputs)
        return Answered(answers, sizes, truncated, windowed, unknown)


def as_example(given: str | Example) -> Example:
    return Example(given) if isinstance(given, str) else given
