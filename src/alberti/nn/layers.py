"""The embeddings and the two halves of a block, on T packed tokens.

The residual stream stays float32 under autocast, and so every LayerNorm does too.
"""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from alberti.config import Config
from alberti.nn.layout import Layout, PatternLayout, attend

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
        """The residual sum, before `norm`. The encoder applies that outside any checkpoint."""
        return x + self.dropout(self.down(self.activation(self.up(x))))
