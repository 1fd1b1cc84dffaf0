"""Tasks: examples to tokens and targets, and outputs to answers and scores.

Training and the engine share these, so they cannot disagree. To add a task, write a subclass of
`Task` in a file of its own, and list it in `TASKS`.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from alberti.checkpoint import Checkpoint, Description
from alberti.errors import ModelError, UsageError
from alberti.tasks import choice, classify, embed, mask, multilabel, qa, regress, tag
from alberti.tasks.parts.answering import Answer, AnswerOptions, Item
from alberti.tasks.parts.scoring import Scores
from alberti.tasks.parts.supervision import Target
from alberti.tasks.task import Task

__all__ = [
    "TASKS",
    "Answer",
    "AnswerOptions",
    "Item",
    "Scores",
    "Target",
    "Task",
    "gives_label_sets",
    "inherited_length",
    "is_assumed",
    "no_head",
    "task_named",
    "task_of",
]

TASKS: dict[str, type[Task]] = {
    "choice": choice.MultipleChoice,
    "classify": classify.Classify,
    "embed": embed.Embed,
    "mask": mask.FillMask,
    "multilabel": multilabel.MultiLabel,
    "qa": qa.QuestionAnswering,
    "regress": regress.Regress,
    "tag": tag.Tag,
}


def task_named(name: str) -> type[Task]:
    if name not in TASKS:
        raise UsageError(f"There is no task {name!r}. The tasks are {', '.join(TASKS)}.")
    return TASKS[name]


def gives_label_sets(settings: Mapping[str, Any]) -> bool:
    """Whether a saved task has a sigmoid for each label, which changes when an exit is sure."""
    kind = TASKS.get(settings.get("name", ""))
    return kind is not None and kind.loss_kind == "sigmoid"


def inherited_length(settings: dict[str, Any]) -> dict[str, Any]:
    """A saved task's `max_length` setting if it exceeds the default, for a new task to inherit."""
    length = settings.get("max_length")
    return {"max_length": length} if isinstance(length, int) and length > Task.max_length else {}


def task_of(model: Description, name: str, wanted: str | None = None, **options: Any) -> Task:
    """The task that a model was trained for, or one that needs no head.

    `name` is what the user calls the model, and `options` replace the task's settings.
    """
    settings = dict(model.task)
    if wanted and wanted != settings.get("name") and task_named(wanted).head_kind == "pool":
        settings = {"name": wanted, **inherited_length(settings)}
    elif model.head is None or settings.get("name") not in tuple(TASKS):
        raise no_head(name)
    elif wanted and wanted != settings["name"]:
        if task_named(settings["name"]).pretrained:
            raise no_head(name)
        raise ModelError(f"{name} was trained for the task {settings['name']}, not {wanted}.")
    own = settings == model.task
    kind = task_named(settings.pop("name"))
    given = kind.applicable(options)
    try:
        task = kind.from_settings({key: settings[key] for key in settings.keys() - given.keys()})
        if own and task.head(model.config) != model.head:
            raise UsageError("They do not fit its head.")
    except embed.UnsupportedPooling:
        raise
    except UsageError as error:
        raise ModelError(
            f"The task settings in {name}'s config.json cannot be used: {error} Correct them, or "
            "copy the model again."
        ) from error
    return replace(task, max_length=min(task.max_length, model.config.max_positions), **given)


def is_assumed(task: Task, model: Checkpoint, wanted: str | None) -> bool:
    """Whether the task is only what pretraining left, which the user may not have meant."""
    tuned = model.history and "sentence_loss" not in model.history.get("settings", ())
    return task.pretrained and not wanted and not tuned


def no_head(name: str) -> ModelError:
    return ModelError(
        f"{name} has no trained head for this, so it cannot answer. Tune it on labelled data "
        f"first: alberti fit DATA --base {name} -o DIR. As it is, it can give --task embed and, "
        "if it has its pretraining head, fill each [MASK] in a text (--task mask)."
    )
