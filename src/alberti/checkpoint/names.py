"""Between our tensors and those of transformers, in both directions.

Where a family's embeddings differ from ours, the difference is folded into the tensors here, so
that training and the engines see one network.
"""

import re

import numpy as np

from alberti.checkpoint.families import family_named
from alberti.checkpoint.weights import Weights
from alberti.config import DECODER, Config, Head

POSITIONS, SEGMENTS = "embeddings.position.weight", "embeddings.segment.weight"
ENCODER_PARTS = ("embeddings.", "embeddings_project.", "encoder.", "transformer.", "pooler.")


def transformers_name(name: str, config: Config, head: Head | None) -> str:
    """What transformers calls our tensor `name`, such as `ffn.0.up.weight`.

    One that it has no use for, such as an exit's, keeps its name and is passed over there.
    """
    family, kind = family_named(config.family), head.kind if head else "pool"
    *path, leaf = name.split(".")
    number = int(path.pop(1)) if path[0] in ("attention", "ffn") else 0
    group, inner = divmod(number, len(config.passes[0]))
    output = {"head.output": "qa_outputs" if kind == "span" else "classifier"}
    pattern = {**output, **family.layers, **family.heads.get(kind, {})}.get(".".join(path))
    if pattern is None:
        return name
    layer = pattern.format(prefix=family.prefix, number=number, group=group, inner=inner)
    return f"{layer}.{leaf}"


def from_transformers(stored: Weights, config: Config, skipped_positions: int) -> Weights:
    """Their tensors with our shapes, still under their names."""
    family = family_named(config.family)
    stored = {_modernise(name, family.prefix): array for name, array in stored.items()}
    positions, bias, own_bias = (
        transformers_name(name, config, None)
        for name in (POSITIONS, "head.bias", f"{DECODER}.bias")
    )
    if skipped_positions and positions in stored and stored[positions].ndim == 2:
        stored[positions] = stored[positions][skipped_positions:]
    if not family.has_segments:
        stored[SEGMENTS] = np.zeros((1, config.embedding_size), np.float32)
    if not config.tied_words and own_bias in stored:  # untying gives the decoder its own bias too
        stored[bias] = stored[own_bias]
    return stored


def to_transformers(
    weights: Weights, config: Config, head: Head | None, skipped_positions: int
) -> Weights:
    family, weights = family_named(config.family), dict(weights)
    if family.projection == "always" and not config.projection:
        weights["embeddings.projection.weight"] = np.eye(config.hidden_size, dtype=np.float32)
        weights["embeddings.projection.bias"] = np.zeros(config.hidden_size, np.float32)
    if not family.has_segments:  # every token adds the one segment, so the positions can hold it
        weights[POSITIONS] = weights[POSITIONS] + weights.pop(SEGMENTS)
    if skipped_positions:
        weights[POSITIONS] = np.pad(weights[POSITIONS], ((skipped_positions, 0), (0, 0)))
    if f"{DECODER}.weight" in weights:
        weights[f"{DECODER}.bias"] = weights["head.bias"]
    return {transformers_name(name, config, head): array for name, array in weights.items()}


def _modernise(name: str, prefix: str) -> str:
    """Give a stored name today's spelling: older files and bare encoders spell it otherwise."""
    name = re.sub(r"LayerNorm\.gamma$", "LayerNorm.weight", name)
    name = re.sub(r"LayerNorm\.beta$", "LayerNorm.bias", name)
    return f"{prefix}.{name}" if name.startswith(ENCODER_PARTS) else name
