"""Initial weights that spare a new model its first thousands of steps.

With plain noise, attention cannot tell which tokens are near, and words have nothing in common,
so the loss sits at the unigram's. Here some heads look at neighbours from the start, and words
that occur in the same contexts start close together.
"""

import math

import numpy as np

from alberti.checkpoint import Weights
from alberti.config import Config

SPREAD = 1.5  # of the first logits. Embeddings also give the output, and learn slowly if small.
NOISE = 0.3  # the random part of an embedding, as a share of its size
WAVES = 8  # each takes two of the embedding's dimensions
FASTEST, SLOWEST = 2.2, 0.15  # in radians a token
OFFSETS = (-1, 1, -2, 2)  # of the token that each of the first heads attends to
SHARPNESS = 8.0  # the attention score that such a head gives that token
WINDOWS = ((1,), (-1,), (-5, -4, -3, -2, 2, 3, 4, 5))  # offsets whose co-occurrences are summed
WORDS, CONTEXTS = 16_000, 600  # how many tokens get a vector, and how many count as contexts
STRETCHES, STRETCH = 2000, 1000  # how many stretches of the corpus are counted, and their tokens


def primed(config: Config, tokens: np.ndarray, seed: int) -> Weights:
    """The embeddings, and every attention's queries and keys, for a corpus of `tokens`."""
    rng, shapes = np.random.default_rng([seed, 1]), config.shapes()
    narrow, wide, size = config.embedding_size, config.hidden_size, config.head_size
    waves = min(WAVES, narrow // 4, size // 2)
    if not waves or narrow > wide:  # no room for positions
        return {}
    rates, wave_dims = np.geomspace(FASTEST, SLOWEST, waves), 2 * waves
    std = SPREAD / narrow**0.5
    word, position, segment = (
        rng.normal(0, NOISE * std, shapes[f"embeddings.{name}.weight"])
        for name in ("word", "position", "segment")
    )
    word[:, wave_dims:] += std * word_vectors(tokens, config.vocab_size, narrow - wave_dims, rng)
    angles = np.outer(np.arange(config.max_positions), rates)
    position *= NOISE
    position[:, :wave_dims] = std * 2**0.5 * np.hstack([np.cos(angles), np.sin(angles)])
    tables = {"word": word, "position": position, "segment": segment}
    weights = {f"embeddings.{name}.weight": table for name, table in tables.items()}

    readout = np.eye(wave_dims, wide)  # from a hidden state to its position's waves
    if config.projection:
        basis, gain = np.linalg.qr(rng.normal(size=(wide, narrow)))[0], (wide / narrow) ** 0.5
        weights["embeddings.projection.weight"] = basis * gain
        readout = basis.T[:wave_dims] / gain
    readout *= (SHARPNESS * size**0.5 / wave_dims) ** 0.5
    for number in range(config.attention_count):
        query, key = rng.normal(0, 0.02, (2, config.heads, size, wide))
        for head, offset in zip(range(config.heads), OFFSETS, strict=False):
            cos, sin = np.diag(np.cos(offset * rates)), np.diag(np.sin(offset * rates))
            # The query is the position's waves, rotated to those of the position at this offset.
            query[head, :wave_dims] = np.block([[cos, -sin], [sin, cos]]) @ readout
            key[head, :wave_dims] = readout
        weights[f"attention.{number}.query.weight"] = query.reshape(-1, wide)
        weights[f"attention.{number}.key.weight"] = key.reshape(-1, wide)
    return weights


def word_vectors(
    tokens: np.ndarray, vocabulary: int, width: int, rng: np.random.Generator
) -> np.ndarray:
    """`[vocabulary, width]`, of unit variance: the SVD of PPMI (Levy and Goldberg 2014)."""
    starts = range(0, len(tokens), max(STRETCH, math.ceil(len(tokens) / STRETCHES)))
    sample = np.concatenate([tokens[start : start + STRETCH] for start in starts])
    counts = np.bincount(sample, minlength=vocabulary)
    by_count = np.argsort(-counts, kind="stable")
    common = by_count[: min(WORDS, np.count_nonzero(counts))]
    ranks = np.argsort(by_count).astype(np.int32)[sample]
    ppmi = np.hstack([_ppmi(ranks, len(common), offsets) for offsets in WINDOWS])
    squares, axes = (part[..., ::-1][..., :width] for part in np.linalg.eigh(ppmi.T @ ppmi))
    # An eigenvector's sign differs between builds of LAPACK, so it is fixed here.
    axes = axes * np.sign(axes[np.abs(axes).argmax(0), range(axes.shape[1])])
    known = ppmi @ axes / np.maximum(squares, 1) ** 0.25  # U times the root of S
    vectors = rng.normal(size=(vocabulary, width))
    vectors[common] *= 1e-3  # so that no row is zero
    vectors[common, : known.shape[1]] += known
    return vectors / np.sqrt(np.mean(vectors**2, 1, keepdims=True))


def _ppmi(ranks: np.ndarray, words: int, offsets: tuple[int, ...]) -> np.ndarray:
    """Positive pointwise mutual information, `[words, contexts]`."""
    counts = np.zeros((words, min(CONTEXTS, words)), np.float32)
    for offset in offsets:
        others = np.roll(ranks, -offset)
        both = (ranks < words) & (others < counts.shape[1])
        np.add.at(counts, (ranks[both], others[both]), np.float32(1))
    expected = np.outer(counts.sum(1), counts.sum(0) / counts.sum())
    return np.log(np.maximum(counts / np.maximum(expected, 1e-12), 1))
