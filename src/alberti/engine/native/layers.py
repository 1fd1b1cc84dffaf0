"""Stored weights as the layers that the C code takes. It reads each tuple's items in order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from alberti.checkpoint import Weights
from alberti.config import QKV, Config
from alberti.engine.interface import ACTIVATION_ZERO, Unsupported, least_peak
from alberti.engine.native import _core

IDENTITY = 0
ACTIVATIONS = {"gelu": 1, "gelu_tanh": 2, "relu": 3}  # as runtime/layers.h numbers them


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
        step = self._weights.get(f"{first}.step", np.zeros(1)).item()  # 0 for one a token
        quantizer = Quantizer(zero, step, least, activated)
        scale = floats(joined("scale"))
        packed = _core.pack_int8(self._kernel, weight, bias, scale, smooth, quantizer)
        if packed is None:
            raise Unsupported(f"the weights of {first}, whose sums could overflow")
        return packed


def floats(array: np.ndarray) -> np.ndarray:
    return np.require(array, np.float32, ["C_CONTIGUOUS", "ALIGNED"])
