"""The shapes that a model for single texts can take: how deep it is, and what its head reads."""

from dataclasses import dataclass, replace

import numpy as np

from alberti.checkpoint import Checkpoint
from alberti.checkpoint.speed_settings import first_passes
from alberti.tasks import Task
from alberti.training.heads.averaging import averaged, averaged_config, with_averaging_pass
from alberti.training.heads.states import States


@dataclass(frozen=True)
class HeadInput:
    """What a head reads: `[CLS]` or the mean state, after a number of passes."""

    depth: int  # the base's passes that it keeps
    averages: bool = False  # whether an averaging pass follows them

    def applied_to(self, base: Checkpoint) -> Checkpoint:
        return with_averaging_pass(first_passes(base, self.depth)) if self.averages else base

    def features(self, base: Checkpoint, states: States) -> np.ndarray:
        """`[rows, H]`: what the head is given."""
        first, mean = states.first[self.depth - 1], states.mean[self.depth - 1]
        if self.averages:
            return averaged(first, mean)
        return mean if base.config.pooling == "mean" else first

    def describe(self, base: Checkpoint) -> str:
        reads = "the mean state" if self.averages or base.config.pooling == "mean" else "[CLS]"
        return f"{reads} after pass {self.depth} of {len(base.config.passes)}"


def plain_input(base: Checkpoint) -> HeadInput:
    return HeadInput(len(base.config.passes))


def averaging_inputs(base: Checkpoint, task: Task) -> list[HeadInput]:
    """An input from an averaging pass for each depth at which the model opens in transformers.

    There ALBERT's layer groups must be of one size, which allows only a depth of one or two. A
    model that does not open there anyway may have any depth.
    """
    if base.config.pooling == "mean" or base.config.pattern != "full":
        return []
    model = replace(base, head=task.head(base.config))

    def opens(depth: int) -> bool:
        cut = replace(base.config, passes=base.config.passes[:depth])
        return replace(model, config=averaged_config(cut)).interchangeable

    depths = range(1, len(base.config.passes) + 1)
    return [
        HeadInput(depth, averages=True)
        for depth in depths
        if opens(depth) or not model.interchangeable
    ]
