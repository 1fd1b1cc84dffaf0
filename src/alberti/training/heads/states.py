"""A frozen encoder's hidden states after each pass, computed on the training device."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from alberti.checkpoint import Checkpoint
from alberti.config import Head
from alberti.nn import Model
from alberti.nn.layout import Layout
from alberti.tasks import Item
from alberti.text import batch_by_tokens
from alberti.training.data import rows_within
from alberti.training.loop import hardware
from alberti.training.loop.batches import encoder_inputs

BATCH_TOKENS = {"cpu": 768, "mps": 4096, "cuda": 8192}
BATCHES_BETWEEN_CLOCKS = 3


@dataclass(frozen=True)
class States:
    """Pooled states `[passes, rows, H]`. A row that is read in windows has their mean."""

    first: np.ndarray  # of [CLS]
    mean: np.ndarray  # of all tokens
    windows: "dict[int, States]" = field(default_factory=dict)  # by row, with a row for each window

    def __len__(self) -> int:
        return self.first.shape[1]

    def __getitem__(self, rows: np.ndarray | slice) -> "States":
        kept = enumerate(np.arange(len(self))[rows].tolist())
        windows = {place: self.windows[row] for place, row in kept if row in self.windows}
        return States(self.first[:, rows], self.mean[:, rows], windows)


class FrozenEncoder:
    def __init__(self, base: Checkpoint, device: torch.device, precision: str) -> None:
        config, vectors = base.config.plain(), Head("pool", base.config.hidden_size)
        self._model = Model.of(replace(base, config=config, head=vectors)).to(device)
        self._device = device
        self._precision = hardware.choose_precision(precision, device, base.config)
        self._batch_tokens = BATCH_TOKENS[device.type]

    def encode(self, items: Sequence[Item], seconds: float = math.inf) -> States:
        """The states of the first items, as far as the time allows."""
        deadline, sizes = time.monotonic() + seconds, [item.size for item in items]
        found: dict[int, np.ndarray] = {}
        while len(found) < len(items) and (not found or time.monotonic() < deadline):
            count = rows_within(sizes[len(found) :], BATCHES_BETWEEN_CLOCKS * self._batch_tokens)
            rows = range(len(found), len(found) + count)
            for batch in batch_by_tokens(rows, sizes, self._batch_tokens):
                found.update(zip(batch, self._states([items[row] for row in batch]), strict=True))
        means = np.stack([found[row].mean(2) for row in range(len(found))], 2)
        windows = {row: States(*own.copy()) for row, own in found.items() if own.shape[2] > 1}
        return States(means[0], means[1], windows)

    def seconds_per_token(self, items: Sequence[Item]) -> float:
        """Time a forward pass on a sample of the items, after one warm-up call."""
        sequences = [Item([tokens]) for item in items[:512] for tokens in item.sequences]
        sample = sequences[: rows_within([s.size for s in sequences], self._batch_tokens // 2)]
        self._states(sample[:1])
        clock = time.monotonic()
        self._states(sample)
        return (time.monotonic() - clock) / sum(item.size for item in sample)

    @torch.no_grad()
    def _states(self, items: Sequence[Item]) -> list[np.ndarray]:
        """`[2, passes, windows, H]` for each item."""
        ids, lengths, segments, _ = encoder_inputs(items, self._device)
        layout, firsts = Layout(lengths), lengths.cumsum(0) - lengths
        with hardware.autocast(self._device, self._precision):
            passes = self._model.encoder.passes(ids, lengths, segments, None)
            pooled = torch.stack([torch.stack([x[firsts], layout.means(x)]) for x in passes], 1)
        by_item = pooled.cpu().split([len(item.sequences) for item in items], 2)
        return [windows.numpy() for windows in by_item]
