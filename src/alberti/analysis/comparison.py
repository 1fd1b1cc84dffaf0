"""Two models on the same rows: the paired difference, and where it comes from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from alberti.analysis.resampling import Score, difference_interval
from alberti.data import Example
from alberti.data.example import Span
from alberti.data.values import label_key
from alberti.tasks import Task

MOST_MOVED = 20  # rows that are listed where answers are numbers, and so all of them differ


def in_spelling_of(new: Task, old: Task) -> Task:
    """The old model's task, with the new one's names for the labels that they share."""

    def key(label: str) -> str:
        return label_key(label.removeprefix("LABEL_"))

    spelling = {key(label): label for label in new.labels}
    renamed = tuple(
        label if label in new.labels else spelling.get(key(label), label) for label in old.labels
    )
    # A regression's one label says what its output is, and two labels must not become one.
    if old.loss_kind == "squared" or len(set(renamed)) < len(renamed):
        return old
    return replace(old, labels=renamed)


def differences(new: Mapping[str, Score], old: Mapping[str, Score]) -> dict[str, dict[str, Any]]:
    """For each metric that both models have. A difference is the new score minus the old."""
    return {
        name: {
            "new": new[name].value,
            "old": old[name].value,
            "difference": new[name].value - old[name].value,
            "interval": list(difference_interval(new[name], old[name])),
        }
        for name in new
        if name in old
    }


def verdict(interval: Sequence[float]) -> str:
    low, high = interval
    return "better" if low > 0 else "worse" if high < 0 else "no clear difference"


def changed_labels(
    new: Sequence[Mapping[str, Any]], old: Sequence[Mapping[str, Any]]
) -> list[dict[str, Any]]:
    """From two tables of scores by label: the F1 of each that changed, the largest change first."""
    after, before = ({row["label"]: row["f1"] for row in table} for table in (new, old))
    support = {row["label"]: row["support"] for row in (*old, *new)}
    rows = [
        {
            "label": label,
            "new": after.get(label, 0.0),
            "old": before.get(label, 0.0),
            "difference": after.get(label, 0.0) - before.get(label, 0.0),
            "support": count,
        }
        for label, count in support.items()
    ]
    return sorted((row for row in rows if row["difference"]), key=lambda r: -abs(r["difference"]))


def changed_rows(
    task: Task, examples: Sequence[Example], new: Sequence[Any], old: Sequence[Any]
) -> dict[str, Any]:
    """The count of answers that changed, and the rows that went from right to wrong or back."""
    changed = [
        (example, after, before)
        for example, after, before in zip(examples, new, old, strict=True)
        if task.decision(after) != task.decision(before)
    ]

    def listed(example: Example, after: Any, before: Any) -> dict[str, Any]:
        return {
            "row": example.row,
            "text": example.text,
            **({} if example.pair is None else {"pair": example.pair}),
            "label": task.shown_truth(example),
            "old": _plain(task.decision(before)),
            "new": _plain(task.decision(after)),
        }

    if task.loss_kind in ("squared", "cosine"):
        rows = sorted((listed(*row) for row in changed), key=lambda r: -abs(r["new"] - r["old"]))
        return {"changed": len(changed), "flipped": rows[:MOST_MOVED]}
    flips: dict[str, list[dict[str, Any]]] = {"broken": [], "fixed": []}
    for example, after, before in changed:
        if (is_right := task.is_right(example, after)) != task.is_right(example, before):
            outcome = "fixed" if is_right else "broken"
            flips[outcome].append(listed(example, after, before) | {"outcome": outcome})
    counts = {outcome: len(rows) for outcome, rows in flips.items()}
    return {"changed": len(changed), **counts, "flipped": [*flips["broken"], *flips["fixed"]]}


def _plain(decision: Any) -> Any:
    """As JSON holds it: a set of labels or of spans becomes a list."""
    if not isinstance(decision, frozenset):
        return list(decision) if isinstance(decision, tuple) else decision
    return [item._asdict() if isinstance(item, Span) else item for item in sorted(decision)]
