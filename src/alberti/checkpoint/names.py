"""The one table between our tensor names and those of transformers, used in both directions."""

import re

from alberti.config import RANKING, Config, Head

_GROUP = "albert.encoder.albert_layer_groups.{group}.albert_layers.{inner}."
_LAYER = "bert.encoder.layer.{number}."

# ours: (ALBERT's, BERT's)
TABLE = {
    "embeddings.word": ("albert.embeddings.word_embeddings", "bert.embeddings.word_embeddings"),
    "embeddings.position": (
        "albert.embeddings.position_embeddings",
        "bert.embeddings.position_embeddings",
    ),
    "embeddings.segment": (
        "albert.embeddings.token_type_embeddings",
        "bert.embeddings.token_type_embeddings",
    ),
    "embeddings.norm": ("albert.embeddings.LayerNorm", "bert.embeddings.LayerNorm"),
    "embeddings.projection": ("albert.encoder.embedding_hidden_mapping_in", ""),
    "attention.query": (_GROUP + "attention.query", _LAYER + "attention.self.query"),
    "attention.key": (_GROUP + "attention.key", _LAYER + "attention.self.key"),
    "attention.value": (_GROUP + "attention.value", _LAYER + "attention.self.value"),
    "attention.output": (_GROUP + "attention.dense", _LAYER + "attention.output.dense"),
    "attention.norm": (_GROUP + "attention.LayerNorm", _LAYER + "attention.output.LayerNorm"),
    "ffn.up": (_GROUP + "ffn", _LAYER + "intermediate.dense"),
    "ffn.down": (_GROUP + "ffn_output", _LAYER + "output.dense"),
    "ffn.norm": (_GROUP + "full_layer_layer_norm", _LAYER + "output.LayerNorm"),
    "head.pooler": ("albert.pooler", "bert.pooler.dense"),
    "head.output": ("{output}", "{output}"),
    "head.order": ("sop_classifier.classifier", "cls.seq_relationship"),
    "head.transform": ("predictions.dense", "cls.predictions.transform.dense"),
    "head.norm": ("predictions.LayerNorm", "cls.predictions.transform.LayerNorm"),
    # The hub's ALBERTs also hold `predictions.decoder.bias`, but it is all zeros: this was trained.
    "head": ("predictions", "cls.predictions"),
}


def transformers_name(name: str, config: Config, head: Head | None) -> str:
    """What transformers calls our tensor `name`, such as `ffn.0.up.weight`."""
    if name.startswith(("head.exit.", RANKING)):  # it has no use for these, and passes over them
        return name
    *path, leaf = name.split(".")
    number = int(path.pop(1)) if path[0] in ("attention", "ffn") else 0
    group, inner = divmod(number, len(config.passes[0]))
    output = "qa_outputs" if head and head.kind == "span" else "classifier"
    pattern = TABLE[".".join(path)][config.family == "bert"]
    return f"{pattern.format(number=number, group=group, inner=inner, output=output)}.{leaf}"


def modernise(name: str, config: Config) -> str:
    """Give a stored name today's spelling: older files and bare encoders spell it otherwise."""
    name = re.sub(r"LayerNorm\.gamma$", "LayerNorm.weight", name)
    name = re.sub(r"LayerNorm\.beta$", "LayerNorm.bias", name)
    bare = name.startswith(("embeddings.", "encoder.", "pooler."))
    return f"{config.family}.{name}" if bare else name
