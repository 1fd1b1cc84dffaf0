"""ALBERT's encoder, on packed tokens: T tokens of B texts, end to end, with no padding.

The residual stream stays float32 under autocast, and so every LayerNorm does too.
"""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from alberti.config import Config
from alberti.machine import release_memory
from alberti.nn.layout import Layout, PatternLayout, attend
from alberti.text.dropping import kept_counts, strongest
from alberti.text.patterns import global_tokens

LARGE_BYTES = 1 << 20

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "relu": F.relu,
}


class Embeddings(nn.Module):
    """The factorised embedding: look up at a narrow width E, then project to H."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        narrow, wide = config.embedding_size, config.hidden_size
        self.word = nn.Embedding(config.vocab_size, narrow)
        self.position = nn.Embedding(config.max_positions, narrow)
        self.segment = nn.Embedding(config.segments, narrow)
        self.norm = nn.LayerNorm(narrow, config.norm_eps)
        self.dropout = nn.Dropout(config.dropout)
        self.projection = nn.Linear(narrow, wide) if config.projection else nn.Identity()

    def forward(self, ids: Tensor, positions: Tensor, segments: Tensor) -> Tensor:
        segments = segments.clamp(max=self.segment.num_embeddings - 1)
        x = self.word(ids) + self.segment(segments) + self.position(positions)  # [T, E]
        return self.projection(self.dropout(self.norm(x))).to(x.dtype)  # [T, H]


class Attention(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        wide, inner = config.hidden_size, config.attention_width
        self.heads, self.attention_dropout = config.heads, config.attention_dropout
        self.query, self.key, self.value = (nn.Linear(wide, inner) for _ in range(3))
        self.output = nn.Linear(inner, wide)
        self.dropout = nn.Dropout(config.dropout)
        self.norm = nn.LayerNorm(wide, config.norm_eps)

    def forward(self, x: Tensor, layout: Layout, reads: Tensor | None) -> Tensor:
        """`[T, H]` to `[T, H]`, or to `[R, H]` if only the rows `reads` are wanted."""
        asking = x if reads is None else x[reads]
        dropout = self.attention_dropout if self.training else 0.0
        if isinstance(layout, PatternLayout):
            context = layout.attend([self.query(x), self.key(x), self.value(x)], reads, dropout)
        else:
            asked = layout if reads is None else layout.select(reads)
            context = attend(
                asked.pad(self.query(asking), self.heads),
                layout.pad(self.key(x), self.heads),
                layout.pad(self.value(x), self.heads),
                layout.mask,
                dropout,
            )
            context = asked.unpad(context)
        return self.norm(asking + self.dropout(self.output(context)))

    @torch.no_grad()
    def received(self, x: Tensor, layout: Layout) -> Tensor:
        """How much attention each token gets, `[T]`, from all heads of all its text's tokens."""
        query, key = (layout.pad(part(x).float(), self.heads) for part in (self.query, self.key))
        with torch.autocast(x.device.type, enabled=False):
            scores = query @ key.mT / key.shape[-1] ** 0.5
        shares = scores.masked_fill(~layout.real[:, None, None, :], -torch.inf).softmax(-1)
        return (shares * layout.real[:, None, :, None]).sum((1, 2))[layout.real].float()


class FeedForward(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.up = nn.Linear(config.hidden_size, config.ffn_size)
        self.activation = ACTIVATIONS[config.activation]
        self.down = nn.Linear(config.ffn_size, config.hidden_size)
        self.dropout = nn.Dropout(config.dropout)
        self.norm = nn.LayerNorm(config.hidden_size, config.norm_eps)

    def forward(self, x: Tensor) -> Tensor:
        """The residual sum. The encoder applies `norm` to it, where checkpointing suits."""
        return x + self.dropout(self.down(self.activation(self.up(x))))


class Encoder(nn.Module):
    """The loop over one block: every pass runs whichever weights `config.passes` gives it."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.embeddings = Embeddings(config)
        self.attention = nn.ModuleList(Attention(config) for _ in range(config.attention_count))
        self.ffn = nn.ModuleList(FeedForward(config) for _ in range(config.ffn_count))
        if config.ranked:  # fitted apart: a choice of tokens has no gradient
            self.ranking = nn.Linear(config.hidden_size, len(config.passes) - 1, bias=False)
        self.checkpointing = False  # keep only each pass's input, and recompute the rest
        self.layer_decay = 1.0  # what a pass's gradient counts for, against the next pass's
        self.keep = 1.0  # the share of tokens that a pass hands on; under 1, only [CLS] is read
        self.has_question = (
            False  # whether the first segment is global, in block or sparse attention
        )

    def forward(
        self,
        ids: Tensor,
        lengths: Tensor,
        segments: Tensor | None = None,
        reads: Tensor | None = None,
    ) -> Tensor:
        """Hidden states `[T, H]` for `ids` `[T]` of texts with `lengths` `[B]`.

        Given `reads` `[R]`, rising indices into T, the last block computes only those rows.
        """
        [x] = deque(self.passes(ids, lengths, segments, reads), maxlen=1)
        return x

    def passes(
        self,
        ids: Tensor,
        lengths: Tensor,
        segments: Tensor | None,
        reads: Tensor | None,
        *,
        means: bool = False,
    ) -> Iterator[Tensor]:
        """After each pass: the hidden states of the rows `reads`, of all, or each text's mean."""
        segments = torch.zeros_like(ids) if segments is None else segments
        config, layout, whole = self.config, Layout(lengths), lengths.cpu().numpy()
        if config.pattern != "full":
            marks = global_tokens(whole, segments.cpu().numpy(), question=self.has_question)
            layout = PatternLayout(lengths, marks, (config.pattern, config.span, config.heads))
        x = self.embeddings(ids, layout.positions, segments)
        for depth, blocks in enumerate(self.config.passes):
            last = depth == len(self.config.passes) - 1
            rows = reads if last and not means else None
            if self.keep < 1 and not last:  # chosen first, so that the others are never computed
                received = self._ranks(x, depth, layout).cpu().numpy()
                wanted = kept_counts(whole, self.keep, depth + 1)
                kept = strongest(received, lengths.cpu().numpy(), wanted)
                rows = torch.as_tensor(kept, device=x.device)
            if self.checkpointing and torch.is_grad_enabled():
                x = checkpoint(self._run_lean_pass, x, depth, layout, rows, use_reentrant=False)
            else:
                x = self._run_pass(x, depth, layout, rows)
            # Outside the checkpoint, so that recomputing stops before the FFN's second product.
            x = self._normalise(blocks[-1].ffn, depth, x)
            if self.keep < 1 and not last:
                lengths = torch.as_tensor(wanted, device=x.device)
                layout, reads = Layout(lengths), lengths.cumsum(0) - lengths
            if means:
                yield layout.means(x)
            else:
                yield x if last or reads is None else x[reads]

    @torch.no_grad()
    def _ranks(self, x: Tensor, depth: int, layout: Layout) -> Tensor:
        if self.config.ranked:
            return (x.float() * self.ranking.weight[depth]).sum(1)
        first = self.attention[self.config.passes[depth][0].attention]
        return cast(Attention, first).received(x, layout)

    def last_pass(self, part: str, number: int) -> int:
        """The deepest pass that uses the weights `number` of the part `attention` or `ffn`."""
        return max(
            depth
            for depth, blocks in enumerate(self.config.passes)
            if any(getattr(block, part) == number for block in blocks)
        )

    def _run_pass(self, x: Tensor, depth: int, layout: Layout, reads: Tensor | None) -> Tensor:
        """All but the pass's last norm."""
        blocks = self.config.passes[depth]
        for index, (attention, ffn) in enumerate(blocks, 1):
            rows = reads if index == len(blocks) else None
            x = self._run(self.attention[attention], "attention", attention, depth, x, layout, rows)
            x = self._run(self.ffn[ffn], "ffn", ffn, depth, x)
            x = x if index == len(blocks) else self._normalise(ffn, depth, x)
        return x

    def _run_lean_pass(self, x: Tensor, *arguments: Any) -> Tensor:
        if x.is_cpu and x.nbytes > LARGE_BYTES:
            release_memory()
        return self._run_pass(x, *arguments)

    def _normalise(self, ffn: int, depth: int, x: Tensor) -> Tensor:
        return self._run(self.ffn[ffn].get_submodule("norm"), "ffn", ffn, depth, x)

    def _run(self, module: nn.Module, part: str, number: int, depth: int, *inputs: Any) -> Tensor:
        if self.layer_decay == 1 or not torch.is_grad_enabled():
            return module(*inputs)
        # Every depth is one tensor, so a rate for each cannot tell them apart. Their gradients can.
        share = self.layer_decay ** (self.last_pass(part, number) - depth)
        weights = {name: _ScaleGradient.apply(p, share) for name, p in module.named_parameters()}
        return torch.func.functional_call(module, weights, inputs)


class _ScaleGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, factor: float) -> Tensor:
        ctx.factor = factor
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * ctx.factor, None
