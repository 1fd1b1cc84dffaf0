"""The check of a model's tensors: their names, shapes, types and values."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from alberti.checkpoint.weights import Weights
from alberti.config import NGRAMS, Shapes
from alberti.errors import ModelError

POSITIVE = (".scale", ".smooth", ".step", ".idf")
ROUNDED = ("embeddings.word.", "attention.", "ffn.", "head.pooler.")  # The engines scale these.


@dataclass(frozen=True)
class StoredTensors:
    arrays: Weights
    folder: Path
    int8: bool

    def checked(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        if name not in self.arrays:
            raise ModelError(
                f"{self.folder} lacks the tensor {name}. Its weights do not fit its config."
            )
        array = self.arrays[name]
        if array.shape != shape:
            raise ModelError(
                f"In {self.folder}, the tensor {name} has the shape {list(array.shape)}, but the "
                f"config needs {list(shape)}. Are they from the same model?"
            )
        if problem := self._problem(name, array):
            raise ModelError(
                f"In {self.folder}, the tensor {name} {problem}. Copy or download the model again."
            )
        return array

    def int8_parts(self, weights: Weights, hidden_size: int) -> Weights:
        """What the int8 scheme stores beside these matrices."""
        shapes: Shapes = {}
        has_steps = any(name.endswith(".step") for name in self.arrays)
        for name, array in weights.items():
            layer = name.removesuffix(".weight")
            if array.dtype == np.int8:
                shapes[f"{layer}.scale"] = array.shape[:1]
            if array.dtype == np.int8 and layer.endswith(("query", "output", "up")):
                shapes[f"{layer}.smooth"] = array.shape[1:]
                shapes |= {f"{layer}.step": (1,)} if has_steps else {}
            if layer.endswith(".down"):
                part = layer.removesuffix(".down")
                count = np.size(self.arrays.get(f"{part}.exact_up.bias", ()))
                shapes[f"{part}.exact_up.bias"] = (count,)
                shapes[f"{part}.exact_up.weight"] = (count, hidden_size)
                shapes[f"{part}.exact_down.weight"] = (hidden_size, count)
        return {name: self.checked(name, shape) for name, shape in shapes.items()}

    def _problem(self, name: str, array: np.ndarray) -> str | None:
        has_scales = f"{name.removesuffix('.weight')}.scale" in self.arrays
        is_rounded = self.int8 and name.startswith(ROUNDED) and has_scales
        if name.endswith(".bucket"):
            is_sound = array.dtype.kind == "i" and len(np.unique(array)) == len(array)
            return None if is_sound else "does not hold distinct whole numbers"
        wanted = np.dtype(np.int8 if is_rounded or name == f"{NGRAMS}.weight" else np.float32)
        if array.dtype != wanted:
            return f"is {array.dtype}, where the config and the other tensors need {wanted}"
        if not np.isfinite(array).all():
            return "holds NaN or infinity"
        if name.endswith(POSITIVE) and not (array > 0).all():
            return "holds a factor that is zero or negative"
        return None
