"""ALBERT's encoder, on packed tokens: T tokens of B texts, end to end, with no padding."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from alberti.config import Block, Config
from alberti.machine import release_memory
from alberti.nn.layer_decay import with_gradient_scale
from alberti.nn.layers import Attention, Embeddings, FeedForward
from alberti.nn.layout import Layout, PatternLayout
from alberti.text.dropping import kept_counts, strongest
from alberti.text.patterns import global_tokens

LARGE_BYTES = 1 << 20


class Encoder(nn.Module):
    """The loop over one block: every pass runs whichever weights `config.passes` gives it.

    `layer_decay` scales each pass's gradient relative to the next pass's. `keep` is the share of
    tokens that a pass hands on; under 1, only `[CLS]` can be read. With `has_question`, every
    token sees the first segment, in block or sparse attention too.
    """

    def __init__(
        self,
        config: Config,
        *,
        layer_decay: float = 1.0,
        keep: float = 1.0,
        has_question: bool = False,
    ) -> None:
        super().__init__()
        self.config = config
        self.layer_decay = layer_decay
        self.keep, self.has_question = keep, has_question
        self.embeddings = Embeddings(config)
        self.attention = nn.ModuleList(Attention(config) for _ in range(config.attention_count))
        self.ffn = nn.ModuleList(FeedForward(config) for _ in range(config.ffn_count))
        if config.ranked:  # It is fitted separately, since a choice of tokens has no gradient.
            self.ranking = nn.Linear(config.hidden_size, len(config.passes) - 1, bias=False)

    def forward(
        self,
        ids: Tensor,
        lengths: Tensor,
        segments: Tensor | None = None,
        reads: Tensor | None = None,
        *,
        checkpointing: bool = False,
    ) -> Tensor:
        """Hidden states `[T, H]` for `ids` `[T]` of texts with `lengths` `[B]`.

        Given `reads` `[R]`, rising indices into T, the last block computes only those rows.
        With `checkpointing`, a block keeps only its input, and is computed again for its gradient.
        """
        return last(self.passes(ids, lengths, segments, reads, checkpointing=checkpointing))

    def passes(
        self,
        ids: Tensor,
        lengths: Tensor,
        segments: Tensor | None,
        reads: Tensor | None,
        *,
        means: bool = False,
        checkpointing: bool = False,
    ) -> Iterator[Tensor]:
        """After each pass: the hidden states of the rows `reads`, of all, or each text's mean."""
        segments = torch.zeros_like(ids) if segments is None else segments
        layout, top = self._layout(lengths, segments), len(self.config.passes) - 1
        x = self.embeddings(ids, layout.positions, segments)
        for depth in range(top):
            if self.keep < 1:
                kept, next_layout, reads = self._drop_tokens(x, depth, layout, lengths)
                x, layout = self._run_pass(x, depth, layout, kept, checkpointing), next_layout
            else:
                x = self._run_pass(x, depth, layout, None, checkpointing)
            if means:
                yield layout.means(x)
            else:
                yield x if reads is None else x[reads]
        x = self._run_pass(x, top, layout, None if means else reads, checkpointing)
        yield layout.means(x) if means else x

    def last_pass(self, part: str, number: int) -> int:
        """The deepest pass that uses the weights `number` of the part `attention` or `ffn`."""
        return max(
            depth
            for depth, blocks in enumerate(self.config.passes)
            if any(getattr(block, part) == number for block in blocks)
        )

    def _run_pass(
        self, x: Tensor, depth: int, layout: Layout, rows: Tensor | None, checkpointing: bool
    ) -> Tensor:
        """`[T, H]` to the same, or to `[R, H]` if only `rows` are wanted."""
        blocks = self.config.passes[depth]
        for number, block in enumerate(blocks, 1):
            attention, ffn, norm = self._layers(block, depth)
            wanted = rows if number == len(blocks) else None
            if checkpointing and torch.is_grad_enabled():
                # With the norm outside, recomputing stops before the FFN's second product.
                x = norm(
                    checkpoint(_recomputed, attention, ffn, x, layout, wanted, use_reentrant=False)
                )
            else:
                x = norm(ffn(attention(x, layout, wanted)))
        return x

    def _layers(self, block: Block, depth: int) -> list[Callable[..., Tensor]]:
        """A block's attention, its FFN and the FFN's norm, as this pass uses them."""
        attention, ffn = self.attention[block.attention], self.ffn[block.ffn]
        parts = ("attention", attention), ("ffn", ffn), ("ffn", ffn.get_submodule("norm"))
        if self.layer_decay == 1:
            return [module for _, module in parts]
        return [
            with_gradient_scale(
                module, self.layer_decay ** (self.last_pass(part, getattr(block, part)) - depth)
            )
            for part, module in parts
        ]

    def _layout(self, lengths: Tensor, segments: Tensor) -> Layout:
        config = self.config
        if config.pattern == "full":
            return Layout(lengths)
        marks = global_tokens(_numpy(lengths), _numpy(segments), question=self.has_question)
        return PatternLayout(lengths, marks, (config.pattern, config.span, config.heads))

    @torch.no_grad()
    def _drop_tokens(
        self, x: Tensor, depth: int, layout: Layout, whole_lengths: Tensor
    ) -> tuple[Tensor, Layout, Tensor]:
        """The rows that this pass hands on, their layout, and each text's `[CLS]` among them.

        They are chosen before the pass, so that the others are never computed.
        """
        if self.config.ranked:
            ranks = (x.float() * self.ranking.weight[depth]).sum(1)
        else:
            attention = self.attention[self.config.passes[depth][0].attention]
            ranks = cast(Attention, attention).received(x, layout)
        counts = kept_counts(_numpy(whole_lengths), self.keep, depth + 1)
        kept = strongest(_numpy(ranks), _numpy(layout.real.sum(1)), counts)
        lengths = torch.as_tensor(counts, device=x.device)
        return torch.as_tensor(kept, device=x.device), Layout(lengths), lengths.cumsum(0) - lengths


def last(states: Iterator[Tensor]) -> Tensor:
    """The last pass's states. The earlier ones are let go as they come."""
    return deque(states, maxlen=1).pop()


def _recomputed(
    attention: Callable[..., Tensor],
    ffn: Callable[..., Tensor],
    x: Tensor,
    layout: Layout,
    rows: Tensor | None,
) -> Tensor:
    # The allocator would otherwise keep the activations that checkpointing has freed.
    if x.is_cpu and x.nbytes > LARGE_BYTES:
        release_memory()
    return ffn(attention(x, layout, rows))


def _numpy(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy()
