"""Heads: from the hidden states of R rows, `[R, H]`, to outputs `[R, C]`."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from alberti.config import Config, Head
from alberti.nn.layers import ACTIVATIONS

POOLER_ACTIVATIONS = ACTIVATIONS | {"tanh": torch.tanh}


class LinearHead(nn.Module):
    """Scores for a token, or for a whole sequence: from its mean state or through the pooler."""

    def __init__(self, config: Config, head: Head) -> None:
        super().__init__()
        wide = config.hidden_size
        self.pooler = nn.Linear(wide, wide) if head.has_pooler(config) else None
        self.pooler_activation = POOLER_ACTIVATIONS[config.pooler_activation]
        self.dropout = 0.0 if head.kind == "span" else config.head_dropout
        self.output = nn.Linear(wide, head.outputs)
        earlier = len(config.passes) - 1 if config.exits else 0
        self.exit = nn.ModuleList(nn.Linear(wide, head.outputs) for _ in range(earlier))

    def forward(self, x: Tensor, words: Tensor, noise: Tensor | None, depth: int = -1) -> Tensor:
        if self.pooler is not None:
            x = self.pooler_activation(self.pooler(x))
        if self.training and self.dropout:
            noise = torch.rand_like(x) if noise is None else noise
            x = x * (noise >= self.dropout) / (1 - self.dropout)
        return [*self.exit, self.output][depth](x)


class MaskHead(nn.Module):
    """Back from H to E, then through the word embedding to scores for the vocabulary."""

    def __init__(self, config: Config, head: Head) -> None:
        super().__init__()
        self.transform = nn.Linear(config.hidden_size, config.embedding_size)
        self.activation = ACTIVATIONS[config.activation]
        self.norm = nn.LayerNorm(config.embedding_size, config.norm_eps)
        self.bias = nn.Parameter(torch.zeros(config.vocab_size))
        shape = config.embedding_size, config.vocab_size
        self.decoder = None if config.tied_words else nn.Linear(*shape, bias=False)

    def forward(self, x: Tensor, words: Tensor, noise: Tensor | None, depth: int = -1) -> Tensor:
        words = words if self.decoder is None else self.decoder.weight
        return F.linear(self.norm(self.activation(self.transform(x)).to(x.dtype)), words, self.bias)


class MaskAndOrderHead(MaskHead):
    """With the sentence-order head beside it: the pooler, then two logits."""

    def __init__(self, config: Config, head: Head) -> None:
        super().__init__(config, head)
        self.pooler = nn.Linear(config.hidden_size, config.hidden_size)
        self.pooler_activation = POOLER_ACTIVATIONS[config.pooler_activation]
        self.order = nn.Linear(config.hidden_size, 2)

    def sentence_order(self, firsts: Tensor) -> Tensor:
        """0 is the original order, and 1 is swapped."""
        return self.order(self.pooler_activation(self.pooler(firsts)))


class VectorHead(nn.Module):
    """The hidden states themselves, or their projection into a teacher's space."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        size = config.vector_size
        self.output = nn.Linear(config.hidden_size, size) if size else nn.Identity()

    def forward(self, x: Tensor, words: Tensor, noise: Tensor | None, depth: int = -1) -> Tensor:
        return self.output(x)


def build_head(config: Config, head: Head) -> nn.Module:
    if head.kind == "pool":
        return VectorHead(config)
    return (MaskHead if head.kind == "mask" else LinearHead)(config, head)
