"""One row of a user's data."""

from dataclasses import dataclass, fields
from enum import Enum, auto
from typing import Any, NamedTuple


class Span(NamedTuple):
    """Characters from `start` up to `end`: an entity with its type, or an answer with its text."""

    start: int
    end: int
    label: str


class Origin(Enum):
    """How a row came by its label. Only ordinary rows give an honest score."""

    ORDINARY = auto()
    PICKED = auto()  # `suggest` chose it for labelling, mostly for being hard.
    GUESSED = auto()  # A model labelled it.


@dataclass(frozen=True, slots=True)
class Example:
    """A text, or a pair of texts, with its label as the file spelled it.

    A question is the `text` and its passage the `pair`. Its label is the right option's index,
    or else the first answer, which is "" if the passage holds none.
    """

    text: str
    pair: str | None = None
    label: str | None = None
    row: int = 0  # where a person finds it in the file, counted from 1
    group: str | None = None  # rows of one group stay on one side of a split
    options: tuple[str, ...] = ()  # of a multiple-choice question
    spans: tuple[Span, ...] = ()  # entities in the text, or answers in the passage
    words: tuple[tuple[int, int], ...] = ()  # where the file came split into words
    shares: tuple[tuple[str, float], ...] = ()  # of a soft label; they need not sum to 1
    origin: Origin = Origin.ORDINARY

    def content(self) -> dict[str, Any]:
        """The fields that are set. Checkpoints hash this, so a new field changes no old hash."""
        values = {f.name: getattr(self, f.name) for f in fields(self)}
        del values["row"], values["origin"]
        return {name: value for name, value in values.items() if value not in (None, ())}
