"""A task: its three parts, and the settings that are saved with a model."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

from alberti.checkpoint.stored import built
from alberti.errors import UsageError
from alberti.options import flag, option_names
from alberti.tasks.labels import listed
from alberti.tasks.parts.scoring import Scoring
from alberti.tasks.parts.supervision import Supervision


@dataclass(frozen=True, kw_only=True)
class Task(Supervision, Scoring):
    """The base class of tasks. Its fields are the settings that are saved with a model."""

    title: ClassVar[str]  # what a model card calls a model for it

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        return built(cls, settings)

    @classmethod
    def applicable(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """The options that are set. Raises if one is not a setting of this task."""
        given = {name: v for name, v in options.items() if v is not None and v is not False}
        if unknown := given.keys() - option_names(cls):
            raise UsageError(f"{flag(min(unknown))} does not apply to the task {cls.name}.")
        return given

    def settings(self) -> dict[str, Any]:
        saved = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        unset = {name for name in ("min_score", "min_scores") if saved.get(name) in (None, ())}
        left_out = {"seen", "named_only", *unset}
        return {"name": self.name} | {k: v for k, v in saved.items() if k not in left_out}

    @property
    def leaves_when_sure(self) -> bool:
        """Whether an exit can tell how sure it is. Other tasks run to a fixed depth."""
        return self.classifies or self.head_kind == "token"

    def subject(self) -> str | None:
        """What the model tells apart or estimates, for its card's title."""
        return listed(self.labels)

    def shortcut(self) -> str | None:
        """A sentence for the user, if the model leaves part of its input unread."""
        return None

    def without_shortcut(self) -> Self:
        """This task as a stock model does it, which reads all of its input."""
        return self

    def sample_input(self) -> str:
        """An input in Python, for the card's example."""
        return '("a text", "another")' if self.texts == 2 else '"some text"'
