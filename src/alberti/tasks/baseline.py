"""The score that a fine-tuned model has to beat: a linear SVM on TF-IDF features."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from alberti.data.tags import UNSPACED

# Chinese and Japanese have no spaces, so each character is a token, as is each symbol.
_TOKEN = re.compile(rf"[^\W{UNSPACED}]+|\S")

# Chosen on held-out parts of the SST-2, Banking77 and ChnSentiCorp training sets.
_COST = 1.0  # the SVM's C
_SWEEPS = 6

_MAX_WEIGHTS = 50_000_000  # 200 MB; with very many classes, the rarest terms are dropped

_Vector = tuple[np.ndarray, np.ndarray]  # sparse: the columns, and their values


def bag_of_words(
    train_texts: Sequence[str], train_labels: np.ndarray, texts: Sequence[str], classes: int
) -> np.ndarray:
    """Learn from the training texts alone, and return a class index for each of `texts`."""
    # A class with no training row gets no weights, and so is never predicted.
    present, labels = np.unique(train_labels, return_inverse=True)
    margins = _margins(train_texts, labels[:, None] == np.arange(len(present)), texts, classes)
    return present[margins.argmax(1)]


def bag_of_words_sets(
    train_texts: Sequence[str], present: np.ndarray, texts: Sequence[str]
) -> np.ndarray:
    """The same for sets of labels, as `[rows, labels]` of booleans. The best is always given."""
    margins = _margins(train_texts, present, texts, present.shape[1])
    return margins >= margins.max(1, keepdims=True).clip(max=0)


def _margins(
    train_texts: Sequence[str], present: np.ndarray, texts: Sequence[str], classes: int
) -> np.ndarray:
    tfidf = _TfIdf(train_texts, max_terms=_MAX_WEIGHTS // classes)
    weights = _fit_svm([tfidf(text) for text in train_texts], present, tfidf.width)
    margins = [values @ weights[columns] for columns, values in map(tfidf, texts)]
    return np.reshape(margins, (len(texts), present.shape[1]))


class _TfIdf:
    """Maps a text to a 1 for the bias, in column 0, then the unit vector of its terms' weights."""

    def __init__(self, texts: Sequence[str], *, max_terms: int) -> None:
        frequency: Counter[str] = Counter()
        for text in texts:
            frequency.update(dict.fromkeys(_terms(text)).keys())  # a set's order varies by run
        kept = frequency.most_common(max_terms)
        self.width = 1 + len(kept)
        self._columns = {term: column for column, (term, _) in enumerate(kept, start=1)}
        containing = np.array([len(texts), *(count for _, count in kept)], np.float32)  # [width]
        self._idf = 1 + np.log((1 + len(texts)) / (1 + containing))

    def __call__(self, text: str) -> _Vector:
        counts = Counter(filter(None, map(self._columns.get, _terms(text))))
        columns = np.array([0, *counts])
        values = (1 + np.log([1, *counts.values()], dtype=np.float32)) * self._idf[columns]
        values /= np.linalg.norm(values[1:]) or 1
        values[0] = 1
        return columns, values


def _terms(text: str) -> Iterator[str]:
    tokens = _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold())
    yield from tokens
    yield from map(" ".join, pairwise(tokens))


def _fit_svm(vectors: list[_Vector], present: np.ndarray, width: int) -> np.ndarray:
    """Return the weights, [width, classes], of one-against-the-rest SVMs with squared hinge loss.

    Coordinate descent on the dual needs no learning rate: each step solves exactly for one
    row's multipliers, here for all classes at once.
    """
    classes = present.shape[1]
    weights = np.zeros((width, classes), np.float32)
    multipliers = np.zeros((len(vectors), classes), np.float32)
    ridge = 1 / (2 * _COST)
    curvature = 2 + ridge  # a vector's squared length is 1 for the bias and at most 1 for terms
    generator = np.random.default_rng(0)
    for _ in range(_SWEEPS):
        for row in generator.permutation(len(vectors)).tolist():
            columns, values = vectors[row]
            signs = np.where(present[row], np.float32(1), np.float32(-1))
            touched, old = weights.take(columns, axis=0), multipliers[row]  # [terms, classes]
            gradient = signs * (values @ touched) - 1 + ridge * old
            step = np.maximum(-gradient / curvature, -old)  # multipliers stay non-negative
            weights[columns] = touched + values[:, None] * (signs * step)
            multipliers[row] += step
    return weights
