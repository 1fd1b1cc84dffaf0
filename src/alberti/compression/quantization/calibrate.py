"""Watching what each matrix product is given, as the float model reads some texts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from alberti.checkpoint import Checkpoint
from alberti.engine.network import Network
from alberti.tasks import Item


@dataclass
class Statistics:
    """Statistics of one product's input, over all calibration tokens and all passes."""

    moments: np.ndarray  # [in, in]
    peaks: np.ndarray  # [in]
    noise_caused: np.ndarray  # [in]: the squared sizes of a channel where it is a token's largest

    def add(self, x: np.ndarray) -> None:
        self.moments += x.T @ x
        sizes = np.abs(x)
        self.peaks = np.maximum(self.peaks, sizes.max(0))
        self.noise_caused += np.bincount(sizes.argmax(1), sizes.max(1) ** 2, len(self.peaks))


def calibrate(model: Checkpoint, items: Sequence[Item], threads: int) -> dict[str, Statistics]:
    found: dict[str, Statistics] = {}

    def observe(name: str, x: np.ndarray) -> None:
        if name not in found:
            width = x.shape[1]
            found[name] = Statistics(np.zeros((width, width), np.float32), *np.zeros((2, width)))
        found[name].add(x)

    config = model.config.without_early_exits()  # Every pass needs statistics, whatever the exits.
    network = Network.of(replace(model, config=config), threads=threads, observer=observe)
    # Adding to the moments costs the same for few rows as for many.
    network.engine.batch_tokens *= 4
    network.outputs(items)
    return found
