"""A reranker's scores: how well it orders the candidates of each query.

The query is the first text of a pair. Tied candidates are scored as if in random order, so a model
gains nothing from a file that lists the relevant ones first.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from alberti.data import Example

METRICS = ("ndcg", "mrr")


def queries(examples: Sequence[Example]) -> list[list[int]]:
    """The indices of each query's rows."""
    rows = defaultdict(list)
    for index, example in enumerate(examples):
        rows[example.text].append(index)
    return list(rows.values())


def has_queries(examples: Sequence[Example]) -> bool:
    """Whether these are pairs, of which most share their first text with another."""
    if not examples or examples[0].pair is None:
        return False
    return 2 * sum(len(rows) for rows in queries(examples) if len(rows) > 1) > len(examples)


def score(examples: Sequence[Example], grades: np.ndarray, values: np.ndarray) -> dict[str, float]:
    """Mean NDCG and MRR over the queries whose candidates differ in grade, and their count.

    A candidate's gain is its grade, counted from the query's lowest if that is negative. For MRR,
    any candidate above the query's lowest grade is relevant.
    """
    groups = queries(examples)
    rows, sizes = np.concatenate(groups), np.array([*map(len, groups)])
    query, starts = np.arange(len(sizes)).repeat(sizes), sizes.cumsum() - sizes
    order = rows[np.lexsort((-values[rows], query))]  # by query, and the best first in each
    grades, values = grades[order], values[order]
    lowest = np.minimum.reduceat(grades, starts)
    ranked = np.maximum.reduceat(grades, starts) > lowest  # [queries]
    if not ranked.any():
        return {"ndcg": 0.0, "mrr": 0.0, "queries": 0}
    ranks = np.arange(len(order)) - starts[query] + 1
    # Rows of one query with the same value share a number.
    tie = np.cumsum((ranks == 1) | (values != np.roll(values, 1))) - 1

    gains, discounts = grades - lowest.clip(max=0)[query], 1 / np.log2(ranks + 1)
    shared_gains = (np.bincount(tie, gains) / np.bincount(tie))[tie]
    achieved = np.bincount(query, shared_gains * discounts)
    ideal = np.bincount(query, gains[np.lexsort((-gains, query))] * discounts)
    return {
        "ndcg": float((achieved[ranked] / ideal[ranked]).mean()),
        "mrr": float(_reciprocal_ranks(grades > lowest[query], query, ranks, tie).mean()),
        "queries": int(ranked.sum()),
    }


def _reciprocal_ranks(
    relevant: np.ndarray, query: np.ndarray, ranks: np.ndarray, tie: np.ndarray
) -> np.ndarray:
    """For each query that has a relevant row, the expected reciprocal of the first one's rank."""
    hits = np.flatnonzero(relevant)
    first = tie[hits[np.unique(query[hits], return_index=True)[1]]]
    sizes, counts = np.bincount(tie)[first], np.bincount(tie, relevant)[first]
    best_ranks = ranks[np.searchsorted(tie, first)]
    expected, none_yet = np.zeros(len(first)), np.ones(len(first))
    for place in range(sizes.max()):
        here = none_yet * counts / np.maximum(sizes - place, counts)
        expected, none_yet = expected + here / (best_ranks + place), none_yet - here
    return expected
