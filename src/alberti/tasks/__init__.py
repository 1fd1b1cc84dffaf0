"""Tasks: examples to tokens and targets, and outputs to answers and scores.

Training and the engine share these, so they cannot disagree. To add a task, add a file here
with a subclass of `Task` that has a `name`.
"""

import importlib
import pkgutil
from dataclasses import replace
from functools import cache

from alberti.checkpoint import Checkpoint
from alberti.errors import ModelError, UsageError
from alberti.tasks.base import Answer, AnswerOptions, Item, Scores, Target, Task

__all__ = ["Answer", "AnswerOptions", "Item", "Scores", "Target", "Task", "task_named", "task_of"]


@cache
def _registry() -> dict[str, type[Task]]:
    found = {}
    for entry in pkgutil.iter_modules(__path__):
        for value in vars(importlib.import_module(f"{__name__}.{entry.name}")).values():
            if isinstance(value, type) and issubclass(value, Task) and "name" in vars(value):
                found[value.name] = value
    return found


def task_named(name: str) -> type[Task]:
    if name not in _registry():
        raise UsageError(
            f"There is no task {name!r}. The tasks are {', '.join(sorted(_registry()))}."
        )
    return _registry()[name]


def task_of(model: Checkpoint, name: str, wanted: str | None = None) -> Task:
    """The task that a model was trained for. `name` is what the user calls the model."""
    if model.head is None or model.task.get("name") not in _registry():
        raise ModelError(
            f"{name} has no trained head, so it cannot answer. Tune it on labelled data first: "
            f"alberti fit DATA --base {name} -o DIR"
        )
    if wanted and task_named(wanted).name != model.task["name"]:
        raise ModelError(f"{name} was trained for the task {model.task['name']}, not {wanted}.")
    settings = {"max_length": model.config.max_positions, **model.task}
    try:
        task = task_named(settings.pop("name")).from_settings(settings)
        task = replace(task, max_length=min(task.max_length, model.config.max_positions))
        if task.head(model.config) != model.head:
            raise ValueError("they do not fit its head")
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"The task settings in {name}'s config.json are damaged: {error}."
        ) from error
    return task
