"""Giving a model its exit 0: a bag of words, stored in int8 beside its head."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from alberti.checkpoint import Checkpoint
from alberti.checkpoint.int8 import round_nearest
from alberti.checkpoint.packed_words import WORDS
from alberti.config import NGRAMS
from alberti.tasks import Item
from alberti.training.bag_of_words import fit_bag_of_words
from alberti.training.linear import LinearTargets

MOST_MEGABYTES = 1.5
FEWEST_NGRAMS = 100


def with_exit_zero(
    model: Checkpoint, items: Sequence[Item], targets: LinearTargets, megabytes: float
) -> Checkpoint:
    """The model with a fitted exit 0 of at most `megabytes`, or unchanged if none fits."""
    row_bytes = targets.values.shape[1] + 12  # its weights, its bucket, its IDF and its scale
    if (most := int(1e6 * min(megabytes, MOST_MEGABYTES) / row_bytes)) < FEWEST_NGRAMS:
        return model
    scales = model.weights.get("embeddings.word.scale", np.ones(1, np.float32))
    fitted = fit_bag_of_words(
        items,
        targets,
        model.tokenizer,
        vocab_size=model.config.vocab_size,
        most_ngrams=most,
        word_vectors=model.weights[WORDS] * scales[:, None],
    )
    levels, scales = round_nearest(fitted.matrix)
    tensors = {
        "bucket": fitted.buckets.astype(np.int32),
        "idf": fitted.idf,
        "weight": levels,
        "scale": scales,
        "bias": fitted.bias.astype(np.float32),
    }
    weights = model.weights | {f"{NGRAMS}.{leaf}": array for leaf, array in tensors.items()}
    config = replace(model.config, ngrams=len(levels), exits=True)
    return replace(model, config=config, weights=weights)
