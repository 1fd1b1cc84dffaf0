"""How large a model's folder is, or will be once it is int8, in megabytes."""

import math

from alberti.checkpoint import Checkpoint
from alberti.checkpoint.int8 import EXACT_NEURONS, compacted
from alberti.checkpoint.packed_words import WORDS
from alberti.checkpoint.speed_settings import first_passes

OTHER_FILES = 150_000  # bytes at most, for the config, the card and the plot
ROW_BYTES, SKETCH_BYTES = 20, 36  # for a fingerprint and for a sketch in split.json


def megabytes(model: Checkpoint) -> float:
    weights = compacted(model.weights) if model.int8 else model.weights
    total = sum(array.nbytes for array in weights.values())
    if model.int8:
        total -= weights[WORDS].nbytes * (8 - model.config.word_bits) // 8
    return (total + _other_bytes(model)) / 1e6


def megabytes_in_int8(model: Checkpoint) -> float:
    """A slight overestimate of a float model's size in int8, if no product has to stay float."""
    config = model.config
    shapes = config.shapes() | (model.head.shapes(config) if model.head else {})
    # Each FFN keeps some neurons of its two matrices in float16.
    total = config.ffn_count * EXACT_NEURONS * config.hidden_size * 2 * 2
    for name, shape in shapes.items():
        size, is_matrix = math.prod(shape), len(shape) == 2
        if name == WORDS:
            total += size * config.word_bits // 8 + 4 * shape[0]
        elif is_matrix and name.startswith(("attention", "ffn", "head.pooler")):
            total += size + 4 * sum(shape)  # with a scale for each row and each column
        elif is_matrix and name != "head.output.weight":
            total += 2 * size
        else:
            total += 4 * size
    return (total + _other_bytes(model)) / 1e6


def fitting_layers(model: Checkpoint, limit: float | None) -> int:
    """The most of its first passes that fit in `limit` megabytes once it is int8; perhaps 0."""
    size = megabytes if model.int8 else megabytes_in_int8
    depths = len(model.config.passes)
    if limit is None:
        return depths
    return sum(size(first_passes(model, depth + 1)) <= limit for depth in range(depths))


def _other_bytes(model: Checkpoint) -> int:
    rows = len(model.split.train) + len(model.split.valid)
    record = ROW_BYTES * rows + SKETCH_BYTES * len(model.split.sketches)
    return len(model.tokenizer.serialised().encode()) + record + OTHER_FILES
