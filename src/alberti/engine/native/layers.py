"""Stored weights as the layers that the C code takes. It reads each tuple's items in order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from alberti.checkpoint import Weights
from alberti.config import QKV, Config, Head
from alberti.engine.interface import ACTIVATION_ZERO, Unsupported, least_peak
from alberti.engine.native import _core
from alberti.errors import ModelError

IDENTITY = 0
ACTIVATIONS = {"gelu": 1, "gelu_tanh": 2, "relu": 3}  # as csrc/layers.h numbers them


class Quantizer(NamedTuple):
    zero: int
    step: float  # 0 gives each token its own
    least_peak: float
    one_sided: bool


class Norm(NamedTuple):
    weight: np.ndarray
    bias: np.ndarray
    epsilon: float


class Attention(NamedTuple):
    qkv: "_core.Linear"
    output: "_core.Linear"
    norm: Norm
    heads: int


class Ffn(NamedTuple):
    up: "_core.Linear"
    down: "_core.Linear"
    exact_up: "_core.Linear | None"
    exact_down: "_core.Linear | None"
    norm: Norm
    activation: int


class Packer:
    """Packs a model's layers, by name, for one kernel."""

    def __init__(self, config: Config, weights: Weights, kernel: str) -> None:
        self._config, self._weights, self._kernel = config, weights, kernel

    def attention(self, name: str) -> Attention:
        qkv = self._product([f"{name}.{part}" for part in QKV])
        output = self._product([f"{name}.output"])
        return Attention(qkv, output, self.norm(f"{name}.norm"), self._config.heads)

    def ffn(self, name: str) -> Ffn:
        up, down = self._product([f"{name}.up"]), self._product([f"{name}.down"], activated=True)
        exact_up = exact_down = None
        if len(self._weights.get(f"{name}.exact_up.weight", ())):
            exact_up = self.linear(f"{name}.exact_up")
            exact_down = self.linear(f"{name}.exact_down", np.zeros(self._config.hidden_size))
        activation = ACTIVATIONS[self._config.activation]
        return Ffn(up, down, exact_up, exact_down, self.norm(f"{name}.norm"), activation)

    def norm(self, name: str) -> Norm:
        weight, bias = (floats(self._weights[f"{name}.{leaf}"]) for leaf in ("weight", "bias"))
        return Norm(weight, bias, self._config.norm_eps)

    def linear(self, name: str, bias: np.ndarray | None = None) -> "_core.Linear":
        """A layer that computes in float, though it may be stored as int8 to save space."""
        weight = self._weights[f"{name}.weight"]
        if weight.dtype == np.int8:
            weight = weight * self._weights[f"{name}.scale"][:, None]
        bias = self._weights[f"{name}.bias"] if bias is None else bias
        return _core.pack_floats(self._kernel, floats(weight), floats(bias))

    def _product(self, layers: Sequence[str], *, activated: bool = False) -> "_core.Linear":
        """A block's linear layers side by side, in float or in int8."""

        def joined(leaf: str) -> np.ndarray:
            parts = [self._weights[f"{layer}.{leaf}"] for layer in layers]
            return np.ascontiguousarray(np.concatenate(parts) if len(parts) > 1 else parts[0])

        weight, bias, first = joined("weight"), floats(joined("bias")), layers[0]
        if weight.dtype != np.int8:
            return _core.pack_floats(self._kernel, floats(weight), bias)
        smooth = floats(self._weights.get(f"{first}.smooth", np.ones(weight.shape[1])))
        zero = ACTIVATION_ZERO if activated else 128
        least = least_peak(self._config.activation if activated else None)
        quantizer = Quantizer(zero, self._step(first), least, activated)
        scale = floats(joined("scale"))
        packed = _core.pack_int8(self._kernel, weight, bias, scale, smooth, quantizer)
        if packed is None:
            raise Unsupported(f"the weights of {first}, whose sums could overflow")
        return packed

    def _step(self, layer: str) -> float:
        step = self._weights.get(f"{layer}.step")
        if step is None:
            return 0.0
        if step.size != 1 or not step.item() > 0:
            raise ModelError(f"The tensor {layer}.step is damaged. Quantize the model again.")
        return step.item()


def check_shapes(config: Config, head: Head, weights: Weights) -> None:
    """Raise a ValueError that names a misshapen tensor.

    The C code is safe without this, but some shapes it sees only as it runs, and it knows no names.
    """
    shapes, hidden = config.shapes() | head.shapes(config), config.hidden_size
    for name, array in weights.items():
        layer, _, leaf = name.rpartition(".")
        if leaf == "scale" and f"{layer}.weight" in shapes:
            shapes[name] = shapes[f"{layer}.weight"][:1]
        elif name.endswith(".exact_up.bias"):
            shapes[f"{layer}.weight"] = len(array), hidden
            shapes[f"{layer.removesuffix('up')}down.weight"] = hidden, len(array)
    for name, shape in shapes.items():
        if name in weights and weights[name].shape != shape:
            raise ValueError(name)


def floats(array: np.ndarray) -> np.ndarray:
    return np.require(array, np.float32, ["C_CONTIGUOUS", "ALIGNED"])
