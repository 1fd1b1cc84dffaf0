"""The model as ONNX graphs, straight from its weights: embeddings, blocks and head.

T counts packed tokens, B sequences, L the longest one's tokens, R the rows that go on,
and Q the most rows that go on from one sequence.
"""

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from alberti.checkpoint import Weights
from alberti.config import Config, Head
from alberti.engine.builder import Graph, Value

Part = tuple[str, int]  # ("attention", 0) or ("ffn", 3)

QKV = ("query", "key", "value")
# GELU is never under -0.17, so nearly all 256 levels can go to its positive side.
ACTIVATION_ZERO, ACTIVATION_FLOOR = 12, 0.17


def embedding_graph(config: Config, weights: Weights) -> Graph:
    g = Graph()
    ids, positions, segments = (g.input(k, np.int64, "T") for k in ("ids", "positions", "segments"))
    x = g.op("Gather", weights["embeddings.word.weight"], ids)
    if "embeddings.word.scale" in weights:
        scales = g.op("Gather", weights["embeddings.word.scale"][:, None], ids)
        x = g.op("Mul", g.op("Cast", x, to=TensorProto.FLOAT), scales)
    if config.segments == 1:
        segments = g.op("Mul", segments, np.array(0))
    x = g.op("Add", x, g.op("Gather", weights["embeddings.segment.weight"], segments))
    x = g.op("Add", x, g.op("Gather", weights["embeddings.position.weight"], positions))
    x = _norm(g, x, "embeddings.norm", config, weights)
    g.output("hidden", _linear(g, x, "embeddings.projection", weights) if config.projection else x)
    return g


def head_graph(config: Config, head: Head, weights: Weights) -> Graph:
    g = Graph()
    x = g.input("x", np.float32, "R", config.hidden_size)
    if head.kind == "mask":
        x = _activate(g, _linear(g, x, "head.transform", weights), config)
        x = _norm(g, x, "head.norm", config, weights)
        x = g.op("Gemm", x, _float(weights, "embeddings.word").T, weights["head.bias"])
    elif head.kind != "pool":
        x = g.op("Tanh", _linear(g, x, "head.pooler", weights)) if head.pooled else x
        x = _exit(g, x, config, weights) if config.exits else _linear(g, x, "head.output", weights)
    g.output("outputs", x)
    return g


def _exit(g: Graph, x: str, config: Config, weights: Weights) -> str:
    names = [*(f"head.exit.{depth}" for depth in range(len(config.passes) - 1)), "head.output"]
    which = g.input("exit", np.int64)
    matrix, bias = (
        g.op("Gather", np.stack([weights[f"{name}.{leaf}"].T for name in names]), which)
        for leaf in ("weight", "bias")
    )
    return g.op("Gemm", x, matrix, bias)


class BlockGraph(Graph):
    """Attention and FFN parts in a row, `[T, H]` to `[R, H]`. One graph serves every pass.

    With `taps`, the input of each matrix product is an output too, for calibration. With
    `ranking`, so is the attention that each token receives, `[B, L]`.
    """

    def __init__(
        self, parts: Sequence[Part], config: Config, weights: Weights, *, taps: bool, ranking: bool
    ) -> None:
        super().__init__()
        self._config, self._weights, self._ranking = config, weights, ranking
        self._taps: dict[str, str] = {}
        x = self.input("x", np.float32, "T", config.hidden_size)
        for kind, number in parts:
            x = (self._attention if kind == "attention" else self._ffn)(x, f"{kind}.{number}")
        self.output("hidden", x)
        for name, value in self._taps.items() if taps else ():
            self.output(name, value)

    def _attention(self, x: str, name: str) -> str:
        config = self._config
        # As [T * 3 * heads, size], the fused product has a row for each head of each query, key
        # and value. So one gather splits it, pads it and puts heads first, with no transpose.
        fused = self._product(x, [f"{name}.{part}" for part in QKV])
        fused = self.op("Reshape", fused, np.array([-1, config.head_size]))
        query, key, value = (
            self.op("Gather", fused, self.input(part, np.int64, "B", config.heads, length))
            for part, length in zip(QKV, "QLL", strict=True)
        )
        scores = self.op("FusedMatMul", query, key, transB=1, alpha=config.head_size**-0.5)
        scores = self.op("Add", scores, self.input("mask", np.float32, "B", 1, 1, "L"))
        shares = self.op("Softmax", scores)
        if self._ranking:
            asked = self.op("Mul", shares, self.input("asking", np.float32, "B", 1, "Q", 1))
            self.output("received", self.op("ReduceSum", asked, np.array([1, 2]), keepdims=0))
        context = self.op("MatMul", shares, value)  # [B, heads, Q, size]
        context = self.op("Reshape", context, np.array([-1, config.head_size]))
        context = self.op("Gather", context, self.input("unpad", np.int64, "R", config.heads))
        context = self.op("Reshape", context, np.array([-1, config.attention_width]))
        x = self.op("Gather", x, self.input("rows", np.int64, "R"))
        return self._add_and_norm(x, self._product(context, [f"{name}.output"]), name)

    def _ffn(self, x: str, name: str) -> str:
        config, weights = self._config, self._weights
        inner = _activate(self, self._product(x, [f"{name}.up"]), config)
        update = self._product(inner, [f"{name}.down"], activated=True)
        if f"{name}.exact_up.weight" in weights:  # the few neurons that would swamp int8's range
            exact = _activate(self, _linear(self, x, f"{name}.exact_up", weights), config)
            x = self.op("Gemm", exact, weights[f"{name}.exact_down.weight"].T, x)
        return self._add_and_norm(x, update, name)

    def _add_and_norm(self, x: str, update: str, name: str) -> str:
        # On a CPU these two are several times faster than the fused SkipLayerNormalization.
        return _norm(self, self.op("Add", x, update), f"{name}.norm", self._config, self._weights)

    def _product(self, x: str, layers: Sequence[str], *, activated: bool = False) -> str:
        """`x` through linear layers side by side, in float or in int8."""
        weights, first = self._weights, layers[0]
        self._taps[first] = x

        def joined(leaf: str) -> np.ndarray:
            return np.concatenate([weights[f"{layer}.{leaf}"] for layer in layers])

        matrix, bias = joined("weight").T, joined("bias")  # [in, out], [out]
        if matrix.dtype != np.int8:
            return self.op("Gemm", x, matrix, bias)
        if f"{first}.smooth" in weights:
            x = self.op("Mul", x, weights[f"{first}.smooth"])
        zero = np.array(ACTIVATION_ZERO if activated else 128, np.uint8)

        # A scale is either fixed or a token's own, so that no text can affect another's answer.
        def multiply(x: str, step: np.ndarray, *bias: Value) -> str:
            levels = self.op("QuantizeLinear", x, step, zero)
            operands = (levels, matrix, step, joined("scale"), zero, "", *bias)
            return self.op("MatMulIntegerToFloat", *operands)

        if f"{first}.step" in weights:
            return multiply(x, weights[f"{first}.step"].reshape(()), bias)
        top = 255 - int(zero)
        dips = activated and self._config.activation != "relu"
        least = ACTIVATION_FLOOR * top / ACTIVATION_ZERO if dips else 1e-12
        peak = self.op("ReduceMax", x if activated else self.op("Abs", x), np.array([1]))
        peak = self.op("Max", peak, _scalar(least))  # [T, 1]
        product = multiply(self.op("Div", x, peak), _scalar(1 / top))
        return self.op("Add", self.op("Mul", product, peak), bias)


def _activate(g: Graph, x: str, config: Config) -> str:
    return g.op({"gelu_tanh": "FastGelu", "gelu": "Gelu", "relu": "Relu"}[config.activation], x)


def _norm(g: Graph, x: str, name: str, config: Config, weights: Weights) -> str:
    scale, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
    return g.op("LayerNormalization", x, scale, bias, epsilon=float(config.norm_eps))


def _linear(g: Graph, x: Value, name: str, weights: Weights) -> str:
    return g.op("Gemm", x, _float(weights, name).T, weights[f"{name}.bias"])


def _float(weights: Weights, name: str) -> np.ndarray:
    """A matrix that may be stored as int8 only to save space."""
    matrix = weights[f"{name}.weight"]
    return matrix * weights[f"{name}.scale"][:, None] if matrix.dtype == np.int8 else matrix


def _scalar(value: float) -> np.ndarray:
    return np.array(value, np.float32)
