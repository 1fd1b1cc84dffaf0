"""The unigrams and bigrams of token ids, as the numbers of buckets.

A unigram's bucket is its id, so that a word which was never seen is never mistaken for another.
Bigrams are hashed into the buckets after those.
"""

import numpy as np

BIGRAM_BUCKETS = 524_287  # a prime
MULTIPLIER = 2_654_435_761  # spreads neighbouring first ids far apart


def bucket_count(vocab_size: int) -> int:
    return vocab_size + BIGRAM_BUCKETS


def ngram_buckets(ids: np.ndarray, positions: np.ndarray, vocab_size: int) -> np.ndarray:
    """`[T, 2]`: the unigram and the bigram that end at each packed token.

    A text's first token is paired with itself, so that no bigram spans two texts.
    """
    buckets = np.empty((len(ids), 2), np.int64)
    buckets[:, 0] = ids
    previous = ids[np.arange(len(ids)) - (positions > 0)]
    buckets[:, 1] = (previous * MULTIPLIER + ids) % BIGRAM_BUCKETS + vocab_size
    return buckets
