"""The rules by which the tuned model is compared with the frozen one.

Each `reason` is a sentence for the user that says why the frozen model is kept, or None.
"""

import numpy as np

from alberti.data.copies import fingerprint
from alberti.tasks import Task
from alberti.training.data import Scored
from alberti.training.heads.carried import knows_labels
from alberti.training.heads.frozen import ROWS_TO_COMPARE_ON
from alberti.training.job import Job

FEWEST_STEPS = 15  # Under this there is no warm-up, so tuning damages a fitted head.


def needed_lead(job: Job) -> int:
    """The standard errors by which tuning must lead the frozen model; negative if it may trail.

    Tuning mostly improves a plain language model, and seldom a sentence encoder or a tuned model.
    So a plain model that `auto` chose has the benefit of the doubt, as has a pruned encoder, which
    is also faster. A chosen base that knows the task is replaced only if tuning matches its score.
    """
    if job.choice and knows_labels(job.base, job.task):
        return 0
    is_plain = job.base.task.get("name") in (None, "mask")
    if job.cuts or (job.choice and is_plain):
        return -2
    return 0 if is_plain else 1


def is_in_doubt(job: Job, frozen: Scored, tuned: Scored) -> bool:
    """Whether more folds could still show that tuning has the lead that it needs."""
    is_open = len(tuned.rows) < min(ROWS_TO_COMPARE_ON, len(frozen.rows))
    return is_open and _shortfall(job.task, frozen, tuned, needed_lead(job)) is not None


def reason_from_scores(job: Job, frozen: Scored, tuned: Scored) -> str | None:
    """Why to keep the frozen model, going by the held-out scores. A tie goes to the tuned one."""
    if found := _shortfall(job.task, frozen, tuned, min(0, needed_lead(job))):
        return f"Tuning did not beat the frozen encoder: {found}."
    if job.split.cross_validates and is_in_doubt(job, frozen, tuned):
        count = len(tuned.rows)
        return f"The time budget scored tuning on {count:,} rows, too few to show that it is ahead."
    return None


def reason_from_last_run(
    task: Task, frozen: Scored, own: Scored, steps: int, planned_steps: int
) -> str | None:
    """Why to keep the frozen model, going by the last run, which trained on all rows.

    That run fails if it was far too short, or if it scores lower on its `own` training rows than
    the frozen model did with those rows held out.
    """
    if steps < min(FEWEST_STEPS, planned_steps) and not frozen.is_constant(task):
        return f"The time budget left tuning {steps} of its {planned_steps:,} steps."
    held_out = dict(zip(map(fingerprint, frozen.rows.examples), frozen.outputs, strict=True))
    keys = [*map(fingerprint, own.rows.examples)]
    if not (places := [place for place, key in enumerate(keys) if key in held_out]):
        return None
    before = Scored(own.rows.rows(places), [held_out[keys[place]] for place in places])
    after = Scored(before.rows, [own.outputs[place] for place in places])
    found = _shortfall(task, before, after, 0)
    return found and f"The run on all rows went wrong. On its own rows it has {found}."


def _shortfall(task: Task, frozen: Scored, tuned: Scored, lead: int) -> str | None:
    """The two scores in words, unless tuning leads by this many standard errors."""
    count = min(len(frozen.rows), len(tuned.rows))
    before, after = (each.first(count).bootstrapped(task) for each in (frozen, tuned))
    are_alike = np.array_equal(after.resampled, before.resampled)
    has_lead = after.value - before.value >= lead * after.standard_error(before)
    if has_lead or are_alike or frozen.is_constant(task):
        return None
    return f"{task.metric} {after.value:.3f} against {before.value:.3f}, on {count:,} rows"
