"""What tasks with one answer for a whole text, or for a pair, have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from alberti.data import Dataset, Example
from alberti.errors import DataError
from alberti.tasks import ranking
from alberti.tasks.parts.answering import Explainable, Item
from alberti.tasks.task import Task
from alberti.text import Tokenizer, fit_pair, window_starts


@dataclass(frozen=True, kw_only=True)
class SequenceTask(Task, Explainable):
    """A long text is read in windows, and `logits` joins their outputs."""

    head_kind = "sequence"

    def for_data(self, dataset: Dataset) -> Self:
        if self.metric in ranking.METRICS and not ranking.has_queries(dataset.examples):
            raise DataError(
                f"--metric {self.metric} needs pairs of a query and a candidate, with several "
                f"rows for a query, and {dataset.name} has none such. Choose another metric."
            )
        return super().for_data(dataset)

    def leak_key(self, example: Example) -> Example:
        """A query's candidates stay together where their order is the metric."""
        if self.metric not in ranking.METRICS:
            return example
        return replace(example, group=example.group or example.text)

    def encode(self, examples: Sequence[Example], tokenizer: Tokenizer) -> list[Item]:
        firsts = tokenizer.encode([example.text for example in examples])
        seconds = iter(tokenizer.encode([e.pair for e in examples if e.pair is not None]))
        return [
            self._item(first, None if example.pair is None else next(seconds), tokenizer)
            for example, first in zip(examples, firsts, strict=True)
        ]

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[0] if len(outputs) == 1 else outputs.mean(0)

    def _item(self, first: list[int], second: list[int] | None, tokenizer: Tokenizer) -> Item:
        room = self.max_length - tokenizer.special_count(pair=second is not None)
        lengths = len(first), len(second or ())
        if sum(lengths) <= room:
            return Item([tokenizer.join(first, second)])
        kept = fit_pair(*lengths, room)
        # Both texts advance together, so a short one is repeated beside each part of a long one.
        count = max(len(window_starts(n, k, k)) for n, k in zip(lengths, kept, strict=True))
        windows = []
        for index in tokenizer.truncated([*range(count)], 1 if self.truncate else count):
            a, b = ((n - k) * index // (count - 1) for n, k in zip(lengths, kept, strict=True))
            part = None if second is None else second[b : b + kept[1]]
            windows.append(tokenizer.join(first[a : a + kept[0]], part))
        return Item(windows, truncated=self.truncate, windowed=not self.truncate)
