"""The pass scheduler: packed tokens through the embeddings, each pass's graph, and the head.

Texts that are sure of their answer leave, and idle tokens are dropped, in the middle of a pass:
what follows attention is three quarters of the work, and is done only for the rows that go on.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from alberti.checkpoint import Weights
from alberti.config import RANKING, Block, Config, Head
from alberti.engine.onnx import graphs
from alberti.engine.onnx.builder import Session
from alberti.engine.onnx.graphs import Part
from alberti.engine.onnx.layout import Layout, batches
from alberti.tasks import Item
from alberti.tasks.base import batches_by_output
from alberti.text import Packed, batch_by_tokens, pack
from alberti.text.dropping import kept_counts, strongest
from alberti.text.patterns import global_tokens

# On a CPU, products reach full speed by here, and larger batches only fall out of the cache.
BATCH_TOKENS = {"cpu": 512, "cuda": 16_384}
POOLED_BATCHES = 16  # go through each pass together, so that what is left of them still fills one
MANY_TEXTS = 8  # for fewer, finishing their [CLS] apart from the rest costs more than it saves
EASED_PASSES = 24  # any lead is enough by then, and more could overflow

Observer = Callable[[str, np.ndarray], None]
# Given a pass's number, the sequences still there and their read rows: which of them go on.
Visitor = Callable[[int, np.ndarray, np.ndarray], np.ndarray | bool]


class Rows(NamedTuple):
    """Packed tokens that have paused in a pass, between attention and its output product."""

    hidden: np.ndarray  # [T, H]
    context: np.ndarray  # [T, width]
    received: np.ndarray  # [T]: each one's attention, if tokens are dropped by that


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
        self._shrinks = self._keep < 1 or self.threshold is not None
        self._ranking = weights[RANKING] if config.ranked and self._keep < 1 else None
        stages = _stages(config)
        distinct = dict.fromkeys(parts for stage in stages for parts in stage)
        # Every session has its own threads, and idle ones must not spin against working ones.
        spin = len(distinct) == 1 and observer is None
        extras = {"taps": observer is not None, "ranking": self._keep < 1 and not config.ranked}
        sessions = {
            parts: graphs.BlockGraph(parts, config, weights, pauses=self._shrinks, **extras).start(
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

            def visit(depth: int, alive: np.ndarray, x: np.ndarray) -> bool:
                found.append(x)
                return True

            self._walk(batch, visit, every=True)
            return (np.stack(found, 1),)

        for part in batches_by_output(items, len(self._passes) * self._config.hidden_size):
            yield from (rows for [rows] in self._by_item(items[part], states))

    def _by_item(
        self, items: Sequence[Item], compute: Callable[[Packed], Sequence[np.ndarray]]
    ) -> Iterator[list[np.ndarray]]:
        """Batch the items' sequences, and deal out arrays that have a row for each read."""
        sequences = [tokens for item in items for tokens in item.sequences]
        sizes = [len(tokens.ids) for tokens in sequences]
        budget = self.batch_tokens * (POOLED_BATCHES if self._shrinks else 1)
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

        def visit(depth: int, alive: np.ndarray, x: np.ndarray) -> np.ndarray | bool:
            if self.threshold is None:
                outputs[:] = self.head(x, depth)
                return True
            outputs[alive], depths[alive] = self.head(x, depth), depth
            return confidence(outputs[alive], self._config.exit_easing, depth) < self.threshold

        self._walk(batch, visit, every=self.threshold is not None)
        return outputs, depths

    def _walk(self, batch: Packed, visit: Visitor, *, every: bool) -> None:
        """Run the passes, and visit the last one or `every` one."""
        [x] = self._embed(ids=batch.ids, positions=batch.positions, segments=batch.segments)
        lengths, reads, counts = batch.lengths, batch.reads, batch.read_counts
        alive, marks = np.arange(len(lengths)), np.zeros(len(x), bool)
        if self._config.pattern != "full":
            marks = global_tokens(lengths, batch.segments, question=self._has_question)
        layouts = batches(lengths, self._config, self.batch_tokens, marks)
        for depth, stages in enumerate(self._passes[:-1], 1):
            ask = partial(visit, depth, alive) if every else None
            if not self._shrinks:
                x = self._pass(stages, x, layouts)
                if ask:
                    ask(x[reads])
                continue
            wanted = kept_counts(batch.lengths[alive], self._keep, depth)
            x, kept, wanted = self._thin(depth, x, layouts, (lengths, wanted), ask)
            if not len(kept):
                return
            if len(kept) < len(marks):
                alive, lengths, marks = alive[wanted > 0], wanted[wanted > 0], marks[kept]
                reads, counts = lengths.cumsum() - lengths, np.ones_like(lengths)
                layouts = batches(lengths, self._config, self.batch_tokens, marks)
        # In the last pass, only what is read is computed.
        x = self._pass(self._passes[-1], x, layouts, lambda layout: layout.reading(reads, counts))
        visit(len(self._passes), alive, x)

    def _thin(
        self,
        depth: int,
        x: np.ndarray,
        layouts: Sequence[Layout],
        sizes: tuple[np.ndarray, np.ndarray],
        ask: Callable[[np.ndarray], np.ndarray | bool] | None,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A pass for the texts that `ask` lets stay. `sizes` are their tokens before and after it.

        Returns the new hidden states, their indices in `x`, and each text's count.
        """
        stages, (lengths, wanted) = self._passes[depth - 1], sizes
        ranks, many = self._ranks(x, depth), len(lengths) >= MANY_TEXTS
        if ranks is None or (ask and many):
            begun = [self._begin(stages, x[layout.tokens], layout) for layout in layouts]
            rows = Rows(*map(_joined, zip(*begun, strict=True)))
            if ask and many:
                firsts = self._finish(stages, rows, lengths.cumsum() - lengths)
                wanted, ask = wanted * ask(firsts), None
            kept = strongest(rows.received if ranks is None else ranks, lengths, wanted)
            x = self._finish(stages, rows, kept)
        elif wanted.sum() < len(x):
            kept = strongest(ranks, lengths, wanted)
            x = self._pass(stages, x, layouts, lambda layout: layout.keeping(kept))
        else:
            x, kept = self._pass(stages, x, layouts), np.arange(len(x))
        if ask is None:
            return x, kept, wanted
        left = wanted * ask(x[wanted.cumsum() - wanted])
        staying = (left > 0).repeat(wanted)
        return x[staying], kept[staying], left

    def _ranks(self, x: np.ndarray, depth: int) -> np.ndarray | None:
        """`[T]`: the tokens' scores in this pass, unless they depend on its attention."""
        if self._ranking is not None:  # not by BLAS, whose threads would spin against ours
            return np.einsum("th,h->t", x, self._ranking[depth - 1])
        return None if self._keep < 1 else np.zeros(len(x))

    def _pass(
        self,
        stages: Sequence[Session],
        x: np.ndarray,
        layouts: Sequence[Layout],
        choose: Callable[[Layout], dict[str, np.ndarray]] | None = None,
    ) -> np.ndarray:
        """A whole pass. `choose` gives its last attention other inputs, for fewer rows."""

        def through(layout: Layout) -> np.ndarray:
            hidden = x[layout.tokens]
            for index, stage in enumerate(stages):
                inputs = choose(layout) if choose and index == self._last else layout.inputs
                hidden = self._call(stage, inputs, x=hidden)["hidden"]
            return hidden

        return _joined([*map(through, layouts)])

    def _begin(self, stages: Sequence[Session], x: np.ndarray, layout: Layout) -> Rows:
        """A pass as far as its last attention."""
        found = []
        for stage in stages[: self._last]:
            found.append(self._call(stage, layout.inputs, x=x))
            x = found[-1]["hidden"]
        pausing = stages[self._last]
        found.append(self._call(pausing, layout.inputs, x=x, onward=pausing.empty["onward"]))
        received = found[0]["received"][layout.real] if "received" in found[0] else np.empty(0)
        return Rows(x, found[-1]["context"], received)

    def _finish(self, stages: Sequence[Session], rows: Rows, chosen: np.ndarray) -> np.ndarray:
        """The rest of that pass, for the `chosen` rows alone."""
        if not len(chosen):
            return rows.hidden[:0]

        def through(part: np.ndarray) -> np.ndarray:
            inputs = {"waiting": rows.hidden[part], "given": rows.context[part]}
            for stage in stages[self._last :]:
                inputs = {"x": self._call(stage, inputs)["hidden"]}
            return inputs["x"]

        count = -(-len(chosen) // self.batch_tokens)
        return _joined([*map(through, np.array_split(chosen, count))])

    def _call(
        self, stage: Session, inputs: dict[str, np.ndarray], **more: np.ndarray
    ) -> dict[str, np.ndarray]:
        """A graph's outputs by name. The inputs that are not given have no rows."""
        found = dict(zip(stage.outputs, stage(**stage.empty | inputs | more), strict=True))
        for name, values in found.items() if self._observer else ():
            if name not in ("hidden", "context", "received") and len(values):
                self._observer(name, values)  # type: ignore[misc]
        return found


def confidence(outputs: np.ndarray, easing: float, depth: int) -> np.ndarray:
    """The best class's probability, for logits `[..., C]` after `depth` passes.

    A late exit is close to the last one, so a small lead there settles as much as a large one does
    early on. `easing` sharpens the logits with each pass to allow for that.
    """
    behind = (outputs - outputs.max(-1, keepdims=True)) * sharpness(easing, depth)
    return 1 / np.exp(behind).sum(-1)


def sharpness(easing: float, depth: int) -> float:
    return easing ** min(depth - 1, EASED_PASSES)


def _joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _stages(config: Config) -> list[list[tuple[Part, ...]]]:
    """Each pass's graphs. One is a whole block, unless blocks share a half: it is held once."""
    paired = len(set(config.blocks)) == config.attention_count == config.ffn_count

    def graphs_of(block: Block) -> list[tuple[Part, ...]]:
        parts = ("attention", block.attention), ("ffn", block.ffn)
        return [parts] if paired else [parts[:1], parts[1:]]

    return [[parts for block in blocks for parts in graphs_of(block)] for blocks in config.passes]
