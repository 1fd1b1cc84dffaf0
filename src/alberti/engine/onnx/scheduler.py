"""The scheduler in Python: it takes packed tokens through exit 0, the passes and the head.

After each pass it decides which rows go on. Texts that are sure of their answer leave, and idle
tokens are dropped. `runtime/scheduler.c` does the same in C, and is tested against this one.

Shapes: B sequences, T tokens in all, R reads in all, H hidden units and C outputs.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from alberti.checkpoint import Weights
from alberti.config import RANKING, Config, Head
from alberti.engine.exits import ExitRule
from alberti.engine.gates import Gates
from alberti.engine.interface import Result
from alberti.engine.ngrams import NgramExit
from alberti.engine.onnx.engine import OnnxEngine
from alberti.engine.onnx.layout import AttentionFeeds
from alberti.text import Packed, Tokens, batch_by_tokens, pack
from alberti.text.dropping import kept_counts, strongest
from alberti.text.patterns import global_tokens

# When texts leave early, this many batches start together, so that the rest still fill one.
MERGED_BATCHES = 16
FEWEST_TEXTS_TO_PAUSE = 8  # for fewer, finishing [CLS] apart from the rest costs more than it saves

# Given the states that the head reads, it says which texts go on: a mask, or a bool for all.
ExitCheck = Callable[[np.ndarray], np.ndarray | bool]
# The same, given first the pass's number and the indices of the texts that are still there.
Visitor = Callable[[int, np.ndarray, np.ndarray], np.ndarray | bool]


class ScheduledEngine(OnnxEngine):
    """The ONNX engine with early exits and token dropping. `options` go to `OnnxEngine`."""

    reads_texts = False

    def __init__(
        self, config: Config, head: Head, weights: Weights, rule: ExitRule, **options: Any
    ) -> None:
        self._head_shape, self._rule, self._last = head, rule, len(config.passes)
        self._open_exits = {d for d in range(1, self._last) if rule.is_open(d)}
        self._gates = Gates.of(config, weights)
        self._ngrams = None
        if config.ngrams and rule.is_open(0):
            self._ngrams = NgramExit(weights, config.vocab_size)
        self._shrinks = config.keep < 1 or bool(self._open_exits)
        self._ranking = weights[RANKING] if config.ranked and config.keep < 1 else None
        self._ranks_by_attention = config.keep < 1 and not config.ranked
        # What follows attention is three quarters of a pass. An exit that reads only [CLS] can
        # answer before the other tokens have paid for that.
        self._checks_mid_pass = bool(self._open_exits) and head.has_pooler(config)
        pauses = self._checks_mid_pass or self._ranks_by_attention
        super().__init__(config, head, weights, pauses=pauses, **options)

    def run(self, sequences: Sequence[Tokens]) -> list[Result]:
        found = self._answer_by_ngrams(sequences)
        rest = [index for index in range(len(sequences)) if index not in found]
        found |= self._in_batches(sequences, rest, self._answer)
        return [found[index] for index in range(len(sequences))]

    def trace(self, sequences: Sequence[Tokens]) -> list[Result]:
        found = self._in_batches(sequences, range(len(sequences)), self._states)
        return [found[index] for index in range(len(sequences))]

    def _answer_by_ngrams(self, sequences: Sequence[Tokens]) -> dict[int, Result]:
        """The results of the sequences that leave at exit 0, by their index."""
        if self._ngrams is None or not sequences:
            return {}
        logits, has_coverage = self._ngrams(pack(sequences))
        leaving = np.flatnonzero(has_coverage & self._rule.leaves(logits, 0))
        logits /= self._config.exit_temperature
        return {index: (logits[index : index + 1], 0) for index in leaving.tolist()}

    def _in_batches(
        self,
        sequences: Sequence[Tokens],
        indices: Iterable[int],
        compute: Callable[[Packed], tuple[np.ndarray, np.ndarray]],
    ) -> dict[int, Result]:
        """`compute` gives an array with a row for each read, and each sequence's depth."""
        sizes = [len(tokens.ids) for tokens in sequences]
        budget = self.batch_tokens * (MERGED_BATCHES if self._shrinks else 1)
        found = {}
        for chosen in batch_by_tokens(indices, sizes, budget):
            batch = pack([sequences[index] for index in chosen])
            rows, depths = compute(batch)
            bounds = pairwise([0, *batch.read_counts.cumsum().tolist()])
            for index, (start, stop), depth in zip(chosen, bounds, depths.tolist(), strict=True):
                found[index] = rows[start:stop], depth
        return found

    def _answer(self, batch: Packed) -> tuple[np.ndarray, np.ndarray]:
        """Outputs `[R, C]`, and the passes `[B]` that each sequence took."""
        outputs = np.empty((len(batch.reads), self._head_shape.outputs), np.float32)
        depths = np.full(len(batch.lengths), self._last)

        def visit(depth: int, alive: np.ndarray, states: np.ndarray) -> np.ndarray | bool:
            logits = self.head(states, depth)
            outputs[_reads_among(batch, alive)] = logits
            if depth == self._last:
                return False
            leaving = self._rule.leaves(logits, depth, batch.read_counts[alive])
            if self._gates:
                leaving &= ~self._gates.hold_back(states, depth)
            if not np.count_nonzero(leaving):
                return True
            depths[alive[leaving]] = depth
            return ~leaving

        self._walk(batch, visit, self._open_exits)
        outputs[(depths < self._last).repeat(batch.read_counts)] /= self._config.exit_temperature
        return outputs, depths

    def _states(self, batch: Packed) -> tuple[np.ndarray, np.ndarray]:
        found: list[np.ndarray] = []

        def visit(depth: int, alive: np.ndarray, states: np.ndarray) -> bool:
            found.append(states)
            return True

        self._walk(batch, visit, range(self._last))
        return np.stack(found, 1), np.full(len(batch.lengths), self._last)

    def _walk(self, batch: Packed, visit: Visitor, visited: Container[int]) -> None:
        """Run the passes, and call `visit` after the last one and after those in `visited`."""
        config = self._config
        x, lengths, reads = self.embed(batch), batch.lengths, batch.reads
        alive, is_global = np.arange(len(lengths)), None
        if config.pattern != "full":
            has_question = self._head_shape.kind == "span"
            is_global = global_tokens(lengths, batch.segments, question=has_question)
        layout = self.layout(lengths, is_global)
        for depth in range(1, self._last):
            check = partial(visit, depth, alive) if depth in visited else None
            if not self._shrinks:
                x = self.run_pass(depth, x, layout)
                if check:
                    check(self._read(x, lengths, reads))
                continue
            to_keep = lengths
            if config.keep < 1:
                to_keep = kept_counts(batch.lengths[alive], config.keep, depth)
            entering = len(x)
            reads = _reads(batch, alive, to_keep)
            x, kept, counts = self._shrinking_pass(depth, x, layout, lengths, to_keep, reads, check)
            if not len(kept):
                return
            if len(kept) < entering:
                alive, lengths = alive[counts > 0], counts[counts > 0]
                is_global = None if is_global is None else is_global[kept]
                reads, layout = _reads(batch, alive, lengths), self.layout(lengths, is_global)
        if config.pooling == "mean":
            states = self._read(self.run_pass(self._last, x, layout), lengths, reads)
        else:  # in the last pass, only what is read is computed
            states = self.run_pass(self._last, x, layout, reads)
        visit(self._last, alive, states)

    def _shrinking_pass(
        self,
        depth: int,
        x: np.ndarray,
        layout: Sequence[AttentionFeeds],
        lengths: np.ndarray,
        to_keep: np.ndarray,
        reads: np.ndarray,
        check: ExitCheck | None,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A pass after which each text has `to_keep` of its tokens, unless `check` lets it leave.

        `reads` are the rows of the kept tokens that `check` is given.
        Returns the new hidden states, their indices in `x`, and each text's tokens: 0 if it left.
        """
        checks_mid_pass = self._checks_mid_pass and len(lengths) >= FEWEST_TEXTS_TO_PAUSE
        if self._ranks_by_attention or (check and checks_mid_pass):
            paused = self.begin_pass(depth, x, layout)
            if check and checks_mid_pass:
                first_states = paused.finish(lengths.cumsum() - lengths)
                to_keep, check = np.where(check(first_states), to_keep, 0), None
            ranks = paused.received if self._ranks_by_attention else self._ranks(x, depth)
            kept = strongest(ranks, lengths, to_keep)
            x = paused.finish(kept)
        elif self._ranking is not None:
            kept = strongest(self._ranks(x, depth), lengths, to_keep)
            x = self.run_pass(depth, x, layout, kept)
        else:
            x, kept = self.run_pass(depth, x, layout), np.arange(len(x))
        going_on = check(self._read(x, to_keep, reads)) if check else True
        if going_on is True:
            return x, kept, to_keep
        counts = np.where(going_on, to_keep, 0)
        staying = (counts > 0).repeat(to_keep)
        return x[staying], kept[staying], counts

    def _ranks(self, x: np.ndarray, depth: int) -> np.ndarray:
        """`[T]`: the tokens' learned scores in this pass. Without those, all tokens are alike."""
        if self._ranking is None:
            return np.zeros(len(x))
        # Not by BLAS, whose threads would spin against the engine's.
        return np.einsum("th,h->t", x, self._ranking[depth - 1])

    def _read(self, x: np.ndarray, lengths: np.ndarray, reads: np.ndarray) -> np.ndarray:
        """What the head reads of `[T, H]`: each text's mean, or the rows `reads`."""
        return self.mean(x, lengths) if self._config.pooling == "mean" else x[reads]


def _reads_among(batch: Packed, alive: np.ndarray) -> np.ndarray:
    """`[R]`: which of the batch's reads belong to the sequences `alive`."""
    is_alive = np.zeros(len(batch.lengths), bool)
    is_alive[alive] = True
    return is_alive.repeat(batch.read_counts)


def _reads(batch: Packed, alive: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The rows that the head reads, once only the sequences `alive` are left, at these lengths."""
    places = batch.positions[batch.reads[_reads_among(batch, alive)]]
    return (lengths.cumsum() - lengths).repeat(batch.read_counts[alive]) + places
