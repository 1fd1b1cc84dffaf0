"""Running one of our models: on the engine if training is on the CPU, else on the same device."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Protocol

import numpy as np
import torch

from alberti.checkpoint import Checkpoint
from alberti.data import Example
from alberti.engine.network import Network
from alberti.nn import Model
from alberti.tasks import Item, Task
from alberti.text import Tokenizer, batch_by_tokens
from alberti.training.data import EncodedRows
from alberti.training.loop.batches import encoder_inputs

CPU = torch.device("cpu")
BATCH_TOKENS, SHARD_TOKENS = 8192, 4096

Trace = tuple[np.ndarray, np.ndarray]  # states `[reads, passes, H]` and outputs `[reads, C]`


class Runner(Protocol):
    def trace(self, items: Sequence[Item]) -> Iterator[Trace]:
        """Yield each item's states after every pass, and its outputs at full depth."""

    def outputs(self, items: Sequence[Item]) -> list[np.ndarray]: ...


def start_runner(model: Checkpoint, device: torch.device) -> Runner:
    """The engine on a CPU or for a model with int8 or early exits, and PyTorch otherwise."""
    if device.type == "cpu" or model.int8 or model.config.thresholds:
        return EngineRunner(model)
    return TorchRunner(model, device)


def shards(task: Task, tokenizer: Tokenizer, texts: Iterable[Example]) -> Iterator[EncodedRows]:
    """The texts in parts that take a model a few seconds each."""
    remaining, shard = map(task.comparable, texts), EncodedRows([], [])
    while more := list(islice(remaining, 16)):
        shard += EncodedRows.of(more, task, tokenizer)
        if shard.tokens >= SHARD_TOKENS:
            yield shard
            shard = EncodedRows([], [])
    if shard.items:
        yield shard


class EngineRunner:
    def __init__(self, model: Checkpoint) -> None:
        self._network = Network.of(model, threads=torch.get_num_threads())
        self._passes = len(model.config.passes)

    def trace(self, items: Sequence[Item]) -> Iterator[Trace]:
        for rows in self._network.trace(items):
            yield rows, self._network.engine.head(np.ascontiguousarray(rows[:, -1]), self._passes)

    def outputs(self, items: Sequence[Item]) -> list[np.ndarray]:
        return self._network.outputs(items)


class TorchRunner:
    def __init__(self, model: Checkpoint, device: torch.device) -> None:
        assert model.head
        self._model = Model.of(replace(model, config=model.head.usable(model.config))).to(device)
        self._device = device

    def trace(self, items: Sequence[Item]) -> Iterator[Trace]:
        found = dict(self._in_batches(items))
        return (found[row] for row in range(len(items)))

    def outputs(self, items: Sequence[Item]) -> list[np.ndarray]:
        found = {row: outputs for row, (_, outputs) in self._in_batches(items)}
        return [found[row] for row in range(len(items))]

    def _in_batches(self, items: Sequence[Item]) -> Iterator[tuple[int, Trace]]:
        for rows in batch_by_tokens(range(len(items)), [i.size for i in items], BATCH_TOKENS):
            batch = [items[row] for row in rows]
            with torch.no_grad():
                exits, states = self._model.every_pass(*encoder_inputs(batch, self._device), None)
            bounds = np.cumsum([item.reads for item in batch])[:-1]
            parts = (np.split(x.cpu().numpy(), bounds) for x in (states.transpose(0, 1), exits[-1]))
            yield from zip(rows, zip(*parts, strict=True), strict=True)
