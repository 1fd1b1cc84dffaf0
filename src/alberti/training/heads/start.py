"""The head that a run starts with."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from alberti.checkpoint import Weights
from alberti.nn.model import OUTPUTS
from alberti.training.data import TrainingData
from alberti.training.heads.scaling import InputScale, exit_layers
from alberti.training.heads.sink import Sink
from alberti.training.heads.states import FrozenEncoder

MEASURED_TOKENS = 3000


@dataclass(frozen=True)
class InitialHead:
    """The head's weights at the start of tuning. Tensors that `weights` lacks start at random."""

    weights: Weights = field(default_factory=dict)
    input_scales: Sequence[InputScale] = ()
    sink: Sink | None = None  # what the encoder must keep, for this head to go on working


def blank_head(data: TrainingData, encoder: FrozenEncoder) -> InitialHead:
    """A head whose exits read standardised states, and at first predict the class priors.

    Fitted exits would explain a small file at once, and leave a small encoder little to learn.
    """
    config, task = data.base.config, data.task
    if (head := task.head(config)).kind == "pool":  # Its projection, if any, is fitted already.
        return InitialHead()
    base_rates = task.output_scale(data.train.examples).shift
    weights = {
        name: np.full(shape, base_rates) if len(shape) == 1 else np.zeros(shape)
        for name, shape in head.shapes(config).items()
        if name.startswith(OUTPUTS)
    }
    states = encoder.encode(data.train.shuffled(0).within(MEASURED_TOKENS).items).mean
    scales = map(InputScale.measure, exit_layers(config), states)
    return InitialHead(
        {name: array.astype(np.float32) for name, array in weights.items()},
        [scale for scale in scales if head.pooled and f"{scale.layer}.weight" in weights],
    )
