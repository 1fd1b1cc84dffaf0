"""A model as it is tuned: its dropout, and output layers that standardise their inputs."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from alberti.checkpoint import Weights
from alberti.config import Config, Head
from alberti.nn import Model
from alberti.training.heads.averaging import averaging_parts
from alberti.training.heads.scaling import InputScale


class StandardisedLinear(nn.Linear):
    mean: Tensor
    deviation: Tensor

    def __init__(self, scale: InputScale, outputs: int) -> None:
        super().__init__(len(scale.mean), outputs)
        self.register_buffer("mean", torch.tensor(scale.mean), persistent=False)
        self.register_buffer("deviation", torch.tensor(scale.deviation), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward((x - self.mean) / self.deviation)


class TunedModel(Model):
    """The PyTorch model that tuning trains.

    `weights` are not loaded: they only show whether there is an averaging pass, which is frozen.
    With `teachers_width`, hidden states are projected to that width, by a layer that is not saved.
    """

    def __init__(
        self,
        config: Config,
        head: Head,
        weights: Weights,
        input_scales: Sequence[InputScale],
        *,
        dropout: float | None,
        layer_decay: float = 1.0,
        teachers_width: int | None = None,
    ) -> None:
        averaging = averaging_parts(config, weights)
        config = _with_dropout(config, dropout, has_averaging_pass=bool(averaging))
        super().__init__(config, head, layer_decay=layer_decay)
        for scale in input_scales:
            self.set_submodule(scale.layer, StandardisedLinear(scale, head.outputs))
        for part in averaging:
            self.encoder.get_submodule(part).requires_grad_(False)
        self.projection: nn.Module = nn.Identity()
        if teachers_width and teachers_width != config.hidden_size:
            self.projection = nn.Linear(config.hidden_size, teachers_width)


def _with_dropout(config: Config, dropout: float | None, *, has_averaging_pass: bool) -> Config:
    """The config with dropout set. Mean pooling has none by default, as it drowns the signal."""
    if config.pooling == "mean":
        config = replace(config, head_dropout=0.0)
    if dropout is None and (has_averaging_pass or config.pooling == "mean"):
        dropout = 0.0
    if dropout is None:
        return config
    return replace(config, dropout=dropout, attention_dropout=dropout)
