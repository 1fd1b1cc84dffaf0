"""What the readers of plain rows, entities, questions and choices have in common."""

from abc import ABC, abstractmethod
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import ClassVar

from alberti.data.columns.column import Column
from alberti.data.columns.finder import Finder
from alberti.data.example import Example
from alberti.data.options import LabelKind
from alberti.data.table import NO_LABEL, Row
from alberti.errors import DataError

REPAIRED = "an offset that did not match its text, and was repaired by the nearest match"


class Schema(ABC):
    """The columns that one kind of example is read from, and how to read them."""

    kind: LabelKind
    holds: ClassVar[str]  # what such a file holds, in a message
    needs: ClassVar[str]  # how to lay one out

    texts: tuple[Column, ...]  # empty if the table has no such columns
    labels: tuple[Column, ...]  # several, if each label has a column
    class_column: Column | None = None  # a column that may be the label of a plain task instead
    options: tuple[Column, ...] = ()  # of multiple choice
    in_words = False  # whether a text is joined from a list of words

    def __init__(self, finder: Finder) -> None:
        self.finder, self.table, self.group = finder, finder.table, finder.group()
        self.doubts: dict[str, set[int]] = defaultdict(set)  # what to tell of which rows

    def __str__(self) -> str:
        roles = self.roles | {"group": self.group and self.group.profile.count and self.group}
        return ", ".join(f"{role} from {column}" for role, column in roles.items() if column)

    @property
    def label(self) -> Column | None:
        return self.labels[0] if self.labels else None

    @property
    def roles(self) -> dict[str, object]:
        texts, labels = " and ".join(map(str, self.texts)), ", ".join(map(str, self.labels))
        return {"text": texts, "label": labels}

    @property
    def is_verbatim(self) -> bool:
        """Whether each text is its cell as it stands."""
        return not (self.in_words or any(column.is_structured for column in self.texts))

    def is_evident(self) -> bool:
        """Whether a table with these columns is of this kind even if nobody says so."""
        return True

    @abstractmethod
    def example(self, row: Row) -> Example:
        """The row without its label. Texts keep their outer spaces, so that offsets hold."""

    @abstractmethod
    def with_label(self, row: Row, example: Example) -> Example | None:
        """None if the row has no label."""

    def has_text(self, example: Example) -> bool:
        """A question may be blank, if its passage or its options are not."""
        body = example.text if example.pair is None else example.pair
        return bool(body.strip() or example.options)

    def read(self, rows: list[Row]) -> list[Example]:
        """The labelled examples. Rows that give none are noted in the table."""
        examples = []
        for row in rows:
            if not self.has_text(example := self.example(row)):
                self.table.skipped["no text"].append(row.number)
            elif labelled := self.with_label(row, example):
                examples.append(self.with_group(row, labelled))
            else:
                self.table.skipped[NO_LABEL].append(row.number)
        return examples

    def input(self, row: Row) -> Example:
        """A row to answer. `quantize` has a use for its label, and a bad one stops no answer."""
        example = self.example(row)
        with suppress(DataError):
            example = (self.label and self.with_label(row, example)) or example
        self.doubts.clear()
        return example

    def error(self, row: Row, problem: str) -> DataError:
        identifier = self.finder.named(["id"])
        known_as = f" (id {identifier.string(row):.60})" if identifier else ""
        return DataError(f"{self.table.name}, row {row.number}{known_as}: {problem}")

    def with_group(self, row: Row, example: Example) -> Example:
        return replace(example, group=self.group.string(row) or None) if self.group else example


def nearest(text: str, part: str, place: int) -> int | None:
    """Where `part` occurs in `text`, as near to `place` as can be."""
    place = max(0, place)
    found = {text.rfind(part, 0, place + len(part)), text.find(part, place)} - {-1}
    return min(sorted(found), key=lambda start: abs(start - place), default=None)
