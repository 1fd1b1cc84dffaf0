"""An encoder with a head, and its way to and from a model folder's weights."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import torch
from torch import Tensor, nn

from alberti import checkpoint
from alberti.checkpoint import Checkpoint, Weights
from alberti.config import Config, Head
from alberti.errors import ModelError
from alberti.nn.encoder import Encoder, last
from alberti.nn.heads import MaskAndOrderHead, build_head

INITIAL_STD = 0.02
OUTPUTS = ("head.output", "head.exit")


class Model(nn.Module):
    """`Model(config, head)` has random weights; `Model.load` has trained ones."""

    def __init__(self, config: Config, head: Head, *, layer_decay: float = 1.0) -> None:
        super().__init__()
        self.encoder = Encoder(
            config,
            layer_decay=layer_decay,
            keep=config.keep if head.pooled else 1.0,
            has_question=head.kind == "span",
        )
        self.head = self._build_head(config, head)
        self.reads_first = head.pooled
        self.reads_means = head.pooled and config.pooling == "mean"
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=INITIAL_STD)
            if isinstance(module, nn.Linear) and module.bias is not None:
                nn.init.zeros_(module.bias)

    def _build_head(self, config: Config, head: Head) -> nn.Module:
        return build_head(config, head)

    @classmethod
    def load(cls, model: checkpoint.Model, head: Head | None = None) -> "Model":
        """Load a folder or a hub id with its own head, or with a new, untrained `head`."""
        stored = checkpoint.read(model)
        if stored.int8:
            raise ModelError(
                f"{model} is int8 and runs only on the engine. Load its fp32 original."
            )
        if head is None and stored.head is None:
            raise ModelError(f"{model} has no trained head. Pass one, as in Head('sequence', 2).")
        if head:
            stored = replace(
                stored, config=stored.config.plain(), weights=without_output(stored.weights)
            )
        return cls.of(replace(stored, head=head or stored.head))

    @classmethod
    def of(cls, model: Checkpoint) -> Self:
        """A model in memory, ready to run. It must have a head."""
        assert model.head
        result = cls(model.config, model.head)
        result.set_weights(model.weights)
        return result.eval()

    def forward(
        self,
        ids: Tensor,
        lengths: Tensor,
        segments: Tensor | None = None,
        reads: Tensor | None = None,
        noise: Tensor | None = None,
        *,
        checkpointing: bool = False,
    ) -> Tensor:
        """Outputs `[R, C]` at the tokens `reads`: by default `[CLS]` for a pooled head, else all.

        `noise` `[R, H]`, uniform from 0 to 1, decides the head's dropout if given.
        """
        if reads is None and self.reads_first:
            reads = lengths.cumsum(0) - lengths
        if self.reads_means:
            hidden = last(self.states(ids, lengths, segments, reads, checkpointing=checkpointing))
        else:
            hidden = self.encoder(ids, lengths, segments, reads, checkpointing=checkpointing)
        return self.head(hidden, self.encoder.embeddings.word.weight, noise)

    def states(
        self,
        ids: Tensor,
        lengths: Tensor,
        segments: Tensor | None,
        reads: Tensor | None,
        *,
        checkpointing: bool = False,
    ) -> Iterator[Tensor]:
        """What the head reads after each pass, `[R, H]`."""
        return self.encoder.passes(
            ids, lengths, segments, reads, means=self.reads_means, checkpointing=checkpointing
        )

    def every_pass(
        self,
        ids: Tensor,
        lengths: Tensor,
        segments: Tensor,
        reads: Tensor,
        noise: Tensor | None,
        *,
        checkpointing: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """Each exit's outputs `[exits, R, C]`, and each pass's hidden states `[passes, R, H]`."""
        states = list(self.states(ids, lengths, segments, reads, checkpointing=checkpointing))
        words = self.encoder.embeddings.word.weight
        depths = range(len(states)) if self.encoder.config.exits else [-1]
        outputs = [self.head(states[depth], words, noise, depth) for depth in depths]
        return torch.stack(outputs), torch.stack(states)

    def named_weights(self) -> dict[str, nn.Parameter]:
        """Parameters under the names that model folders and the engine use."""
        return {name.removeprefix("encoder."): p for name, p in self.named_parameters()}

    def weights(self) -> Weights:
        return {name: p.detach().cpu().numpy().copy() for name, p in self.named_weights().items()}

    @torch.no_grad()
    def set_weights(self, weights: Weights) -> None:
        """Every tensor of the encoder must be given. Those of the head may be left as they are."""
        for name, parameter in self.named_weights().items():
            if name in weights or not name.startswith("head."):
                parameter.copy_(torch.tensor(weights[name]))


class PretrainingModel(Model):
    """An encoder with ALBERT's two pretraining heads."""

    head: MaskAndOrderHead

    def __init__(self, config: Config, head: Head | None = None) -> None:
        super().__init__(config, Head("mask", config.vocab_size))

    def _build_head(self, config: Config, head: Head) -> nn.Module:
        return MaskAndOrderHead(config, head)

    def predictions(
        self,
        ids: Tensor,
        lengths: Tensor,
        segments: Tensor,
        reads: Tensor,
        *,
        checkpointing: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """`reads` has each text's `[CLS]` and masked places: logits `[masks, V]` and `[B, 2]`."""
        hidden = self.encoder(ids, lengths, segments, reads, checkpointing=checkpointing)
        first = torch.isin(reads, lengths.cumsum(0) - lengths)
        words = self.head(hidden[~first], self.encoder.embeddings.word.weight, None)
        return words, self.head.sentence_order(hidden[first])


def without_output(weights: Weights) -> Weights:
    """What a new task can keep of a model: all but the layers that scored the old labels."""
    return {name: array for name, array in weights.items() if not name.startswith(OUTPUTS)}


def without_pooler(weights: Weights) -> Weights:
    """Single texts get a new pooler. The pretrained one mostly keeps the order of a pair."""
    return {name: array for name, array in weights.items() if not name.startswith("head.pooler")}
