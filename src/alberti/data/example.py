"""One row of a user's data."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Example:
    """A text, or a pair of texts, with its label as the file spelled it."""

    text: str
    pair: str | None = None
    label: str | None = None
    row: int = 0  # where a person finds it in the file, counted from 1
    group: str | None = None  # rows of one group stay on one side of a split
    options: tuple[str, ...] = ()  # of a multiple-choice question
