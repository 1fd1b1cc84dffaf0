"""From float weights to int8 ones that keep the model's answers.

Stock int8 gives a whole tensor of activations one scale. In ALBERT a few channels are ten times
louder than the rest, which are then rounded away. Calibration finds those channels, and:

- the loudest FFN neurons move to a small float FFN beside the int8 one;
- other loud channels are turned down, and their weights up (SmoothQuant, Xiao et al. 2022);
- weights are rounded to suit the inputs that they really get.

Normalised inputs then fit one fixed scale. The FFN's activations, whose size varies widely,
get a scale for each token.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from alberti.checkpoint import Checkpoint, Weights
from alberti.config import QKV, Head
from alberti.engine.network import Network
from alberti.quantization.rounding import round_for_inputs, round_nearest
from alberti.tasks import Item

PRODUCTS = ("query", "output", "up", "down")  # "query" stands for the fused Q, K and V
EXACT_NEURONS = 16
SMOOTHING = 0.7  # how much of a channel's loudness goes to its weights
HEADROOM = 1.15  # of a fixed scale, over the loudest value in calibration


@dataclass(frozen=True)
class Scheme:
    """The default is the fastest. Each change trades speed for exactness."""

    per_token: bool = False  # a scale a token in every product, not only after the activation
    keep_float: tuple[str, ...] = ()  # products that stay float in every block


@dataclass
class Statistics:
    """Of one product's input, over all calibration tokens and all passes."""

    moments: np.ndarray  # [in, in]
    peaks: np.ndarray  # [in]
    swamping: np.ndarray  # [in]: the rounding noise that a channel causes by setting tokens' scales

    def add(self, x: np.ndarray) -> None:
        self.moments += x.T @ x
        sizes = np.abs(x)
        self.peaks = np.maximum(self.peaks, sizes.max(0))
        self.swamping += np.bincount(sizes.argmax(1), sizes.max(1) ** 2, len(self.peaks))


def calibrate(
    model: Checkpoint, head: Head, items: Sequence[Item], threads: int
) -> dict[str, Statistics]:
    found: dict[str, Statistics] = {}

    def observe(name: str, x: np.ndarray) -> None:
        if name not in found:
            width = x.shape[1]
            found[name] = Statistics(np.zeros((width, width), np.float32), *np.zeros((2, width)))
        found[name].add(x)

    config = model.config.without_early_exits()  # any pass may be asked for later
    network = Network(config, head, model.weights, threads=threads, observer=observe)
    network.engine.batch_tokens *= (
        4  # adding to the moments costs the same for few rows as for many
    )
    network.outputs(items)
    return found


def quantize_weights(model: Checkpoint, statistics: dict[str, Statistics]) -> Weights:
    """Every product in int8, with fixed scales. `apply_scheme` chooses among these tensors."""
    weights = dict(model.weights)
    for name, seen in statistics.items():
        if name.endswith(".down"):
            _move_loud_neurons(weights, name.removesuffix(".down"), seen)
    for name, seen in statistics.items():
        part, product = name.rsplit(".", 1)
        layers = [f"{part}.{layer}" for layer in (QKV if product == "query" else [product])]
        _quantize_product(weights, layers, seen, smooth=product != "down")
    for name in ("embeddings.word", "head.pooler"):  # large, and cheap to compute in float
        if f"{name}.weight" in weights:
            weights[f"{name}.weight"], weights[f"{name}.scale"] = round_nearest(
                weights[f"{name}.weight"]
            )
    return weights


def apply_scheme(original: Weights, quantized: Weights, scheme: Scheme) -> Weights:
    """The tensors to store."""
    floats = {*scheme.keep_float, *(QKV if "query" in scheme.keep_float else ())}
    weights = dict(quantized)
    for name in quantized:
        *part, layer, leaf = name.split(".")
        in_float = len(part) == 2 and layer in floats
        if in_float and leaf == "weight":
            weights[name] = original[name]
            if layer in ("up", "down"):  # moved neurons stay moved
                kept = np.abs(quantized[".".join([*part, "up.weight"])]).max(1) > 0
                weights[name] = original[name] * (kept[:, None] if layer == "up" else kept)
        elif (in_float and leaf != "bias") or (scheme.per_token and leaf == "step"):
            del weights[name]
    return compacted(weights)


def compacted(weights: Weights) -> Weights:
    return {k: v if k.startswith("head.output") else _compact(v) for k, v in weights.items()}


def as_loaded(weights: Weights) -> Weights:
    """Stored tensors as reading them back will give them."""
    return {k: v.astype(np.float32) if v.dtype == np.float16 else v for k, v in weights.items()}


def _move_loud_neurons(weights: Weights, part: str, seen: Statistics) -> None:
    # By how often they are loud, and by how loud: a rare token can be the one that matters.
    harm = (
        seen.swamping / (seen.swamping.sum() or 1)
        + (seen.peaks / (seen.peaks.max() or 1)) ** 2 / 100
    )
    loud = np.sort(np.argsort(-harm)[: min(EXACT_NEURONS, max(1, len(harm) // 16))])
    up, bias, down = (
        weights[f"{part}.{k}"].copy() for k in ("up.weight", "up.bias", "down.weight")
    )
    weights[f"{part}.exact_up.weight"], weights[f"{part}.exact_up.bias"] = up[loud], bias[loud]
    weights[f"{part}.exact_down.weight"] = down[:, loud]
    up[loud], bias[loud], down[:, loud] = 0, 0, 0  # every activation gives 0 at 0
    weights |= {f"{part}.up.weight": up, f"{part}.up.bias": bias, f"{part}.down.weight": down}


def _quantize_product(weights: Weights, layers: list[str], seen: Statistics, smooth: bool) -> None:
    matrix = np.concatenate([weights[f"{layer}.weight"] for layer in layers])  # [out, in]
    factors = matrix.any(0).astype(np.float32)  # a moved neuron no longer has an input
    if smooth:
        columns, peaks = (
            v.clip(1e-3 * v.max() + 1e-12) for v in (np.abs(matrix).max(0), seen.peaks)
        )
        factors = (columns ** (1 - SMOOTHING) / peaks**SMOOTHING).astype(np.float32)
        step = HEADROOM * (factors * peaks).max(keepdims=True) / 127
        weights |= {f"{layers[0]}.smooth": factors, f"{layers[0]}.step": step.astype(np.float32)}
        matrix = matrix / factors
    levels, scales = round_for_inputs(matrix, seen.moments * np.outer(factors, factors))
    for layer, *pieces in zip(
        layers, *(np.split(v, len(layers)) for v in (levels, scales)), strict=True
    ):
        weights[f"{layer}.weight"], weights[f"{layer}.scale"] = pieces


def _compact(array: np.ndarray) -> np.ndarray:
    """float16 halves the remaining matrices, at an error far under int8's."""
    fits = array.dtype == np.float32 and array.ndim == 2 and np.abs(array).max() < 60_000
    return array.astype(np.float16) if fits else array
