"""From float weights to int8 ones that keep the model's answers.

Stock int8 gives a whole tensor of activations one scale. In ALBERT a few outlier channels are
ten times larger than the rest, which are then rounded away. Calibration finds them, and:

- the worst FFN neurons move to a small float FFN beside the int8 one;
- other outlier channels are scaled down, and their weights up (SmoothQuant, Xiao et al. 2022);
- weights are rounded to suit the inputs that they really get.

Normalised inputs then fit one fixed scale. The FFN's activations, whose size varies widely,
get a scale for each token.
"""

from dataclasses import dataclass

import numpy as np

from alberti.checkpoint import Checkpoint, Weights
from alberti.checkpoint.int8 import EXACT_NEURONS, compacted, round_nearest
from alberti.compression.quantization.calibrate import Statistics
from alberti.compression.quantization.rounding import round_for_inputs
from alberti.config import QKV

PRODUCTS = ("query", "output", "up", "down")  # "query" stands for the fused Q, K and V
SMOOTHING = 0.7  # how much of a channel's size goes to its weights
HEADROOM = 1.15  # of a fixed scale, over the largest value in calibration


@dataclass(frozen=True)
class Scheme:
    """How the products are quantized. The default is fastest, and each change is more exact."""

    per_token: bool = False  # whether every product scales each token, as `down` always does
    keep_float: tuple[str, ...] = ()  # products that stay float in every block


def quantize_weights(model: Checkpoint, statistics: dict[str, Statistics]) -> Weights:
    """Every product in int8, with fixed scales. `apply_scheme` chooses among these tensors."""
    weights = dict(model.weights)
    for name, seen in statistics.items():
        if name.endswith(".down"):
            _move_outlier_neurons(weights, name.removesuffix(".down"), seen)
    for name, seen in statistics.items():
        part, product = name.rsplit(".", 1)
        layers = [f"{part}.{layer}" for layer in (QKV if product == "query" else [product])]
        _quantize_product(weights, layers, seen, smooth=product != "down")
    # These are large, and cheap to compute in float. They are rounded only to save space.
    for name, bits in {"embeddings.word": model.config.word_bits, "head.pooler": 8}.items():
        if (matrix := weights.get(f"{name}.weight")) is not None:
            weights[f"{name}.weight"], weights[f"{name}.scale"] = round_nearest(matrix, bits)
    return weights


def apply_scheme(original: Weights, quantized: Weights, scheme: Scheme) -> Weights:
    """The tensors to store: the quantized ones, with those that the scheme keeps in float."""
    floats = {*scheme.keep_float, *(QKV if "query" in scheme.keep_float else ())}
    weights = dict(quantized)
    for name in quantized:
        *part, layer, leaf = name.split(".")
        in_float = len(part) == 2 and layer in floats
        if in_float and leaf == "weight":
            weights[name] = original[name]
            if layer in ("up", "down"):  # The outlier neurons stay in their own float FFN.
                kept = np.abs(quantized[".".join([*part, "up.weight"])]).max(1) > 0
                weights[name] = original[name] * (kept[:, None] if layer == "up" else kept)
        elif (in_float and leaf != "bias") or (scheme.per_token and leaf == "step"):
            del weights[name]
    return compacted(weights)


def _move_outlier_neurons(weights: Weights, part: str, seen: Statistics) -> None:
    # Neurons are ranked by how often they set a token's scale. Their peaks count a little too,
    # since a rare token can be the one that decides the answer.
    often = seen.noise_caused / (seen.noise_caused.sum() or 1)
    harm = often + (seen.peaks / (seen.peaks.max() or 1)) ** 2 / 100
    outliers = np.sort(np.argsort(-harm)[: min(EXACT_NEURONS, max(1, len(harm) // 16))])
    names = ("up.weight", "up.bias", "down.weight")
    up, bias, down = (weights[f"{part}.{name}"].copy() for name in names)
    weights[f"{part}.exact_up.weight"] = up[outliers]
    weights[f"{part}.exact_up.bias"] = bias[outliers]
    weights[f"{part}.exact_down.weight"] = down[:, outliers]
    up[outliers], bias[outliers], down[:, outliers] = 0, 0, 0  # every activation gives 0 at 0
    weights |= {f"{part}.up.weight": up, f"{part}.up.bias": bias, f"{part}.down.weight": down}


def _floored(sizes: np.ndarray) -> np.ndarray:
    return sizes.clip(1e-3 * sizes.max() + 1e-12)


def _quantize_product(weights: Weights, layers: list[str], seen: Statistics, smooth: bool) -> None:
    """Round, in place, the `layers` that share one input, as a single matrix."""
    matrix = np.concatenate([weights[f"{layer}.weight"] for layer in layers])  # [out, in]
    factors = matrix.any(0).astype(np.float32)  # a moved neuron no longer has an input
    if smooth:
        columns, peaks = _floored(np.abs(matrix).max(0)), _floored(seen.peaks)
        factors = (columns ** (1 - SMOOTHING) / peaks**SMOOTHING).astype(np.float32)
        step = HEADROOM * (factors * peaks).max(keepdims=True) / 127
        weights |= {f"{layers[0]}.smooth": factors, f"{layers[0]}.step": step.astype(np.float32)}
        matrix = matrix / factors
    levels, scales = round_for_inputs(matrix, seen.moments * np.outer(factors, factors))
    parts = np.split(levels, len(layers)), np.split(scales, len(layers))
    for layer, own_levels, own_scales in zip(layers, *parts, strict=True):
        weights[f"{layer}.weight"], weights[f"{layer}.scale"] = own_levels, own_scales
