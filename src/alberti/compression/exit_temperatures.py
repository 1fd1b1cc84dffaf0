"""A temperature for each exit, so that a score means the same whichever exit gives it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from alberti.checkpoint import Checkpoint
from alberti.compression.thresholds import ExitOutputs
from alberti.config import NGRAMS
from alberti.data import Example
from alberti.distillation.mean_exits import exit_layers
from alberti.tasks import Item, Task


def by_item(rows: np.ndarray, items: Sequence[Item]) -> list[np.ndarray]:
    """Deal out an array that has a row for each read."""
    return np.split(rows, np.cumsum([item.reads for item in items])[:-1])


@dataclass(frozen=True)
class ExitCalibrator:
    task: Task
    rows: Sequence[Example]
    items: Sequence[Item]

    def calibrate(
        self, model: Checkpoint, outputs: ExitOutputs, thresholds: Sequence[float] = ()
    ) -> tuple[Checkpoint, ExitOutputs]:
        """Fold the temperatures into the exits' weights, and into their outputs.

        Given `thresholds`, each exit is fitted to the rows that reach it. Those are the ones that
        every earlier exit found hard, and an exit that was fitted to all rows is too sure of them.
        """
        tensors = [(f"{NGRAMS}.scale", f"{NGRAMS}.bias")]
        tensors += [(f"{name}.weight", f"{name}.bias") for name in exit_layers(model.config)]
        weights, outputs = dict(model.weights), replace(outputs, logits=outputs.logits.copy())
        reaching = np.ones(len(outputs.familiar), bool)
        for depth, names in enumerate(tensors):
            temperature = self._temperature(outputs.logits[depth], reaching)
            outputs.logits[depth] /= temperature
            weights |= {name: weights[name] / temperature for name in names if name in weights}
            if depth < len(thresholds) and thresholds[depth] < 1:
                reaching &= outputs.confidence(depth) < thresholds[depth]
        return replace(model, weights=weights), outputs

    def _temperature(self, logits: np.ndarray, reaching: np.ndarray) -> float:
        outputs = by_item(logits, self.items)
        chosen = [row for row, own in enumerate(by_item(reaching, self.items)) if own.any()]
        if not chosen:
            return 1.0
        calibrated = self.task.calibrated(
            [self.rows[row] for row in chosen],
            [self.items[row] for row in chosen],
            [outputs[row] for row in chosen],
        )
        return calibrated.settings()["temperature"]
