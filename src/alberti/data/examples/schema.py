"""What the readers of entities, questions and choices have in common."""

from abc import ABC, abstractmethod
from collections import defaultdict
from typing import Any, ClassVar

from alberti.data.columns.finder import Column, Finder
from alberti.data.example import Example
from alberti.data.examples.labels import label_key
from alberti.data.options import NO_OPTIONS, ReadOptions
from alberti.data.table import Row, row_text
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

    def __init__(self, finder: Finder, options: ReadOptions) -> None:
        self.name = finder.table.name
        if finder.table.format == "conll":  # it has taken its columns already
            options = NO_OPTIONS
        self.given_texts = tuple(finder.lookup(c, "--text-column") for c in options.text_columns)
        self.given_label = None
        if options.label_column is not None:
            self.given_label = finder.lookup(options.label_column, "--label-column")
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

    def text(self, row: Row, column: Column) -> str:
        return row_text(row, column.position, self.name)

    def cell(self, row: Row, column: Column | None) -> Any:
        return plain(row.cells[column.position]) if column else None

    def error(self, row: Row, problem: str) -> DataError:
        name = cell_text(self.cell(row, self._identifier))[:60]
        return DataError(f"{self.name}, row {row.number}{f' (id {name})' * bool(name)}: {problem}")


def whole_number(value: Any) -> int | None:
    text = label_key(cell_text(value)[:30])
    return int(text) if len(text) < 12 and text.removeprefix("-").isdecimal() else None


def nearest(text: str, part: str, place: int) -> int | None:
    """Where `part` occurs in `text`, as near to `place` as can be."""
    place = max(0, place)
    found = {text.rfind(part, 0, place + len(part)), text.find(part, place)} - {-1}
    return min(sorted(found), key=lambda start: abs(start - place), default=None)
