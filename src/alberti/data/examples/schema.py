"""What the readers of entities, questions and choices have in common."""

from abc import ABC, abstractmethod
from collections import defaultdict
from typing import Any, ClassVar

from alberti.data.columns.column import Column
from alberti.data.columns.finder import Finder
from alberti.data.example import Example
from alberti.data.examples import words
from alberti.data.table import Row
from alberti.data.values import cell_text, plain
from alberti.errors import DataError

QUESTION = ("question", "query", "问题", "問題")
PASSAGE = ("context", "article", "passage", "paragraph", "document", "文章", "段落", "上下文")
REPAIRED = "an offset that did not match its text, and was repaired by the nearest match"


class Schema(ABC):
    """Reads rows that hold more than a text and a label. Texts are never stripped: offsets hold."""

    task: ClassVar[str]
    holds: ClassVar[str]  # what such a file holds, in a message
    needs: ClassVar[str]  # how to lay one out

    texts: tuple[Column, ...]  # empty if the table has no such columns
    label: Column | None
    rival: Column | None = None  # a column that may be the label of a plain task instead
    others: tuple[Column, ...] = ()  # further columns that are read

    def __init__(self, finder: Finder) -> None:
        self.name = finder.table.name
        taken = finder.table.layout == words.LAYOUT  # It has used the options already.
        self.given_texts = () if taken else finder.given_texts()
        self.given_label = None if taken else next(iter(finder.given_labels()), None)
        self.doubts: dict[str, set[int]] = defaultdict(set)  # what to tell of which rows
        self._identifier = finder.named(("id",))

    @property
    def roles(self) -> dict[str, Column | None]:
        return {"text": self.texts[0], "label": self.label}

    @property
    def is_evident(self) -> bool:
        """Whether the table is of this kind even if nobody says so."""
        return bool(self.texts and self.label)

    @abstractmethod
    def example(self, row: Row) -> Example:
        """The row without its label."""

    @abstractmethod
    def with_label(self, row: Row, example: Example) -> Example | None:
        """None if the row has no label."""

    def cell(self, row: Row, column: Column | None) -> Any:
        return plain(row.cells[column.position]) if column else None

    def error(self, row: Row, problem: str) -> DataError:
        name = cell_text(self.cell(row, self._identifier))[:60]
        return DataError(f"{self.name}, row {row.number}{f' (id {name})' * bool(name)}: {problem}")


def nearest(text: str, part: str, place: int) -> int | None:
    """Where `part` occurs in `text`, as near to `place` as can be."""
    place = max(0, place)
    found = {text.rfind(part, 0, place + len(part)), text.find(part, place)} - {-1}
    return min(sorted(found), key=lambda start: abs(start - place), default=None)
