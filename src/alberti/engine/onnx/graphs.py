"""The model as ONNX graphs, straight from its weights: embeddings, blocks and head.

T counts packed tokens, B sequences, L the longest one's tokens, R the rows that go on,
and Q the most rows that go on from one sequence.
"""

from collections.abc import Sequence

import numpy as np

from alberti.checkpoint import Weights
from alberti.config import QKV, Config, Head
from alberti.engine.interface import ACTIVATION_ZERO, least_peak
from alberti.engine.onnx.builder import Graph, Value

Sublayer = tuple[str, int]  # half of a block, such as ("attention", 0) or ("ffn", 3)
ACTIVATIONS = {"gelu_tanh": "FastGelu", "gelu": "Gelu", "relu": "Relu", "tanh": "Tanh"}


class Layers(Graph):
    """A graph with methods that add the model's layers. Subclasses add the attention."""

    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        self.config, self.weights = config, weights
        self.taps: dict[str, str] = {}  # the input of each product

    def embed(self, ids: str, positions: str, segments: str) -> str:
        config, weights = self.config, self.weights
        x = self.op("Gather", weights["embeddings.word.weight"], ids)
        if "embeddings.word.scale" in weights:
            scales = self.op("Gather", weights["embeddings.word.scale"][:, None], ids)
            x = self.op("Mul", self.floats(x), scales)
        if config.segments == 1:
            segments = self.op("Mul", segments, 0)
        x = self.op("Add", x, self.op("Gather", weights["embeddings.segment.weight"], segments))
        x = self.op("Add", x, self.op("Gather", weights["embeddings.position.weight"], positions))
        x = self.norm(x, "embeddings.norm")
        return self.linear(x, "embeddings.projection") if config.projection else x

    def head(self, x: str, head: Head, depth: int | str | None = None) -> str:
        """Add the exit after `depth` passes, or by default the last one.

        A string names a graph input that chooses the exit at run time, counting from 0.
        """
        if head.kind == "pool":
            return self.linear(x, "head.output") if self.config.vector_size else x
        if head.kind == "mask":
            x = self.norm(self.activate(self.linear(x, "head.transform")), "head.norm")
            return self.op(
                "Gemm", x, self.matrix(self.config.mask_matrix), self.weights["head.bias"]
            )
        if head.has_pooler(self.config):
            x = self.op(ACTIVATIONS[self.config.pooler_activation], self.linear(x, "head.pooler"))
        names = [*(f"head.exit.{n}" for n in range(len(self.config.passes) - 1)), "head.output"]
        if not isinstance(depth, str):
            return self.linear(x, names[-1] if depth is None else names[depth - 1])
        matrix, bias = (
            self.op("Gather", np.stack([self.weights[f"{name}.{leaf}"].T for name in names]), depth)
            for leaf in ("weight", "bias")
        )
        return self.op("Gemm", x, matrix, bias)

    def ffn(self, x: str, name: str) -> str:
        inner = self.activate(self.product(x, [f"{name}.up"]))
        update = self.product(inner, [f"{name}.down"], activated=True)
        if f"{name}.exact_up.weight" in self.weights:  # the few neurons that would swamp int8
            exact = self.activate(self.linear(x, f"{name}.exact_up"))
            x = self.op("Gemm", exact, self.matrix(f"{name}.exact_down"), x)
        return self.add_and_norm(x, update, name)

    def add_and_norm(self, x: str, update: str, name: str) -> str:
        # On a CPU these two are several times faster than the fused SkipLayerNormalization.
        return self.norm(self.op("Add", x, update), f"{name}.norm")

    def product(self, x: str, layers: Sequence[str], *, activated: bool = False) -> str:
        """Add linear layers that all read `x` as one matrix product, in float or in int8."""
        weights, first = self.weights, layers[0]
        self.taps[first] = x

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
        levels_above_zero = 255 - int(zero)
        least = least_peak(self.config.activation if activated else None)
        peak = self.op("ReduceMax", x if activated else self.op("Abs", x), [1])
        peak = self.op("Max", peak, scalar(least))  # [T, 1]
        product = multiply(self.op("Div", x, peak), scalar(1 / levels_above_zero))
        return self.op("Add", self.op("Mul", product, peak), bias)

    def activate(self, x: str) -> str:
        return self.op(ACTIVATIONS[self.config.activation], x)

    def norm(self, x: str, name: str) -> str:
        scale, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return self.op("LayerNormalization", x, scale, bias, epsilon=float(self.config.norm_eps))

    def linear(self, x: str, name: str) -> str:
        return self.op("Gemm", x, self.matrix(name), self.weights[f"{name}.bias"])

    def matrix(self, name: str) -> Value:
        """A layer's matrix `[in, out]` in float, though it may be stored as int8 to save space."""
        stored = self.weights[f"{name}.weight"]
        return stored.T * self.weights[f"{name}.scale"] if stored.dtype == np.int8 else stored.T


def embedding_graph(config: Config, weights: Weights) -> Graph:
    g = Layers(config, weights)
    g.output(
        "hidden", g.embed(*(g.input(k, np.int64, "T") for k in ("ids", "positions", "segments")))
    )
    return g


def head_graph(config: Config, head: Head, weights: Weights) -> Graph:
    g = Layers(config, weights)
    x = g.input("x", np.float32, "R", config.hidden_size)
    chooses = config.exits and head.kind not in ("pool", "mask")
    g.output("outputs", g.head(x, head, g.input("exit", np.int64) if chooses else None))
    return g


class BlockGraph(Layers):
    """One or both halves of a block, `[T, H]` to `[R, H]`. One graph serves every pass.

    With `pauses`, only the `onward` rows go past attention. All get their context as an output,
    and a later call can finish any of them, as `waiting` rows with that context `given`.
    With `taps`, the input of each matrix product is an output, for calibration. With `ranking`,
    so is the attention that each token receives, `[B, L]`.
    """

    def __init__(
        self,
        sublayers: Sequence[Sublayer],
        config: Config,
        weights: Weights,
        *,
        pauses: bool,
        taps: bool,
        ranking: bool,
    ) -> None:
        super().__init__(config, weights)
        self._ranking = ranking
        x = self.input("x", np.float32, "T", config.hidden_size)
        for kind, number in sublayers:
            name = f"{kind}.{number}"
            if kind == "attention":
                context, rows = self._context(x, name), self.input("rows", np.int64, "R")
                if pauses:
                    x, context = self._paused(x, rows, context)
                else:
                    x = self.op("Gather", x, rows)
                x = self.add_and_norm(x, self.product(context, [f"{name}.output"]), name)
            else:
                x = self.ffn(x, name)
        self.output("hidden", x)
        if taps:
            for name, value in self.taps.items():
                self.output(name, value)

    def _paused(self, x: str, rows: str, context: str) -> tuple[str, str]:
        """The hidden states and the context of the rows that go on."""
        self.output("context", context)
        onward = self.input("onward", np.int64, "O")
        waiting = self.input("waiting", np.float32, "W", self.config.hidden_size)
        given = self.input("given", np.float32, "W", self.config.attention_width)
        x = self.op("Gather", x, self.op("Gather", rows, onward))
        context = self.op("Gather", context, onward)
        return self.op("Concat", x, waiting, axis=0), self.op("Concat", context, given, axis=0)

    def _context(self, x: str, name: str) -> str:
        config = self.config
        # As [T * 3 * heads, size], the fused product has a row for each head of each query, key
        # and value. So one gather splits it, pads it and puts heads first, with no transpose.
        fused = self.product(x, [f"{name}.{part}" for part in QKV])
        fused = self.op("Reshape", fused, [-1, config.head_size])
        context = self._attend(fused, "")
        if config.pattern != "full":
            context = self.op("Concat", context, self._attend(fused, "near_"), axis=0)
        context = self.op("Gather", context, self.input("unpad", np.int64, "R", config.heads))
        return self.op("Reshape", context, [-1, config.attention_width])

    def _attend(self, fused: str, group: str) -> str:
        """`[B * heads * Q, size]`, for the queries and keys that this group's inputs pick."""
        config = self.config
        texts, queries, keys = (group + size for size in "BQL")
        query, key, value = (
            self.op(
                "Gather", fused, self.input(group + part, np.int64, texts, config.heads, length)
            )
            for part, length in zip(QKV, (queries, keys, keys), strict=True)
        )
        scores = self.op("FusedMatMul", query, key, transB=1, alpha=config.head_size**-0.5)
        mask = self.input(f"{group}mask", np.float32, texts, f"{group}M", f"{group}N", keys)
        attention = self.op("Softmax", self.op("Add", scores, mask))
        if self._ranking:
            asked = self.op("Mul", attention, self.input("asking", np.float32, "B", 1, "Q", 1))
            self.output("received", self.op("ReduceSum", asked, [1, 2], keepdims=0))
        return self.op("Reshape", self.op("MatMul", attention, value), [-1, config.head_size])


def scalar(value: float) -> np.ndarray:
    return np.array(value, np.float32)
