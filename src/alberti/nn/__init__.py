"""The PyTorch model, for Alberti's training and for users' own loops."""

from alberti.errors import require

require("torch", "train")

from alberti.config import Block, Config, Head, plan_passes  # noqa: E402
from alberti.nn.encoder import Encoder  # noqa: E402
from alberti.nn.model import Model, PretrainingModel  # noqa: E402
from alberti.presets import preset  # noqa: E402

__all__ = [
    "Block",
    "Config",
    "Encoder",
    "Head",
    "Model",
    "PretrainingModel",
    "plan_passes",
    "preset",
]
