"""What a model's card says of its validation rows, beyond the plain scores."""

from collections.abc import Sequence
from typing import Any

from alberti.analysis.resampling import reported_intervals, resampled_scores
from alberti.data import Example
from alberti.tasks import Task

MOST_LABELS = 100  # The table is kept in config.json, which every load reads.


def card_scores(task: Task, examples: Sequence[Example], answers: Sequence[Any]) -> dict[str, Any]:
    """Each metric with its 95% interval, and the scores of the labels, the weakest first."""
    found, scores = task.score(examples, answers), resampled_scores(task, examples, answers)
    metrics = {
        name: {"score": scores[name].value, "interval": interval}
        for name, interval in reported_intervals(scores).items()
    }
    occurring = [row for row in found.get("labels", ()) if row["support"]]
    return {
        "examples": len(examples),
        "metrics": metrics,
        "labels": sorted(occurring, key=lambda row: row["f1"])[:MOST_LABELS],
        "labels_left_out": max(0, len(occurring) - MOST_LABELS),
    }
