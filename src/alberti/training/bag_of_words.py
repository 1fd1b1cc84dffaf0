"""A linear model on the TF-IDF of hashed n-grams of token ids.

It is the baseline that a model has to beat, and it is exit 0 of a compressed one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from alberti.config import MAX_NGRAMS
from alberti.tasks import Item, Task
from alberti.tasks.embed import unit_length
from alberti.text import Tokenizer, pack
from alberti.text.ngrams import bucket_count, ngram_buckets
from alberti.training.linear import LinearTargets, fit_linear

PRIOR_VARIANCE, PRIOR_VARIANCE_FOR_NUMBERS = 100.0, 2.0
MOST_WEIGHTS = 2_000_000  # With these the solver takes seconds, so more labels get fewer n-grams.
MOST_LABELS, MOST_TARGETS = 1000, 10_000_000  # The targets are rows x labels.
SHORTEST_WORD = 3  # A word that no text has needs this many letters to get a row.


@dataclass(frozen=True)
class BagOfWords:
    vocab_size: int
    buckets: np.ndarray  # [N], rising: the n-grams that it knows
    idf: np.ndarray  # [N]
    matrix: np.ndarray  # [N, C]
    bias: np.ndarray  # [C]

    def logits(self, items: Sequence[Item]) -> np.ndarray:
        """`[items, C]`."""
        features = _tf_idf(_counts(items, self.vocab_size), self.buckets, self.idf)
        return features @ self.matrix + self.bias


def solvable_rows(task: Task) -> int:
    """How many rows a bag of words may be fitted on; 0 if the task can have none."""
    is_solvable = task.head_kind == "sequence" and len(task.labels) <= MOST_LABELS
    return MOST_TARGETS // len(task.labels) if is_solvable else 0


def fit_bag_of_words(
    items: Sequence[Item],
    targets: LinearTargets,
    tokenizer: Tokenizer,
    *,
    vocab_size: int,
    most_ngrams: int = MAX_NGRAMS,
    word_vectors: np.ndarray | None = None,
) -> BagOfWords:
    """Fit a linear model to the TF-IDF of the n-grams that occur in most texts.

    With `word_vectors` `[vocab_size, E]`, a word's weights are partly a linear function of its
    vector. Similar words then share what they learn, and words that no text had fill spare rows.
    """
    counts = _counts(items, vocab_size)
    frequency = np.bincount(counts.indices, minlength=counts.shape[1])
    frequency[_with_unknown(items, tokenizer.unknown, vocab_size)] = 0
    priority = frequency.astype(np.float64)
    if word_vectors is not None:
        # Whole words that no text has rank after every n-gram that occurs.
        priority[:vocab_size] += [_is_word(tokenizer, index) / 2 for index in range(vocab_size)]
    most = min(most_ngrams, MAX_NGRAMS, MOST_WEIGHTS // targets.values.shape[1])
    first = np.argsort(-priority, kind="stable")[:most]
    buckets = np.sort(first[priority[first] > 0])
    idf = (1 + np.log((1 + len(items)) / (1 + frequency[buckets].clip(1)))).astype(np.float32)
    features = _tf_idf(counts, buckets, idf)

    words = buckets[buckets < vocab_size]  # These come first among the buckets.
    vectors = np.zeros((len(words), 0), np.float32)
    if word_vectors is not None:
        vectors = unit_length(word_vectors[words] - word_vectors[words].mean(0))
    inputs = _side_by_side(features, features[:, : len(words)] @ vectors)
    variance = PRIOR_VARIANCE_FOR_NUMBERS if targets.kind == "squared" else PRIOR_VARIANCE
    fitted = fit_linear(inputs, targets, variance)
    matrix, of_vectors = np.split(fitted.weight.T, [len(buckets)])
    matrix[: len(words)] += vectors @ of_vectors
    return BagOfWords(vocab_size, buckets, idf, matrix, fitted.bias)


def _is_word(tokenizer: Tokenizer, index: int) -> bool:
    """Whether a token is a whole word. With word pieces, gibberish could leave at exit 0."""
    spelling = tokenizer.spelling(index)
    is_piece = tokenizer.token(index).startswith("##")
    return len(spelling) >= SHORTEST_WORD and spelling.isalpha() and not is_piece


def _side_by_side(left: sparse.csr_array, right: np.ndarray) -> LinearOperator:
    """`[left, right]` as one operator, so that the dense part is not stored as sparse."""

    def product(matrix: np.ndarray) -> np.ndarray:
        return left @ matrix[: left.shape[1]] + right @ matrix[left.shape[1] :]

    def transposed(matrix: np.ndarray) -> np.ndarray:
        return np.concatenate([left.T @ matrix, right.T @ matrix])

    shape = len(right), left.shape[1] + right.shape[1]
    return LinearOperator(
        shape,
        matvec=product,
        matmat=product,
        rmatvec=transposed,
        rmatmat=transposed,
        dtype=np.float32,
    )


def _with_unknown(items: Sequence[Item], unknown: int, vocab_size: int) -> np.ndarray:
    """The n-grams that hold the unknown token. They would give coverage to unknown scripts."""
    batch = pack([tokens for item in items for tokens in item.sequences])
    buckets = ngram_buckets(batch.ids, batch.positions, vocab_size)
    places = np.flatnonzero(batch.ids == unknown)  # none is last, since [SEP] ends every text
    return np.concatenate([buckets[places].ravel(), buckets[places + 1, 1]])


def _counts(items: Sequence[Item], vocab_size: int) -> sparse.csr_array:
    """`[items, buckets]`. The windows of a long text count together."""
    batch = pack([tokens for item in items for tokens in item.sequences])
    buckets = ngram_buckets(batch.ids, batch.positions, vocab_size).ravel().astype(np.int32)
    bounds = np.cumsum([0, *(2 * item.size for item in items)], dtype=np.int32)
    shape = len(items), bucket_count(vocab_size)
    counts = sparse.csr_array((np.ones(len(buckets)), buckets, bounds), shape)
    counts.sum_duplicates()
    return counts


def _tf_idf(counts: sparse.csr_array, buckets: np.ndarray, idf: np.ndarray) -> sparse.csr_array:
    """`[items, N]`, scaled as `engine.ngrams` scales it."""
    squared_idf = np.full(counts.shape[1], idf.max() ** 2)
    squared_idf[buckets] = idf**2
    norms = np.sqrt(counts @ squared_idf)
    return (counts[:, buckets] * idf / norms[:, None]).tocsr().astype(np.float32)
