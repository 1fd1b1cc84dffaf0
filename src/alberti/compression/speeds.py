"""How fast a model's settings are on this machine, and the fp32 model that they are compared to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np
import torch

from alberti.analysis.timing import texts_per_second
from alberti.checkpoint import Checkpoint
from alberti.compression.candidates import Candidate
from alberti.data import Example
from alberti.engine.network import Network
from alberti.presets import PRESETS
from alberti.tasks import Task
from alberti.training.teacher.interface import FEWEST_TIMED, MOST_TIMED, Teacher
from alberti.training.teacher.native import NativeTeacher


@dataclass(frozen=True)
class SpeedBaseline:
    """The fp32 model that speed-ups are multiples of."""

    name: str
    model: Teacher


def albert_in_fp32(tuned: Checkpoint, task: Task) -> SpeedBaseline:
    """ALBERT base with dummy weights, to time against. Speed depends only on its shape."""
    own = tuned.config
    config = replace(PRESETS["base"], vocab_size=own.vocab_size, max_positions=own.max_positions)
    head = task.head(config)
    shapes = config.shapes() | head.shapes(config)
    weights = {name: np.full(shape, 0.01, np.float32) for name, shape in shapes.items()}
    model = replace(tuned, config=config, head=head, weights=weights)
    return SpeedBaseline("ALBERT base in fp32", NativeTeacher.of(model, task.without_shortcut()))


def candidate_speeds(candidates: Sequence[Candidate], task: Task, flops: float) -> list[float]:
    """Each candidate's texts a second.

    The first must be at full depth. All are timed on as many rows as it answers in `flops`.
    """
    plain = candidates[0]
    count = int(np.clip(flops / plain.flops, FEWEST_TIMED, MOST_TIMED))
    rows = list(islice(cycle(plain.scored.rows.examples), count))
    timed = texts_per_second([each.model for each in candidates], rows, torch.get_num_threads())
    return [
        _on_unseen_texts(each, task, rows, speed, at_full_depth=timed[0])
        for each, speed in zip(candidates, timed, strict=True)
    ]


def _on_unseen_texts(
    candidate: Candidate, task: Task, rows: list[Example], speed: float, at_full_depth: float
) -> float:
    """Correct a speed for unseen texts, which take more passes than training rows do."""
    model = candidate.model
    if not model.config.thresholds:
        return speed
    items = task.encode(rows, model.tokenizer)
    taken = [depth for _, depth in Network.of(model, threads=torch.get_num_threads()).run(items)]
    timed_depth = np.average(taken, weights=[item.size for item in items])
    unseen_depth = np.average(candidate.depths, weights=candidate.lengths)
    # Unseen texts give back this share of the passes, and so of the time, that the exits saved.
    share = max(0, unseen_depth - timed_depth) / max(1, len(model.config.passes) - timed_depth)
    saved_seconds = max(0, 1 / at_full_depth - 1 / speed)
    return float(1 / (1 / speed + share * saved_seconds))
