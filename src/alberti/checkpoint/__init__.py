"""Model folders: finding, reading and writing them."""

from alberti.checkpoint.description import Description
from alberti.checkpoint.folder import (
    Checkpoint,
    megabytes,
    read,
    read_description,
    read_split,
)
from alberti.checkpoint.locate import Model, locate
from alberti.checkpoint.weights import Weights

__all__ = [
    "Checkpoint",
    "Description",
    "Model",
    "Weights",
    "locate",
    "megabytes",
    "read",
    "read_description",
    "read_split",
]
