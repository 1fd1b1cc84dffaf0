"""ALBERT: shared blocks, and narrow embeddings."""

from alberti.checkpoint.families.bert import EMBEDDINGS
from alberti.checkpoint.families.family import USUAL_KEYS, Family

_BLOCK = "albert.encoder.albert_layer_groups.{group}.albert_layers.{inner}."

ALBERT = Family(
    name="albert",
    title="ALBERT",
    class_prefix="Albert",
    prefix="albert",
    keys=USUAL_KEYS
    | {"embedding_size": "embedding_size", "head_dropout": "classifier_dropout_prob"},
    defaults={"activation": "gelu_new", "embedding_size": 128, "head_dropout": 0.1},
    layers={
        **EMBEDDINGS,
        "embeddings.projection": "albert.encoder.embedding_hidden_mapping_in",
        "attention.query": _BLOCK + "attention.query",
        "attention.key": _BLOCK + "attention.key",
        "attention.value": _BLOCK + "attention.value",
        "attention.output": _BLOCK + "attention.dense",
        "attention.norm": _BLOCK + "attention.LayerNorm",
        "ffn.up": _BLOCK + "ffn",
        "ffn.down": _BLOCK + "ffn_output",
        "ffn.norm": _BLOCK + "full_layer_layer_norm",
        "head.pooler": "albert.pooler",
        "head.order": "sop_classifier.classifier",
        "head.transform": "predictions.dense",
        "head.norm": "predictions.LayerNorm",
        "head.decoder": "predictions.decoder",
        # The hub's ALBERTs also hold `predictions.decoder.bias`, all zeros. This one was trained.
        "head": "predictions",
    },
    projection="always",
    shares_blocks=True,
)
