"""Model folders: finding, reading and writing them."""

from alberti.checkpoint.description import Description
from alberti.checkpoint.folder import (
    Checkpoint,
    megabytes,
    read,
    read_description,
)
from alberti.checkpoint.locate import Model, locate
from alberti.checkpoint.split_record import SplitRecord, read_split
from alberti.checkpoint.weights import Weights

__all__ = [
    "Checkpoint",
    "Description",
    "Model",
    "SplitRecord",
    "Weights",
    "locate",
    "megabytes",
    "read",
    "read_description",
    "read_split",
]
