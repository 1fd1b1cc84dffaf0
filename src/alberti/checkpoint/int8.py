"""The tensors that an int8 model stores beside its matrices."""

import numpy as np

from alberti.checkpoint.folder import Checkpoint
from alberti.errors import ModelError


def check_weights(model: Checkpoint) -> None:
    """Name any tensor of the int8 scheme that is missing, misshapen or not finite."""
    weights, wide = model.weights, model.config.hidden_size
    shapes = {}
    for name, array in weights.items():
        layer = name.rsplit(".", 1)[0]
        if array.dtype == np.int8:
            shapes[f"{layer}.scale"] = array.shape[:1]
            if layer.endswith(("query", "output", "up")):
                shapes[f"{layer}.smooth"] = array.shape[1:]
            if layer.endswith("down"):
                part = layer.removesuffix(".down")
                count = np.size(weights.get(f"{part}.exact_up.bias", ()))
                shapes[f"{part}.exact_up.bias"] = (count,)
                shapes[f"{part}.exact_up.weight"] = (count, wide)
                shapes[f"{part}.exact_down.weight"] = (wide, count)
        elif name == f"{layer}.weight" and f"{layer}.scale" in weights:
            raise ModelError(f"In {model.folder}, the tensor {name} has scales but is not int8.")
    for name, shape in shapes.items():
        if name not in weights or weights[name].shape != shape:
            raise ModelError(f"In {model.folder}, the tensor {name} is missing or misshapen.")
        if not np.isfinite(weights[name]).all():  # Quantising would hide it in a wrong answer.
            raise ModelError(f"In {model.folder}, the tensor {name} holds NaN or infinity.")
