"""Giving a model its exit 0: a bag of words, stored in int8 beside its head."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from alberti.checkpoint import Checkpoint
from alberti.config import NGRAMS
from alberti.data import Example
from alberti.quantization.rounding import round_nearest
from alberti.tasks import Task
from alberti.training.bag_of_words import fit_bag_of_words

MOST_MEGABYTES = 1.5
FEWEST_NGRAMS = 100
MOST_ROWS = 100_000  # the table is too small to gain from more


def with_exit_zero(
    model: Checkpoint, task: Task, examples: Sequence[Example], megabytes: float
) -> Checkpoint:
    """`megabytes` is the room that there is. With too little, the model stays as it is."""
    row_bytes = len(task.labels) + 12  # its weights, its bucket, its IDF and its scale
    most = int(1e6 * min(megabytes, MOST_MEGABYTES) / row_bytes)
    if most < FEWEST_NGRAMS:
        return model
    examples = examples[:MOST_ROWS]
    items, words = task.encode(examples, model.tokenizer), model.tokenizer
    fitted = fit_bag_of_words(
        task, examples, items, words, vocab_size=model.config.vocab_size, most_ngrams=most
    )
    matrix = fitted.matrix
    levels, scales = round_nearest(matrix if isinstance(matrix, np.ndarray) else matrix.toarray())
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
