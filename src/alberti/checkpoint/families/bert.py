"""BERT. Most other families name their encoder's tensors as it does."""

from alberti.checkpoint.families.family import USUAL_KEYS, Family

EMBEDDINGS = {
    "embeddings.word": "{prefix}.embeddings.word_embeddings",
    "embeddings.position": "{prefix}.embeddings.position_embeddings",
    "embeddings.segment": "{prefix}.embeddings.token_type_embeddings",
    "embeddings.norm": "{prefix}.embeddings.LayerNorm",
}
_BLOCK = "{prefix}.encoder.layer.{number}."
ENCODER = EMBEDDINGS | {
    "attention.query": _BLOCK + "attention.self.query",
    "attention.key": _BLOCK + "attention.self.key",
    "attention.value": _BLOCK + "attention.self.value",
    "attention.output": _BLOCK + "attention.output.dense",
    "attention.norm": _BLOCK + "attention.output.LayerNorm",
    "ffn.up": _BLOCK + "intermediate.dense",
    "ffn.down": _BLOCK + "output.dense",
    "ffn.norm": _BLOCK + "output.LayerNorm",
}

BERT = Family(
    name="bert",
    title="BERT",
    class_prefix="Bert",
    prefix="bert",
    keys=USUAL_KEYS,
    defaults={"activation": "gelu"},
    layers={
        **ENCODER,
        "head.pooler": "bert.pooler.dense",
        "head.order": "cls.seq_relationship",
        "head.transform": "cls.predictions.transform.dense",
        "head.norm": "cls.predictions.transform.LayerNorm",
        "head.decoder": "cls.predictions.decoder",
        "head": "cls.predictions",
    },
)
