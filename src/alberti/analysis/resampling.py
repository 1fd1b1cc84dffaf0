"""How sure a score is, by the bootstrap. Models scored on the same rows share resamples.

Rows that a split keeps together, such as near copies, are right or wrong together. So they are
drawn together too.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from alberti.data import Example
from alberti.data.holdout import linked_rows
from alberti.tasks import Task, ranking
from alberti.tasks.metrics import Z_95, wilson_interval

RESAMPLES = 200
# Of a larger file a resample takes this many rows, and its deviation is scaled to the whole.
MOST_DRAWN = 2000
FEWEST_GROUPS = 20  # With fewer, the variance between groups would be underestimated.
CORRELATIONS = ("matthews", "pearson", "spearman")
UNBOUNDED = ("r2", "mean_absolute_error")


@dataclass(frozen=True)
class Score:
    """One model's score on some rows, and on resamples of them that every model shares."""

    value: float
    resampled: np.ndarray  # [RESAMPLES]; NaN where the metric is undefined, as AUC is for one class
    rows: int
    clusters: int

    def standard_error(self, other: "Score") -> float:
        """The standard error of the difference between this score and the `other`.

        Rows that all agree prove little, so half a disagreement is added.
        """
        return math.sqrt(_variance(self.resampled - other.resampled) + 0.5 / self.rows**2)


def resampled_scores(
    task: Task, examples: Sequence[Example], answers: Sequence[Any]
) -> dict[str, Score]:
    """Each of the task's metrics, with its bootstrap resamples."""
    values = {k: v for k, v in task.score(examples, answers).items() if isinstance(v, float)}
    units = clusters(task, examples)
    draws = [
        (task.score(drawn, [answers[row] for row in rows]), scale)
        for drawn, rows, scale in _resamples(task, examples, units)
    ]
    return {
        name: Score(
            value,
            np.array([value + scale * (own.get(name, np.nan) - value) for own, scale in draws]),
            len(examples),
            len(units),
        )
        for name, value in values.items()
    }


def clusters(task: Task, examples: Sequence[Example]) -> list[list[int]]:
    """The rows of each independent draw: a reranker's query, or else a group or near copies."""
    if task.ranks(examples):
        return ranking.queries(examples)
    keys = [*map(task.leak_key, examples)]
    if len(found := linked_rows(keys)) >= FEWEST_GROUPS:
        return found
    return linked_rows([replace(key, group=None) for key in keys])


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
    trials = float(score.clusters)
    if 0 < share < 1 and variance > 1e-18:
        trials = share * (1 - share) * width**2 / variance
    low, high = wilson_interval(share * trials, trials)
    return least + width * low, least + width * high


def reported_intervals(scores: Mapping[str, Score]) -> dict[str, Any]:
    return {name: list(score_interval(name, score)) for name, score in scores.items()}


def difference_interval(first: Score, second: Score) -> tuple[float, float]:
    """The 95% interval of `first` minus `second`. By the rule of three, it has a least width."""
    difference = first.value - second.value
    spread = max(Z_95 * first.standard_error(second), 3 / first.clusters)
    return difference - spread, difference + spread


def _resamples(
    task: Task, examples: Sequence[Example], units: list[list[int]]
) -> Iterator[tuple[list[Example], list[int], float]]:
    """The drawn examples, their indices, and the factor for the draw's deviation."""
    count = math.ceil(len(units) * min(1, MOST_DRAWN / len(examples)))
    scale, ranks = math.sqrt(count / len(units)), task.ranks(examples)
    for drawn in np.random.default_rng(0).integers(len(units), size=(RESAMPLES, count)).tolist():
        rows = [row for unit in drawn for row in units[unit]]
        chosen = [examples[row] for row in rows]
        if ranks:  # A query that is drawn twice must count twice, so its place becomes its text.
            places = (str(place) for place, unit in enumerate(drawn) for _ in units[unit])
            chosen = [Example(p, e.pair, e.label) for p, e in zip(places, chosen, strict=True)]
        yield chosen, rows, scale


def _variance(values: np.ndarray) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.var()) if len(defined) else 0.0
