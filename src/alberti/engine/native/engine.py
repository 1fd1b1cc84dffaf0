"""The native engine: one call into C for each block of a pass."""

from dataclasses import dataclass

import numpy as np

from alberti.checkpoint import Weights
from alberti.config import Config, Head
from alberti.engine.native import _core
from alberti.engine.native.layers import (
    ACTIVATIONS,
    IDENTITY,
    Attention,
    Ffn,
    Packer,
    floats,
)
from alberti.text import Packed

TOKENS_PER_THREAD, MAX_BATCH_TOKENS = 512, 8192


class NativeEngine:
    """Holds each weight once, however many passes use it, and no state between calls."""

    name = "native"

    def __init__(
        self, config: Config, head: Head, weights: Weights, *, threads: int, kernel: str
    ) -> None:
        self.batch_tokens = min(TOKENS_PER_THREAD * threads, MAX_BATCH_TOKENS)
        self._config, self._head, self.kernel, self._threads = config, head, kernel, threads
        packer = Packer(config, weights, kernel)

        words, scales = weights["embeddings.word.weight"], weights.get("embeddings.word.scale")
        self._words = floats(words) if scales is None else np.ascontiguousarray(words)
        self._word_scales = None if scales is None else floats(scales)
        self._positions = floats(weights["embeddings.position.weight"])
        self._segments = floats(weights["embeddings.segment.weight"])
        self._embedding_norm = packer.norm("embeddings.norm")
        self._projection = packer.linear("embeddings.projection") if config.projection else None

        attentions = [packer.attention(f"attention.{i}") for i in range(config.attention_count)]
        ffns = [packer.ffn(f"ffn.{i}") for i in range(config.ffn_count)]
        self._passes = [
            [(attentions[block.attention], ffns[block.ffn]) for block in blocks]
            for blocks in config.passes
        ]

        self._pooler = packer.linear("head.pooler") if head.has_pooler(config) else None
        self._outputs: dict[int, _core.Linear] = {}  # by the number of passes before each
        last = len(config.passes)
        if head.kind == "mask":
            self._transform = packer.linear("head.transform")
            self._head_norm = packer.norm("head.norm")
            self._outputs[last] = packer.linear(config.mask_matrix, weights["head.bias"])
        elif head.kind != "pool" or config.vector_size:
            self._outputs[last] = packer.linear("head.output")
        if config.exits and head.kind not in ("mask", "pool"):
            self._outputs |= {d: packer.linear(f"head.exit.{d - 1}") for d in range(1, last)}

    def embed(self, batch: Packed) -> np.ndarray:
        config = self._config
        segments = batch.segments if config.segments > 1 else np.zeros_like(batch.segments)
        tables = self._words, self._word_scales, self._positions, self._segments
        x = _empty(len(batch.ids), config.embedding_size)
        _core.embed(
            self.kernel, *tables, self._embedding_norm, batch.ids, batch.positions, segments, x
        )
        return self._linear(self._projection, x, config.hidden_size) if self._projection else x

    def layout(self, lengths: np.ndarray, is_global: np.ndarray | None) -> np.ndarray:
        return np.ascontiguousarray(lengths, np.int64)

    def run_pass(
        self, depth: int, x: np.ndarray, layout: np.ndarray, rows: np.ndarray | None = None
    ) -> np.ndarray:
        *earlier, last = self._passes[depth - 1]
        for block in earlier:
            x = self._block(block, x, layout)
        return self._block(last, x, layout, rows=rows)

    def begin_pass(self, depth: int, x: np.ndarray, layout: np.ndarray) -> "PausedNativePass":
        config, (*earlier, last) = self._config, self._passes[depth - 1]
        ranks = config.keep < 1 and not config.ranked
        received = np.empty(len(x) if ranks else 0, np.float32)
        unfilled = received if ranks else None  # only the pass's first block fills it
        for block in earlier:
            x, unfilled = self._block(block, x, layout, received=unfilled), None
        context = _empty(len(x), config.attention_width)
        # With a `context` and no `out`, the block stops after its attention.
        _core.block(*last, x, layout, None, context, unfilled, None, self._threads)
        return PausedNativePass(last, x, context, received, self._threads)

    def mean(self, x: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        means = _empty(len(lengths), x.shape[1])
        _core.average(x, lengths, means)
        return means

    def head(self, x: np.ndarray, depth: int) -> np.ndarray:
        config, x = self._config, np.ascontiguousarray(x)
        if self._pooler and config.pooler_activation == "tanh":  # which the C code lacks
            x = np.tanh(self._linear(self._pooler, x, config.hidden_size))
        elif self._pooler:
            activation = ACTIVATIONS[config.pooler_activation]
            x = self._linear(self._pooler, x, config.hidden_size, activation)
        if self._head.kind == "mask":
            activation = ACTIVATIONS[config.activation]
            x = self._linear(self._transform, x, config.embedding_size, activation)
            _core.normalize(self.kernel, self._head_norm, x)
        output = self._outputs.get(depth) or self._outputs.get(len(self._passes))
        return self._linear(output, x, self._output_width) if output else x

    @property
    def _output_width(self) -> int:
        config = self._config
        widths = {"mask": config.vocab_size, "pool": config.vector_size}
        return widths.get(self._head.kind) or self._head.outputs

    def _block(
        self,
        block: tuple[Attention, Ffn],
        x: np.ndarray,
        lengths: np.ndarray,
        *,
        rows: np.ndarray | None = None,
        received: np.ndarray | None = None,
    ) -> np.ndarray:
        out = _empty(len(x if rows is None else rows), x.shape[1])
        _core.block(*block, x, lengths, rows, None, received, out, self._threads)
        return out

    def _linear(
        self, layer: "_core.Linear", x: np.ndarray, width: int, activation: int = IDENTITY
    ) -> np.ndarray:
        out = _empty(len(x), width)
        _core.linear(layer, activation, x, out, self._threads)
        return out


@dataclass(frozen=True)
class PausedNativePass:
    """Packed tokens between the attention of a pass's last block and its output product."""

    block: tuple[Attention, Ffn]
    hidden: np.ndarray  # [T, H]
    context: np.ndarray  # [T, A]
    received: np.ndarray  # [T]
    threads: int

    def finish(self, rows: np.ndarray) -> np.ndarray:
        hidden, context = self.hidden[rows], self.context[rows]
        out = np.empty_like(hidden)
        # With a `context` and no lengths, the block goes on from that attention.
        _core.block(*self.block, hidden, None, None, context, None, out, self.threads)
        return out


def _empty(rows: int, width: int) -> np.ndarray:
    return np.empty((rows, width), np.float32)
