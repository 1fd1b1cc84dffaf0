"""ELECTRA: BERT with embeddings that may be narrow, and GELU before the classifier."""

from alberti.checkpoint.families.bert import ENCODER
from alberti.checkpoint.families.family import USUAL_KEYS, Family

ELECTRA = Family(
    name="electra",
    title="ELECTRA",
    class_prefix="Electra",
    prefix="electra",
    keys=USUAL_KEYS | {"embedding_size": "embedding_size"},
    defaults={
        "vocab_size": 30_522,
        "embedding_size": 128,
        "activation": "gelu",
        "dropout": 0.1,
        "attention_dropout": 0.1,
    },
    layers={
        **ENCODER,
        "embeddings.projection": "electra.embeddings_project",
        "head.transform": "generator_predictions.dense",
        "head.norm": "generator_predictions.LayerNorm",
        "head.decoder": "generator_lm_head",
        "head": "generator_lm_head",
    },
    heads={
        "sequence": {"head.pooler": "classifier.dense", "head.output": "classifier.out_proj"},
        "choice": {"head.pooler": "sequence_summary.summary"},
    },
    fixed={"summary_type": "first", "summary_use_proj": True, "summary_activation": "gelu"},
    projection="if narrower",
    pooler_activation="gelu",
    mask_activation="gelu",
    pretrains_masks=False,
)
