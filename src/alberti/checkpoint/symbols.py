"""A model with a word vector for each symbol that its training text uses and it does not know."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from alberti.checkpoint.folder import Checkpoint
from alberti.checkpoint.packed_words import WORDS
from alberti.text.symbols import missing_symbols, with_tokens

NOISE = 0.3  # of a vector's length. It tells apart symbols with like names, or with none.


def with_symbols(model: Checkpoint, texts: Sequence[str]) -> Checkpoint:
    """A symbol's vector comes from its Unicode name, so it has a meaning even if it never trains.

    A mask head is dropped, since it has no outputs for the new tokens.
    """
    if not (symbols := missing_symbols(model.tokenizer, texts)):
        return model
    words = model.weights[WORDS][: model.tokenizer.size]  # without any rows of padding
    mean = words.mean(0)
    sample = words[:: len(words) // 1000 + 1]
    length = np.median(np.linalg.norm(sample - mean, axis=1))
    names = model.tokenizer.encode([unicodedata.name(each, "").lower() for each in symbols])
    vectors = []
    for symbol, name in zip(symbols, names, strict=True):
        noise = np.random.default_rng(ord(symbol)).normal(size=len(mean))
        direction = _unit((words[name] - mean).sum(0)) + NOISE * _unit(noise)
        vectors.append(mean + length * _unit(direction))
    words = np.concatenate([words, vectors], dtype=np.float32)
    if model.head and model.head.kind == "mask":
        stale = model.head.shapes(model.config)
        kept = {name: array for name, array in model.weights.items() if name not in stale}
        model = replace(model, head=None, task={}, weights=kept)
    return replace(
        model,
        config=replace(model.config, vocab_size=len(words)),
        weights=model.weights | {WORDS: words},
        tokenizer=with_tokens(model.tokenizer, symbols),
    )


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / max(float(np.linalg.norm(vector)), 1e-12)
