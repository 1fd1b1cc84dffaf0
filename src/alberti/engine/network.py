"""A model that runs, from tokens to outputs, on whichever engine suits it.

A pass is one layer of the encoder: in ALBERT, one use of the shared block. An exit is a head that
can answer before the last pass, and exit 0 does so from n-grams alone. A sequence's reads are the
tokens whose states the head needs: `[CLS]` for a class, and a token for each word when tagging.

Shapes: R reads in all, H hidden units and C outputs.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Self

import numpy as np

from alberti.checkpoint import Checkpoint, Weights
from alberti.config import Config, Head
from alberti.engine.choice import start_engine
from alberti.engine.exits import ExitRule
from alberti.engine.interface import Result
from alberti.errors import ModelError
from alberti.tasks import Item, gives_label_sets
from alberti.tasks.parts.answering import batches_by_output
from alberti.text import Packed, Tokens


class Network:
    """Runs a model's tokenized inputs on an engine, and keeps no state between calls.

    With `multilabel`, an exit's confidence is that of a set of labels, and not of one class.
    `options` are those of `start_engine`.
    """

    def __init__(
        self,
        config: Config,
        head: Head,
        weights: Weights,
        *,
        multilabel: bool = False,
        **options: Any,
    ) -> None:
        self._config = config = head.usable(config)
        floors = config.exit_floors
        if floors and (head.kind != "sequence" or len(floors) != head.outputs):
            raise ModelError("The model's exit_floors do not fit its labels. Calibrate it again.")
        self.exit_rule = ExitRule(config.thresholds, multilabel, floors)
        self.engine = start_engine(config, head, weights, self.exit_rule, **options)

    @classmethod
    def of(cls, model: Checkpoint, **options: Any) -> Self:
        """The network of a checkpoint with a head and a task. `options` are the constructor's."""
        assert model.head
        multilabel = gives_label_sets(model.task)
        return cls(model.config, model.head, model.weights, multilabel=multilabel, **options)

    def __call__(self, batch: Packed) -> np.ndarray:
        """The outputs `[R, C]` at the tokens that the batch reads."""
        return np.concatenate([rows for rows, _ in self.engine.run(_unpacked(batch))])

    def outputs(self, items: Sequence[Item]) -> list[np.ndarray]:
        """`[item.reads, C]` for each item, in order, whatever order they were computed in."""
        return [rows for rows, _ in self.run(items)]

    def run(self, items: Sequence[Item]) -> list[Result]:
        """Each item's outputs `[item.reads, C]`, with the depth of its deepest sequence."""
        return _by_item(items, self.engine.run(_sequences(items)))

    def trace(self, items: Sequence[Item]) -> Iterator[np.ndarray]:
        """The states that the head reads after every pass, `[item.reads, passes, H]`.

        No text leaves early.
        """
        for part in batches_by_output(items, len(self._config.passes) * self._config.hidden_size):
            found = self.engine.trace(_sequences(items[part]))
            yield from (states for states, _ in _by_item(items[part], found))


def _sequences(items: Sequence[Item]) -> list[Tokens]:
    return [tokens for item in items for tokens in item.sequences]


def _unpacked(batch: Packed) -> list[Tokens]:
    ends, read_ends = batch.lengths.cumsum()[:-1], batch.read_counts.cumsum()[:-1]
    ids, segments = np.split(batch.ids, ends), np.split(batch.segments, ends)
    reads = np.split(batch.positions[batch.reads], read_ends)
    return [
        Tokens(i.tolist(), len(s) - int(s.sum()), r.tolist())
        for i, s, r in zip(ids, segments, reads, strict=True)
    ]


def _by_item(items: Sequence[Item], found: list[Result]) -> list[Result]:
    """Join the results of each item's sequences."""
    if len(found) == len(items):
        return found
    results, joined = iter(found), []
    for item in items:
        rows, depths = zip(*islice(results, len(item.sequences)), strict=True)
        joined.append((np.concatenate(rows), max(depths)))
    return joined
