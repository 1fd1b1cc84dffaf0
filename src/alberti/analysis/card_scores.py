"""What a model's card says of its validation rows, beyond the plain scores."""

from collections.abc import Sequence
from typing import Any

from alberti.analysis.resampling import resampled_scores, score_interval
from alberti.data import Example
from alberti.tasks import Task

MOST_LABELS = 100  # The table is kept in config.json, which every load reads.


def card_scores(task: Task, examples: Sequence[Example], answers: Sequence[Any]) -> dict[str, Any]:
    """Each metric with its 95% interval, and the scores of the labels, the weakest first."""
    found = task.score(examples, answers)
    metrics = {
        name: {
            "score": score.value,
            "interval": list(found.get(f"{name}_interval") or score_interval(name, score)),
        }
        for name, score in resampled_scores(task, examples, answers).items()
    }
    occurring = [row for row in found.get("labels", ()) if row["support"]]
    return {
        "examples": len(examples),
        "metrics": metrics,
        "labels": sorted(occurring, key=lambda row: row["f1"])[:MOST_LABELS],
        "labels_left_out": max(0, len(occurring) - MOST_LABELS),
    }
