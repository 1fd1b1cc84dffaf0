"""What tells one family from another."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from alberti.config import HeadKind

# A field of `Config`, or the number of layers: its key in config.json, in most families.
USUAL_KEYS = {
    "vocab_size": "vocab_size",
    "hidden_size": "hidden_size",
    "heads": "num_attention_heads",
    "ffn_size": "intermediate_size",
    "max_positions": "max_position_embeddings",
    "segments": "type_vocab_size",
    "norm_eps": "layer_norm_eps",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
    "activation": "hidden_act",
    "layers": "num_hidden_layers",
    "head_dropout": "classifier_dropout",
}


@dataclass(frozen=True, kw_only=True)
class Family:
    name: str  # transformers' `model_type`
    title: str  # as people write it
    class_prefix: str  # of transformers' classes
    prefix: str  # of the encoder's tensors, when a head is saved with them
    keys: Mapping[str, str]  # as in `USUAL_KEYS`
    defaults: Mapping[str, Any]  # for the fields whose keys are absent, if `Config` has others
    # Their name for each of our layers. It may hold {prefix}, {number}, {group} and {inner}.
    layers: Mapping[str, str]
    # The layers that one kind of head names otherwise.
    heads: Mapping[HeadKind, Mapping[str, str]] = field(default_factory=dict)
    fixed: Mapping[str, Any] = field(default_factory=dict)  # keys that can have only this value
    projection: Literal["always", "never", "if narrower"] = "never"  # of the embeddings
    shares_blocks: bool = False
    skips_positions: bool = False  # whether the first position is the padding token's id plus 1
    pooler_activation: str = "tanh"
    mask_activation: str | None = None  # of the mask head, if it does not follow the blocks'
    pretrains_masks: bool = True  # whether its ...ForPreTraining class has the mask head

    @property
    def has_segments(self) -> bool:
        return "embeddings.segment" in self.layers

    def has_projection(self, embedding_size: int, hidden_size: int) -> bool:
        if self.projection == "if narrower":
            return embedding_size != hidden_size
        return self.projection == "always"
