"""Word embeddings in fewer than 8 bits."""

from dataclasses import replace

from alberti.checkpoint import Checkpoint
from alberti.checkpoint.int8 import round_nearest


def with_coarse_words(model: Checkpoint, bits: int) -> Checkpoint:
    """A float model whose words lie on the levels that its int8 copy will store.

    If it then trains with its words frozen, the layers make up for the rounding.
    """
    words, positions = (model.weights[f"embeddings.{name}.weight"] for name in ("word", "position"))
    # Every token adds a position to its word, so the mean word can move there and use no levels.
    mean = words.mean(0)
    levels, scales = round_nearest(words - mean, bits)
    changed = {
        "embeddings.word.weight": levels * scales[:, None],
        "embeddings.position.weight": positions + mean,
    }
    config = replace(model.config, word_bits=bits)
    return replace(model, config=config, weights=model.weights | changed)
