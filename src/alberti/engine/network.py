"""The pass scheduler: packed tokens through the embeddings, each pass's graph, and the head.

Between passes it retires the rows that are sure of their answer, and drops idle tokens.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from alberti.checkpoint import Weights
from alberti.config import Config, Head
from alberti.engine import graphs
from alberti.engine.graphs import Part
from alberti.engine.layout import Layout, batches
from alberti.tasks import Item
from alberti.tasks.base import batches_by_output
from alberti.text import Packed, batch_by_tokens, pack
from alberti.text.dropping import kept_counts, strongest
from alberti.text.patterns import global_tokens

# On a CPU, products reach full speed by here, and larger batches only fall out of the cache.
BATCH_TOKENS = {"cpu": 512, "cuda": 16_384}
POOLED_BATCHES = 16  # go through each pass together, so that what is left of them still fills one

Observer = Callable[[str, np.ndarray], None]
# Given a pass's number, the sequences still there and their read rows: which of them go on.
Visitor = Callable[[int, np.ndarray, np.ndarray], np.ndarray | None]


class Network:
    """Holds each weight once, however many passes use it, and no state between calls.

    An `observer` is shown the input of every matrix product in the blocks.
    """

    def __init__(
        self,
        config: Config,
        head: Head,
        weights: Weights,
        *,
        threads: int,
        device: str = "cpu",
        observer: Observer | None = None,
    ) -> None:
        self.batch_tokens, self._observer = BATCH_TOKENS[device], observer
        self._config, self._outputs = config, head.outputs
        self._has_question = head.kind == "span"
        self._keep = config.keep if head.pooled else 1.0
        self.threshold = config.exit_threshold if head.kind == "sequence" else None
        stages = _stages(config)
        distinct = dict.fromkeys(parts for stage in stages for parts in stage)
        # Every session has its own threads, and idle ones must not spin against working ones.
        spin = len(distinct) == 1 and observer is None
        extras = {"taps": observer is not None, "ranking": self._keep < 1}
        sessions = {
            parts: graphs.BlockGraph(parts, config, weights, **extras).start(
                threads=threads, spin=spin, device=device
            )
            for parts in distinct
        }
        self._passes = [[sessions[parts] for parts in stage] for stage in stages]
        self._last = max(i for i, parts in enumerate(stages[-1]) if parts[0][0] == "attention")
        self._embed = graphs.embedding_graph(config, weights).start(device=device)
        self._head = graphs.head_graph(config, head, weights).start(device=device)

    def __call__(self, batch: Packed) -> np.ndarray:
        """Outputs `[R, C]` at the tokens that the batch reads."""
        return self._answer(batch)[0]

    def head(self, x: np.ndarray, depth: int) -> np.ndarray:
        """Outputs from hidden states `[R, H]`, through the exit after `depth` passes."""
        return self._head(x=x, exit=np.array(depth - 1))[0]

    def outputs(self, items: Sequence[Item]) -> list[np.ndarray]:
        """`[item.reads, C]` for each item, in order, whatever order they were computed in."""
        return [rows for rows, _ in self.run(items)]

    def run(self, items: Sequence[Item]) -> list[tuple[np.ndarray, int]]:
        """The same, each with the most passes that any of its sequences took."""
        return [(rows, int(depths.max())) for rows, depths in self._by_item(items, self._answer)]

    def trace(self, items: Sequence[Item]) -> Iterator[np.ndarray]:
        """Each item's hidden states after every pass, `[item.reads, passes, H]`. None exits."""

        def states(batch: Packed) -> tuple[np.ndarray]:
            found: list[np.ndarray] = []
            self._walk(batch, lambda depth, alive, x: found.append(x), every=True)
            return (np.stack(found, 1),)

        for part in batches_by_output(items, len(self._passes) * self._config.hidden_size):
            yield from (rows for [rows] in self._by_item(items[part], states))

    def _by_item(
        self, items: Sequence[Item], compute: Callable[[Packed], Sequence[np.ndarray]]
    ) -> Iterator[list[np.ndarray]]:
        """Batch the items' sequences, and deal out arrays that have a row for each read."""
        sequences = [tokens for item in items for tokens in item.sequences]
        sizes = [len(tokens.ids) for tokens in sequences]
        shrinks = self._keep < 1 or self.threshold is not None
        budget = self.batch_tokens * (POOLED_BATCHES if shrinks else 1)
        found: dict[int, list[np.ndarray]] = {}
        for indices in batch_by_tokens(range(len(sizes)), sizes, budget):
            batch = pack([sequences[index] for index in indices])
            arrays, bounds = compute(batch), pairwise([0, *batch.read_counts.cumsum().tolist()])
            for index, (start, stop) in zip(indices, bounds, strict=True):
                found[index] = [array[start:stop] for array in arrays]
        order = iter(range(len(sequences)))
        for item in items:
            parts = [found.pop(next(order)) for _ in item.sequences]
            yield parts[0] if len(parts) == 1 else [*map(np.concatenate, zip(*parts, strict=True))]

    def _answer(self, batch: Packed) -> tuple[np.ndarray, np.ndarray]:
        """Outputs `[R, C]`, and the passes `[R]` that each took."""
        outputs = np.empty((len(batch.reads), self._outputs), np.float32)
        depths = np.full(len(outputs), len(self._passes))

        def visit(depth: int, alive: np.ndarray, x: np.ndarray) -> np.ndarray | None:
            if self.threshold is None:
                outputs[:] = self.head(x, depth)
                return None
            outputs[alive], depths[alive] = self.head(x, depth), depth
            return confidence(outputs[alive]) < self.threshold

        self._walk(batch, visit, every=self.threshold is not None)
        return outputs, depths

    def _walk(self, batch: Packed, visit: Visitor, *, every: bool) -> None:
        """Run the passes, and visit the last one or `every` one."""
        [x] = self._embed(ids=batch.ids, positions=batch.positions, segments=batch.segments)
        lengths, reads, counts = batch.lengths, batch.reads, batch.read_counts
        alive, layouts, marks = np.arange(len(lengths)), None, None
        if self._config.pattern != "full":
            marks = global_tokens(lengths, batch.segments, question=self._has_question)
        for depth in range(1, len(self._passes) + 1):
            layouts = layouts or batches(lengths, self._config, self.batch_tokens, marks)
            if depth == len(self._passes):  # only what is read is computed
                parts = [self._pass(depth, x, layout, (reads, counts))[0] for layout in layouts]
                visit(depth, alive, _joined(parts))
                return
            hidden, ranks = zip(*(self._pass(depth, x, layout) for layout in layouts), strict=True)
            x = _joined(hidden)
            staying = visit(depth, alive, x[reads]) if every else None
            if staying is not None and not staying.any():
                return
            if self._keep < 1 or (staying is not None and not staying.all()):
                wanted = kept_counts(batch.lengths[alive], self._keep, depth)
                wanted = wanted if staying is None else wanted * staying
                if self._keep < 1:
                    x = x[strongest(_joined(ranks), lengths, wanted)]
                else:
                    rows = (wanted > 0).repeat(lengths)
                    x, marks = x[rows], None if marks is None else marks[rows]
                alive, lengths, layouts = alive[wanted > 0], wanted[wanted > 0], None
                reads, counts = lengths.cumsum() - lengths, np.ones_like(lengths)

    def _pass(
        self,
        depth: int,
        x: np.ndarray,
        layout: Layout,
        reading: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """One batch's new rows and, where tokens are dropped, the attention that each received."""
        x, received = x[layout.tokens], np.empty(0)
        for index, stage in enumerate(self._passes[depth - 1]):
            inputs = layout.reading(*reading) if reading and index == self._last else layout.inputs
            found = dict(zip(stage.outputs, stage(x=x, **inputs), strict=True))
            x, ranks = found.pop("hidden"), found.pop("received", None)
            if index == 0 and ranks is not None:
                received = ranks[layout.real]
            for name, values in found.items() if self._observer else ():
                self._observer(name, values)  # type: ignore[misc]
        return x, received


def confidence(outputs: np.ndarray) -> np.ndarray:
    """The best class's probability, for logits `[..., C]`."""
    return 1 / np.exp(outputs - outputs.max(-1, keepdims=True)).sum(-1)


def _joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _stages(config: Config) -> list[list[tuple[Part, ...]]]:
    """Each pass's graphs. One is a whole block, unless blocks share a half: it is held once."""
    paired = len(set(config.blocks)) == config.attention_count == config.ffn_count
    passes = [[tuple(block._asdict().items()) for block in blocks] for blocks in config.passes]
    return passes if paired else [[(part,) for b in blocks for part in b] for blocks in passes]
