"""DistilBERT: BERT without segments, under other names, with ReLU before the classifier."""

from alberti.checkpoint.families.bert import EMBEDDINGS
from alberti.checkpoint.families.family import Family

_BLOCK = "distilbert.transformer.layer.{number}."

DISTILBERT = Family(
    name="distilbert",
    title="DistilBERT",
    class_prefix="DistilBert",
    prefix="distilbert",
    keys={
        "vocab_size": "vocab_size",
        "hidden_size": "dim",
        "heads": "n_heads",
        "ffn_size": "hidden_dim",
        "max_positions": "max_position_embeddings",
        "dropout": "dropout",
        "attention_dropout": "attention_dropout",
        "activation": "activation",
        "layers": "n_layers",
        "head_dropout": "seq_classif_dropout",
    },
    defaults={
        "vocab_size": 30_522,
        "segments": 1,
        "activation": "gelu",
        "dropout": 0.1,
        "attention_dropout": 0.1,
        "head_dropout": 0.2,
    },
    layers={
        **{ours: theirs for ours, theirs in EMBEDDINGS.items() if ours != "embeddings.segment"},
        "attention.query": _BLOCK + "attention.q_lin",
        "attention.key": _BLOCK + "attention.k_lin",
        "attention.value": _BLOCK + "attention.v_lin",
        "attention.output": _BLOCK + "attention.out_lin",
        "attention.norm": _BLOCK + "sa_layer_norm",
        "ffn.up": _BLOCK + "ffn.lin1",
        "ffn.down": _BLOCK + "ffn.lin2",
        "ffn.norm": _BLOCK + "output_layer_norm",
        "head.pooler": "pre_classifier",
        "head.transform": "vocab_transform",
        "head.norm": "vocab_layer_norm",
        "head.decoder": "vocab_projector",
        "head": "vocab_projector",
    },
    pooler_activation="relu",
)
