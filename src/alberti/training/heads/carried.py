"""What a new model keeps of its base's head."""

import logging

import numpy as np

from alberti.checkpoint import Checkpoint, Weights
from alberti.nn.model import INITIAL_STD, without_output, without_pooler
from alberti.tasks import Task
from alberti.training.linear import Linear

log = logging.getLogger("alberti")

OUTPUT = "head.output"


def knows_labels(base: Checkpoint, task: Task) -> bool:
    """Whether the base was tuned for this task, with these labels or at least two of them."""
    theirs = tuple(base.task.get("labels", ()))
    shared = len(set(theirs) & set(task.labels))
    return base.task.get("name") == task.name and (theirs == task.labels or shared >= 2)


def is_ready(base: Checkpoint, task: Task) -> bool:
    """Whether the base can do the task on new data as it is, so that tuning has to beat it."""
    return task.transfers and knows_labels(base, task)


def warn_of_dropped_labels(base: Checkpoint, task: Task) -> None:
    """Someone who adds a label to a tuned model may give rows of only some of its old ones."""
    dropped = [label for label in base.task.get("labels", ()) if label not in task.labels]
    if dropped and knows_labels(base, task):
        log.warning(
            f"The data has no rows for {len(dropped):,} of the base's labels, such as "
            f"{dropped[0]!r}, so the new model will never give them. To keep them, add their rows."
        )


def kept_weights(base: Checkpoint, task: Task) -> Weights:
    """The base's tensors that the new model starts from as they are."""
    weights = without_output(base.weights)
    same_labels = tuple(base.task.get("labels", ())) == task.labels
    if knows_labels(base, task) and same_labels and task.keeps_head:
        weights |= {name: array for name, array in base.weights.items() if name.startswith(OUTPUT)}
    return weights if task.texts != 1 or knows_labels(base, task) else without_pooler(weights)


def carried_output(base: Checkpoint, task: Task, seed: int) -> Linear | None:
    """The base's output layer, in the order of the task's labels.

    A label that is new to it starts near the mean of the others, so it seldom wins.
    """
    if not (task.labels and task.keeps_head and knows_labels(base, task)):
        return None
    old = np.c_[base.weights[f"{OUTPUT}.weight"], base.weights[f"{OUTPUT}.bias"]]
    known = dict(zip(base.task["labels"], old, strict=True))
    noise = np.random.default_rng(seed).normal(0, INITIAL_STD, (len(task.labels), old.shape[1]))
    guesses = (old.mean(0) + noise).astype(np.float32)
    rows = np.stack([known.get(label, guesses[row]) for row, label in enumerate(task.labels)])
    return Linear(rows[:, :-1], rows[:, -1])
