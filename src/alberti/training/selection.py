"""The rules by which the tuned model is compared with the frozen one.

Each `reason` is a sentence for the user that says why the frozen model is kept, or None.
"""

import numpy as np

from alberti.analysis.resampling import resampled_scores
from alberti.data.holdout import fingerprint
from alberti.tasks import Task
from alberti.training.heads.frozen import ROWS_TO_COMPARE_ON
from alberti.training.reading import TrainingData
from alberti.training.report import Outcome, Scored

# A shorter run has no real warm-up. Its first steps upset the fitted head, and none mend it.
FEWEST_STEPS = 15


def reason_from_scores(task: Task, frozen: Scored, tuned: Scored) -> str | None:
    """On the rows that both answered and that trained neither. A tie goes to the tuned model."""
    count = min(len(frozen.outputs), len(tuned.outputs))
    before, after = (each.first(count).score(task) for each in (frozen, tuned))
    if before <= after or frozen.is_constant(task):
        return None
    return (
        f"Tuning did not beat the frozen encoder: {task.metric} {after:.3f} against {before:.3f}, "
        f"on {count:,} rows."
    )


def reason_from_folds(prepared: TrainingData, frozen: Scored, tuned: Scored) -> str | None:
    """Only a time budget leaves folds unrun while the winner is in doubt."""
    if reason := reason_from_scores(prepared.task, frozen, tuned):
        return reason
    if (count := len(tuned.outputs)) < len(frozen.outputs) and is_in_doubt(prepared, frozen, tuned):
        return f"The time budget scored tuning on {count:,} rows, too few to show that it is ahead."
    return None


def reason_from_last_run(task: Task, frozen: Scored, last: Outcome) -> str | None:
    """The run on all rows has none held out, so only its length and its own rows can fault it.

    On rows that trained it, it must match what the frozen model scored without their labels.
    """
    if frozen.is_constant(task):
        return None
    if (steps := last.training["steps"]) < min(FEWEST_STEPS, last.planned_steps):
        return f"The time budget left tuning {steps} of its {last.planned_steps:,} steps."
    held_out = dict(zip(map(fingerprint, frozen.rows.examples), frozen.outputs, strict=True))
    keys = [*map(fingerprint, last.scored.rows.examples)]
    places = [place for place, key in enumerate(keys) if key in held_out]
    if not places:
        return None
    rows = last.scored.rows.rows(places)
    before = Scored(rows, [held_out[keys[place]] for place in places]).score(task)
    after = Scored(rows, [last.scored.outputs[place] for place in places]).score(task)
    if before <= after:
        return None
    return (
        f"The run on all rows went wrong: {task.metric} {after:.3f} on {len(places):,} of its own "
        f"rows, against the frozen encoder's cross-validated {before:.3f}."
    )


def is_in_doubt(prepared: TrainingData, frozen: Scored, tuned: Scored) -> bool:
    """Whether the tuned model is not clearly ahead, on so few rows that luck could decide.

    Tuning nearly always improves a plain language model, so there a tie settles it. A sentence
    encoder or a tuned model is hard to improve, so there it takes a lead of a standard error.
    """
    task, count = prepared.task, len(tuned.outputs)
    if count >= ROWS_TO_COMPARE_ON or frozen.is_constant(task):
        return False
    before, after = (
        resampled_scores(task, tuned.rows.examples, each.answers(task))[str(task.metric)]
        for each in (frozen.first(count), tuned)
    )
    is_plain = prepared.base.task.get("name") in (None, "mask")
    are_alike = np.array_equal(after.resampled, before.resampled)
    margin = 0 if is_plain or are_alike else after.standard_error(before)
    return after.value - before.value < margin
