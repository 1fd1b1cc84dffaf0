"""How sure a score is, by the bootstrap. Models scored on the same rows share resamples."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from alberti.data import Example
from alberti.tasks import Task, ranking
from alberti.tasks.metrics import Z_95, wilson_interval

RESAMPLES = 200
# Of a larger file a resample takes this many rows, and its deviation is scaled to the whole.
MOST_DRAWN = 2000
CORRELATIONS = ("matthews", "pearson", "spearman")
UNBOUNDED = ("r2", "mean_absolute_error")


@dataclass(frozen=True)
class Score:
    """One model's score on some rows, and on resamples of them that every model shares."""

    value: float
    resampled: np.ndarray  # [RESAMPLES]; NaN where the metric is undefined, as AUC is for one class
    rows: int

    def standard_error(self, other: "Score") -> float:
        """Of the difference. Rows that all agree prove little, so half a disagreement is added."""
        return math.sqrt(_variance(self.resampled - other.resampled) + 0.5 / self.rows**2)


def resampled_scores(
    task: Task, examples: Sequence[Example], answers: Sequence[Any]
) -> dict[str, Score]:
    """Each of the task's metrics."""
    values = {k: v for k, v in task.score(examples, answers).items() if isinstance(v, float)}
    draws = [
        (task.score(drawn, [answers[row] for row in rows]), scale)
        for drawn, rows, scale in _resamples(task, examples)
    ]
    return {
        name: Score(
            value,
            np.array([value + scale * (own.get(name, np.nan) - value) for own, scale in draws]),
            len(examples),
        )
        for name, value in values.items()
    }


def score_interval(metric: str, score: Score) -> tuple[float, float]:
    """The 95% interval of one score.

    A bounded metric gets Wilson's interval for the number of trials that would give a proportion
    the same variance (Korn and Graubard 1998). So it keeps within its bounds, and a perfect score
    on a few rows still gets a wide one.
    """
    variance = _variance(score.resampled)
    if metric in UNBOUNDED:
        spread = Z_95 * math.sqrt(variance)
        low, high = score.value - spread, score.value + spread
        return (low, min(high, 1.0)) if metric == "r2" else (max(low, 0.0), high)
    least, width = (-1, 2) if metric in CORRELATIONS else (0, 1)
    share = min(1.0, (score.value - least) / width)
    trials = score.rows * 1.0
    if 0 < share < 1 and variance > 1e-18:
        trials = share * (1 - share) * width**2 / variance
    low, high = wilson_interval(share * trials, trials)
    return least + width * low, least + width * high


def reported_intervals(found: Mapping[str, Any], scores: Mapping[str, Score]) -> dict[str, Any]:
    """For each metric: the task's own interval if `found` has one, or else the bootstrap's."""
    return {
        name: list(found.get(f"{name}_interval") or score_interval(name, score))
        for name, score in scores.items()
    }


def difference_interval(first: Score, second: Score) -> tuple[float, float]:
    """95% of `first` minus `second`. If no row of n differs, one in n / 3 still may."""
    difference = first.value - second.value
    spread = max(Z_95 * first.standard_error(second), 3 / first.rows)
    return difference - spread, difference + spread


def _resamples(
    task: Task, examples: Sequence[Example]
) -> Iterator[tuple[list[Example], list[int], float]]:
    """The drawn examples, their indices, and the factor for the draw's deviation.

    A reranker's rows are drawn by whole queries.
    """
    queries = ranking.queries(examples) if task.ranks(examples) else None
    units = len(queries or examples)
    count = math.ceil(units * min(1, MOST_DRAWN / len(examples)))
    scale = math.sqrt(count / units)
    for drawn in np.random.default_rng(0).integers(units, size=(RESAMPLES, count)).tolist():
        if queries is None:
            yield [examples[row] for row in drawn], drawn, scale
            continue
        # A query that is drawn twice must count twice, so each gets its place as a new text.
        places = [(str(place), row) for place, query in enumerate(drawn) for row in queries[query]]
        renamed = [Example(text, examples[row].pair, examples[row].label) for text, row in places]
        yield renamed, [row for _, row in places], scale


def _variance(values: np.ndarray) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.var()) if len(defined) else 0.0
