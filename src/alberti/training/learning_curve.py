"""Whether more labelled rows would help, and which labels need them most.

A head on the frozen encoder is fitted again to half of its rows. Doubling the rows then gains
somewhat less than halving them lost, and never removes more than a part of the errors.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from alberti.analysis.resampling import Score
from alberti.data import Example
from alberti.tasks import Answer, Task
from alberti.tasks.findings import label_counts
from alberti.tasks.labels import listed
from alberti.training.data import EncodedRows, Scored

GAIN_OF_LOSS = 0.7  # what doubling the rows gains, as a share of what halving them lost
MOST_OF_ERRORS = 0.3  # the largest share of the errors that doubling removes
LITTLE = 0.015  # of the metric
NAMED_LABELS = 5
PRIOR_ROWS = 4  # On a few scored rows F1 is mostly luck, so each label gets this many average ones.


@dataclass(frozen=True)
class Halving:
    """What the metric loses when a head has only half of its rows."""

    loss: float
    error: float
    rows: int  # that it was measured on, which may be a sample

    @classmethod
    def measure(
        cls,
        task: Task,
        rows: EncodedRows,
        folds: Sequence[np.ndarray],
        logits: Callable[[np.ndarray, np.ndarray], np.ndarray],
    ) -> Self:
        """Measure the loss on the folds. `logits(train, held)` fits a head and answers `held`."""
        strata = np.unique([*map(str, task.strata(rows.examples))], return_inverse=True)[1]
        by_label = np.argsort(strata, kind="stable")  # So each half has half of every label.
        others = [by_label[~np.isin(by_label, fold)] for fold in folds]
        held = rows.rows(np.concatenate(folds).tolist())

        def score(part: slice) -> Score:
            found = [logits(train[part], fold) for train, fold in zip(others, folds, strict=True)]
            return Scored(held, list(np.concatenate(found)[:, None])).bootstrapped(task)

        whole, first, second = map(score, (np.s_[:], np.s_[::2], np.s_[1::2]))
        loss = whole.value - (first.value + second.value) / 2
        return cls(loss, whole.standard_error(first), len(rows))


def more_labels(
    task: Task,
    train: Sequence[Example],
    scored: Sequence[Example],
    answers: Sequence[Answer],
    halving: Halving | None,
) -> dict[str, Any]:
    """Estimate the `gain` from twice the rows, with the neediest `labels` and a `summary`."""
    found = task.score(scored, answers)
    labels = _neediest(task, train, found.get("labels", ()))
    gain, verdict = None, "More labels may help, but these rows cannot tell how much."
    if not train:
        verdict = "More labels would help, since no labelled row trained it."
    elif halving:
        # It may have been measured on a sample. The gain shrinks with the square root of the rows.
        scale = GAIN_OF_LOSS * min(1, halving.rows / len(train)) ** 0.5
        most = MOST_OF_ERRORS * (1 - found[str(task.metric)])
        if min(most, scale * (halving.loss + 2 * halving.error)) < LITTLE:
            gain = max(0, min(most, scale * halving.loss))
            verdict = "More labels would help little: expect a point or less from twice the rows."
        elif halving.loss > halving.error:
            gain = min(most, scale * halving.loss)
            points = max(1, round(100 * gain))
            verdict = (
                f"More labels would help: twice the rows should add about {points} "
                f"{'point' if points == 1 else 'points'}."
            )
    if train and task.named_only and (gain or 0) < LITTLE:
        verdict = "More labels would help, since some labels have no rows."
    if labels:
        need = "needs" if len(labels) == 1 else "need"
        verdict += f" {listed([*map(repr, labels)], NAMED_LABELS)} {need} rows most."
    return {"summary": verdict, "gain": gain, "labels": labels}


def _neediest(task: Task, train: Sequence[Example], table: Sequence[dict[str, Any]]) -> list[str]:
    """The labels that most need rows: those with none, then those with the lowest F1.

    Having few rows is no sign of need, since `suggest` picks few of the easy labels.
    """
    counts = label_counts(task, train)
    errors = {entry["label"]: (1 - entry["f1"]) * entry["support"] for entry in table}
    usual = sum(errors.values()) / max(1, sum(entry["support"] for entry in table))

    def need(entry: dict[str, Any]) -> float:
        rate = (errors[entry["label"]] + PRIOR_ROWS * usual) / (entry["support"] + PRIOR_ROWS)
        return rate if counts.get(entry["label"]) else np.inf

    ranked = sorted(table, key=need, reverse=True)
    return [entry["label"] for entry in ranked[: min(NAMED_LABELS, len(ranked) // 2)]]
