"""Word embeddings of fewer than 8 bits, which are int8 in memory and bit planes in the file."""

import math

import numpy as np

from alberti.checkpoint.weights import Weights
from alberti.config import Config

WORDS, PLANES = "embeddings.word.weight", "embeddings.word.planes"


def pack_words(weights: Weights, config: Config) -> Weights:
    """The planes `[bits, words, E / 8]` hold levels shifted to be positive, lowest bit first."""
    if config.word_bits == 8 or weights[WORDS].dtype != np.int8:
        return weights
    levels = (weights[WORDS] + _offset(config)).view(np.uint8)
    planes = np.stack([np.packbits(levels & (1 << bit), 1) for bit in range(config.word_bits)])
    rest = {name: array for name, array in weights.items() if name != WORDS}
    return rest | {PLANES: planes.view(np.int8)}


def unpack_words(stored: Weights, config: Config) -> Weights:
    """Planes of the wrong shape stay as they are, and the words are then reported as missing."""
    shape = config.word_bits, config.vocab_size, math.ceil(config.embedding_size / 8)
    if PLANES not in stored or (stored[PLANES].shape, stored[PLANES].dtype) != (shape, np.int8):
        return stored
    levels = np.zeros((config.vocab_size, config.embedding_size), np.uint8)
    for plane in stored[PLANES].view(np.uint8)[::-1]:
        levels += levels
        levels |= np.unpackbits(plane, 1, config.embedding_size)
    rest = {name: array for name, array in stored.items() if name != PLANES}
    return rest | {WORDS: levels.view(np.int8) - _offset(config)}


def _offset(config: Config) -> np.int8:
    return np.int8(1 << (config.word_bits - 1))
