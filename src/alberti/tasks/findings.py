"""What is wrong with a data set, as `inspect` shows and `fit` warns before it starts."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from itertools import compress
from typing import Any, NamedTuple

from alberti.data import Dataset, Example
from alberti.data.copies import NearCopies, fingerprint, sketch
from alberti.tasks.task import Task

SHOWN = 5
RARE = 5  # rows; too few to learn a label from and to check it on
SKEWED = 0.9


class Findings(NamedTuple):
    facts: dict[str, Any]
    warnings: list[str]


def examine(task: Task, dataset: Dataset, valid: Dataset | None) -> Findings:
    copies: dict[Hashable, list[Example]] = defaultdict(list)
    for example in dataset.examples:
        copies[_key(example)].append(example)
    conflicts = [
        [example.row for example in same]
        for same in copies.values()
        if len(same) > 1 and len(set(map(task.truth, same))) > 1
    ]
    facts: dict[str, Any] = {
        "duplicates": len(dataset.examples) - len(copies),
        "conflicting_duplicates": len(conflicts),
    }
    warnings = []
    if conflicts:
        shown = "; ".join(" and ".join(map(str, rows[:SHOWN])) for rows in conflicts[:SHOWN])
        warnings.append(
            f"In {dataset.name}, {len(conflicts):,} text(s) come again with another label, as in "
            f"rows {shown}. Correct the wrong ones."
        )
    if valid is not None:
        leaked = [row.row for row in compress(valid.examples, are_copies(valid, dataset))]
        facts["overlap_with_valid"] = len(leaked)
        if leaked:
            warnings.append(
                f"{len(leaked):,} of the {len(valid.examples):,} rows of {valid.name} are also in "
                f"{dataset.name}, or nearly, as rows {', '.join(map(str, leaked[:SHOWN]))}. They "
                "would flatter a score, so they are left out of it."
            )
    counts = label_counts(task, dataset.examples)
    return Findings(facts, warnings + _label_warnings(counts, are_named=bool(task.numbered_labels)))


def are_copies(valid: Dataset, train: Dataset) -> list[bool]:
    """For each row of `valid`, whether it is a copy or a near copy of a training row."""
    exact, near = {*map(_key, train.examples)}, NearCopies(map(sketch, train.examples))
    return [
        _key(row) in exact or (not row.options and bool(near.of(sketch(row))))
        for row in valid.examples
    ]


def label_counts(task: Task, examples: Sequence[Example]) -> dict[str, int]:
    """How often each label occurs, the commonest first."""
    return dict(Counter(name for e in examples for name in task.label_names(e)).most_common())


def _key(example: Example) -> Hashable:
    return fingerprint(example), example.options


def _label_warnings(counts: dict[str, int], *, are_named: bool) -> list[str]:
    warnings, total = [], sum(counts.values())
    rare = [label for label, count in counts.items() if count < RARE]
    if rare:
        shown = ", ".join(f"{label!r:.40}" for label in rare[:SHOWN])
        remedy = "Add" if are_named else "Are they misspelled? If not, add"
        warnings.append(
            f"{len(rare):,} label(s) come fewer than {RARE} times, as {shown}. {remedy} rows for "
            "them."
        )
    if len(counts) > 1 and (most := max(counts.values())) > SKEWED * total:
        warnings.append(
            f"{most / total:.0%} of the labels are {next(iter(counts))!r:.40}, so accuracy will "
            "flatter. Go by macro_f1, and by the rare labels' recall."
        )
    return warnings
