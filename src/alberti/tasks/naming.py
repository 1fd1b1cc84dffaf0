"""`--label-names` for a trained model: names for the labels that it knows only by number."""

import logging
from dataclasses import replace

from alberti.data import LabelKind
from alberti.data.values import label_number
from alberti.errors import UsageError
from alberti.options import warn_of_unused
from alberti.tasks import ranking
from alberti.tasks.task import Task

log = logging.getLogger("alberti")


def with_label_names(task: Task, names: tuple[str, ...]) -> Task:
    """The task with its numbered labels named. It then reads a file's numbers by these names."""
    if not names:
        return task
    if task.label_kind not in (LabelKind.CLASS, LabelKind.SET, LabelKind.ENTITIES):
        warn_of_unused(["label_names"], f"the task {task.name}")
        return task
    numbers = [number for number in map(label_number, task.labels) if number is not None]
    if len(numbers) < len(task.labels) or task.numbered_labels:
        if not set(task.labels) <= set(names):
            log.info("The model's labels keep their names: --label-names names only numbers.")
        return replace(task, numbered_labels=names)
    if min(numbers) < 0 or max(numbers) >= len(names):
        raise UsageError(
            f"--label-names names the numbers from 0 to {len(names) - 1}, but the model's labels "
            f"run from {min(numbers)} to {max(numbers)}. Give a name for each number from 0."
        )
    if spare := names[max(numbers) + 1 :]:
        log.warning(f"The model's last label is {max(numbers)}, so it never answers {spare[0]!r}.")
    # A ranking metric tells the relevant label by its number.
    metric = None if task.metric in ranking.METRICS else task.metric
    labels = tuple(names[number] for number in numbers)
    return replace(task, labels=labels, numbered_labels=names, metric=metric)
