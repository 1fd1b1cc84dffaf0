"""A linear model on the TF-IDF of hashed n-grams of token ids.

It is the baseline that `fit` has to beat, and it is exit 0 of a model from `compress`.
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from alberti.config import MAX_NGRAMS
from alberti.data import Example
from alberti.tasks import Item, Task
from alberti.tasks.labels import label_numbers
from alberti.text import Tokenizer, pack
from alberti.text.ngrams import bucket_count, ngram_buckets

# The first was chosen on held-out parts of the SST-2 and Banking77 training sets.
SVM_COST, LOGISTIC_COST = 1.5, 20.0
# Each label is a problem of its own, over all rows. Past these limits, which stand for some
# twenty seconds, a label's weights are only the centroid of its rows.
MOST_SOLVED_LABELS, MOST_SOLVED_PAIRS = 500, 5_000_000
CENTROID_SCALE = 20.0  # from cosines to logits
NEVER = -30.0  # the logit of a label that no row has


@dataclass(frozen=True)
class BagOfWords:
    vocab_size: int
    buckets: np.ndarray  # [N], rising: the n-grams that it knows
    idf: np.ndarray  # [N]
    matrix: np.ndarray | sparse.csr_array  # [N, C]
    bias: np.ndarray  # [C]

    def logits(self, items: Sequence[Item]) -> np.ndarray:
        """`[items, C]`, on about the scale of log odds."""
        features = _tf_idf(_counts(items, self.vocab_size), self.buckets, self.idf)
        product = features @ self.matrix
        return (product.toarray() if sparse.issparse(product) else product) + self.bias


def solvable_rows(task: Task) -> int:
    return MOST_SOLVED_PAIRS // len(task.labels)


def fit_bag_of_words(
    task: Task,
    examples: Sequence[Example],
    items: Sequence[Item],
    tokenizer: Tokenizer,
    *,
    vocab_size: int,
    most_ngrams: int = MAX_NGRAMS,
) -> BagOfWords:
    """It keeps the n-grams that are in most texts."""
    counts = _counts(items, vocab_size)
    frequency = np.bincount(counts.indices, minlength=counts.shape[1])
    frequency[_with_unknown(items, tokenizer.unknown, vocab_size)] = 0
    commonest = np.argsort(-frequency, kind="stable")[: min(most_ngrams, MAX_NGRAMS)]
    buckets = np.sort(commonest[frequency[commonest] > 0])
    idf = (1 + np.log((1 + len(items)) / (1 + frequency[buckets]))).astype(np.float32)
    features, present = _tf_idf(counts, buckets, idf), _label_matrix(task, examples)
    multilabel, labels = task.loss_kind == "sigmoid", len(task.labels)
    if labels > MOST_SOLVED_LABELS or len(items) > solvable_rows(task):
        matrix = CENTROID_SCALE * normalize(present.T @ features).T.tocsr()
        bias = np.full(labels, -CENTROID_SCALE / 2 if multilabel else 0.0)
    else:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            matrix, bias = _one_against_the_rest(features, present.toarray() > 0, multilabel)
    bias[present.sum(0) == 0] = NEVER
    return BagOfWords(vocab_size, buckets, idf, matrix, bias)


def _one_against_the_rest(
    features: sparse.csr_array, present: np.ndarray, multilabel: bool
) -> tuple[np.ndarray, np.ndarray]:
    """An SVM ranks classes best. Each label of a set needs a probability of its own."""
    labels = present.shape[1]
    matrix, bias = np.zeros((features.shape[1], labels), np.float32), np.zeros(labels)
    if multilabel:
        solver = LogisticRegression(C=LOGISTIC_COST, solver="liblinear", dual=True, random_state=0)
        scale = 1.0
    else:
        solver = LinearSVC(C=SVM_COST, dual=True, tol=0.01, random_state=0)
        scale = 1 + math.log(labels)  # the more classes, the more a margin of 1 must outweigh
    for label, column in enumerate(present.T):
        if column.all():
            bias[label] = -NEVER
        elif column.any():
            solver.fit(features, column)
            matrix[:, label], bias[label] = scale * solver.coef_[0], scale * solver.intercept_[0]
    return matrix, bias


def _with_unknown(items: Sequence[Item], unknown: int, vocab_size: int) -> np.ndarray:
    """The n-grams that hold the unknown token. They would make another script look familiar."""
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
    return (counts[:, buckets] * idf / norms[:, None]).tocsr()


def _label_matrix(task: Task, examples: Sequence[Example]) -> sparse.csr_array:
    """`[examples, labels]` of zeros and ones."""
    numbers = label_numbers(task.labels)
    pairs = {(row, numbers[name]) for row, e in enumerate(examples) for name in task.label_names(e)}
    rows, labels = np.array(sorted(pairs), np.int32).reshape(-1, 2).T
    return sparse.csr_array((np.ones(len(rows)), (rows, labels)), (len(examples), len(task.labels)))
