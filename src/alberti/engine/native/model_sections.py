"""An encoder and its heads as the arrays that `runtime/model.c` reads."""

from collections.abc import Sequence

import numpy as np

from alberti.checkpoint import Weights
from alberti.config import QKV, RANKING, Config, Head
from alberti.engine.exits import ExitRule
from alberti.engine.gates import Gates
from alberti.engine.interface import ACTIVATION_ZERO, least_peak
from alberti.engine.native.sections import Sections, floats, numbers
from alberti.engine.ngrams import NgramExit

ACTIVATIONS = {"gelu": 1, "gelu_tanh": 2, "relu": 3, "tanh": 4}  # as the C code numbers them
CLOSED = 2.0  # a threshold that no text reaches


def model_sections(config: Config, head: Head, weights: Weights, rule: ExitRule) -> Sections:
    depths = range(len(config.passes))
    sections = numbers(
        heads=config.heads,
        activation=ACTIVATIONS[config.activation],
        epsilon=config.norm_eps,
        pools_mean=config.pooling == "mean",
        multilabel=rule.multilabel,
        reports_depth=bool(rule.thresholds),
        exit_temperature=config.exit_temperature,
    )
    sections |= {
        "blocks": np.array(config.blocks, np.uint32),
        "passes": np.array([*map(len, config.passes)], np.uint32),
        "thresholds": floats([rule.thresholds[d] if rule.is_open(d) else CLOSED for d in depths]),
        "shares": np.array([config.keep ** (d + 1) for d in depths], np.float64),
    }
    if rule.floors:
        sections["exit_floors"] = floats(rule.floors)
    if gates := Gates.of(config, weights):
        sections["gates"] = floats(np.column_stack([gates.weight, gates.bias]))
    if config.ranked and config.keep < 1:
        sections["ranking"] = floats(weights[RANKING])
    if config.ngrams and rule.is_open(0):
        sections |= _ngrams(NgramExit(weights, config.vocab_size))
    sections |= _embeddings(config, weights) | _head(config, head, weights)
    for index in range(config.attention_count):
        name = f"attention.{index}"
        sections |= _product(weights, f"{name}.qkv", [f"{name}.{part}" for part in QKV])
        sections |= _product(weights, f"{name}.output") | _linear(weights, f"{name}.norm")
    for index in range(config.ffn_count):
        sections |= _ffn(config, weights, f"ffn.{index}")
    return sections


def _embeddings(config: Config, weights: Weights) -> Sections:
    tables = [f"embeddings.{name}.weight" for name in ("position", "segment")]
    sections = {name: floats(weights[name]) for name in tables}
    words, scales = "embeddings.word.weight", "embeddings.word.scale"
    if scales in weights:
        sections |= {words: weights[words], scales: floats(weights[scales])}
    else:
        sections[words] = floats(weights[words])
    if config.projection:
        sections |= _linear(weights, "embeddings.projection")
    return sections | _linear(weights, "embeddings.norm")


def _ffn(config: Config, weights: Weights, name: str) -> Sections:
    sections = _product(weights, f"{name}.up") | _linear(weights, f"{name}.norm")
    sections |= _product(weights, f"{name}.down", after=config.activation)
    if len(weights.get(f"{name}.exact_up.weight", ())):
        sections |= _linear(weights, f"{name}.exact_up")
        sections |= _linear(weights, f"{name}.exact_down", bias=np.zeros(config.hidden_size))
    return sections


def _head(config: Config, head: Head, weights: Weights) -> Sections:
    """A mask head's transform takes the pooler's place."""
    if head.kind == "mask":
        return (
            numbers("head.", activation=ACTIVATIONS[config.activation])
            | _linear(weights, "head.pooler", "head.transform")
            | _linear(weights, "head.norm")
            | _linear(weights, "head.output", config.mask_matrix, weights["head.bias"])
        )
    sections = numbers("head.", activation=ACTIVATIONS[config.pooler_activation])
    for name in head.shapes(config):
        if name.startswith(("head.pooler", "head.exit", "head.output")) and name.endswith(".bias"):
            sections |= _linear(weights, name.removesuffix(".bias"))
    return sections


def _ngrams(table: NgramExit) -> Sections:
    return {
        "ngrams.buckets": table.buckets.astype(np.uint32),
        "ngrams.levels": table.levels,
        "ngrams.scales": floats(table.scales),
        "ngrams.squared_idf": floats(table.squared_idf),
        "ngrams.bias": floats(table.bias),
    }


def _linear(
    weights: Weights, name: str, stored: str | None = None, bias: np.ndarray | None = None
) -> Sections:
    """A norm, or a layer that computes in float though it may be stored as int8 to save space."""
    stored = stored or name
    weight = weights[f"{stored}.weight"]
    if weight.dtype == np.int8:
        weight = weight * weights[f"{stored}.scale"][:, None]
    bias = weights[f"{stored}.bias"] if bias is None else bias
    return {f"{name}.weight": floats(weight), f"{name}.bias": floats(bias)}


def _product(
    weights: Weights, name: str, layers: Sequence[str] = (), after: str | None = None
) -> Sections:
    """A block's `layers` fused into one, in float or int8. `after` is any activation before it."""
    layers = layers or [name]

    def joined(leaf: str) -> np.ndarray:
        parts = [weights[f"{layer}.{leaf}"] for layer in layers]
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    weight, bias = joined("weight"), floats(joined("bias"))
    if weight.dtype != np.int8:
        return {f"{name}.weight": floats(weight), f"{name}.bias": bias}
    step = weights.get(f"{layers[0]}.step", np.zeros(1)).item()  # 0 asks for a dynamic scale.
    zero, is_one_sided = ACTIVATION_ZERO if after else 128, bool(after)
    quantizer = zero, step, least_peak(after), is_one_sided
    return {
        f"{name}.weight": weight,
        f"{name}.bias": bias,
        f"{name}.scale": floats(joined("scale")),
        f"{name}.smooth": floats(weights.get(f"{layers[0]}.smooth", np.ones(weight.shape[1]))),
        f"{name}.quantizer": floats(quantizer),  # the fields of `Quantizer` in runtime/layers.h
    }
