"""The arithmetic on ONNX Runtime: one graph for each distinct block, run once for each pass.

T counts the packed tokens of B texts, R the rows that are wanted, and H is the hidden size.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from alberti.checkpoint import Weights
from alberti.config import Block, Config, Head
from alberti.engine.interface import Observer
from alberti.engine.onnx import graphs
from alberti.engine.onnx.builder import Session
from alberti.engine.onnx.graphs import Sublayer
from alberti.engine.onnx.layout import AttentionFeeds, batches
from alberti.text import Packed

# On a CPU, products reach full speed by here, and larger batches only fall out of the cache.
BATCH_TOKENS = {"cpu": 512, "cuda": 16_384}

Inputs = dict[str, np.ndarray]


class OnnxEngine:
    """Computes embeddings, passes and heads on ONNX Runtime, and keeps no state between calls.

    Each weight is held once, however many passes use it.

    `begin_pass` needs `pauses`. An `observer` is shown the input of every product in the blocks.
    """

    name = "onnx"
    kernel: str | None = None

    def __init__(
        self,
        config: Config,
        head: Head,
        weights: Weights,
        *,
        threads: int,
        device: str = "cpu",
        pauses: bool = False,
        observer: Observer | None = None,
    ) -> None:
        self.batch_tokens, self._config, self._observer = BATCH_TOKENS[device], config, observer
        stages = _stages(config)
        distinct = dict.fromkeys(parts for stage in stages for parts in stage)
        # Every session has its own threads, and idle ones must not spin against working ones.
        spin = len(distinct) == 1 and observer is None
        extras = {"taps": observer is not None, "ranking": config.keep < 1 and not config.ranked}
        sessions = {
            parts: graphs.BlockGraph(parts, config, weights, pauses=pauses, **extras).start(
                threads=threads, spin=spin, device=device
            )
            for parts in distinct
        }
        self._passes = [[sessions[parts] for parts in stage] for stage in stages]
        # The index of the last of a pass's graphs that has attention, and so needs every token.
        self._last_attention = max(
            index for index, parts in enumerate(stages[-1]) if parts[0][0] == "attention"
        )
        self._embed = graphs.embedding_graph(config, weights).start(device=device)
        self._head = graphs.head_graph(config, head, weights).start(device=device)

    def embed(self, batch: Packed) -> np.ndarray:
        return self._embed(ids=batch.ids, positions=batch.positions, segments=batch.segments)[0]

    def layout(self, lengths: np.ndarray, is_global: np.ndarray | None) -> list[AttentionFeeds]:
        return batches(lengths, self._config, self.batch_tokens, is_global)

    def run_pass(
        self,
        depth: int,
        x: np.ndarray,
        layout: Sequence[AttentionFeeds],
        rows: np.ndarray | None = None,
    ) -> np.ndarray:
        """Run pass `depth` on `[T, H]`, and return all rows or only `rows`, as `[R, H]`.

        `rows` must be ascending, with at least one in each text.
        """
        found = []
        for batch in layout:
            hidden = x[batch.tokens]
            for index, stage in enumerate(self._passes[depth - 1]):
                if rows is not None and index == self._last_attention:
                    inputs = batch.reading(rows)
                else:
                    inputs = batch.inputs
                hidden = self._call(stage, inputs, x=hidden)["hidden"]
            found.append(hidden)
        return _joined(found)

    def begin_pass(
        self, depth: int, x: np.ndarray, layout: Sequence[AttentionFeeds]
    ) -> "PausedOnnxPass":
        """Run a pass through attention, for a caller that does not yet know which rows it wants."""
        stages = self._passes[depth - 1]
        begun = [self._begin(stages, x[batch.tokens], batch) for batch in layout]
        hidden, context, received = map(_joined, zip(*begun, strict=True))
        return PausedOnnxPass(self, stages[self._last_attention :], hidden, context, received)

    def mean(self, x: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        # This is several times faster than np.add.reduceat, which goes column by column.
        bounds = pairwise([0, *lengths.cumsum().tolist()])
        sums = np.stack([np.add.reduce(x[start:stop]) for start, stop in bounds])
        return sums / lengths[:, None].astype(np.float32)

    def head(self, x: np.ndarray, depth: int) -> np.ndarray:
        return self._head(x=x, exit=np.array(depth - 1))[0]

    def _begin(
        self, stages: Sequence[Session], x: np.ndarray, batch: AttentionFeeds
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Run one batch through the pass's last attention. Returns the arrays of a paused pass."""
        found = []
        for stage in stages[: self._last_attention]:
            found.append(self._call(stage, batch.inputs, x=x))
            x = found[-1]["hidden"]
        pausing = stages[self._last_attention]
        found.append(self._call(pausing, batch.inputs, x=x, onward=pausing.empty["onward"]))
        received = found[0]["received"][batch.real] if "received" in found[0] else np.empty(0)
        return x, found[-1]["context"], received

    def _call(self, stage: Session, inputs: Inputs, **more: np.ndarray) -> Inputs:
        """Run a graph, and return its outputs by name. An input that is not given has no rows."""
        found = dict(zip(stage.outputs, stage(**stage.empty | inputs | more), strict=True))
        if self._observer:
            for name, values in found.items():
                if name not in ("hidden", "context", "received") and len(values):
                    self._observer(name, values)
        return found


@dataclass(frozen=True)
class PausedOnnxPass:
    """Packed tokens between attention and its output product."""

    engine: OnnxEngine
    stages: Sequence[Session]  # those that are left
    hidden: np.ndarray  # [T, H]
    context: np.ndarray  # [T, width]
    received: np.ndarray  # [T]: the attention that each gets in the pass's first block, if asked

    def finish(self, rows: np.ndarray) -> np.ndarray:
        """Finish the pass for these ascending `rows`, giving `[R, H]`. It may be called again."""
        if not len(rows):
            return self.hidden[:0]
        found = []
        for part in np.array_split(rows, math.ceil(len(rows) / self.engine.batch_tokens)):
            inputs = {"waiting": self.hidden[part], "given": self.context[part]}
            for stage in self.stages:
                inputs = {"x": self.engine._call(stage, inputs)["hidden"]}
            found.append(inputs["x"])
        return _joined(found)


def _joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _stages(config: Config) -> list[list[tuple[Sublayer, ...]]]:
    """Each pass's graphs: one for a block, or one for each half if blocks share a half."""
    paired = len(set(config.blocks)) == config.attention_count == config.ffn_count

    def graphs_of(block: Block) -> list[tuple[Sublayer, ...]]:
        parts = ("attention", block.attention), ("ffn", block.ffn)
        return [parts] if paired else [parts[:1], parts[1:]]

    return [[parts for block in blocks for parts in graphs_of(block)] for blocks in config.passes]
