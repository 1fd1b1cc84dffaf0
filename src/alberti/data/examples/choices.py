"""Questions with options to choose from."""

import re
import string
from collections.abc import Mapping
from dataclasses import replace

from alberti.data.columns import names
from alberti.data.columns.finder import Column, Finder
from alberti.data.example import Example
from alberti.data.examples.schema import PASSAGE, QUESTION, Schema, whole_number
from alberti.data.options import ReadOptions
from alberti.data.table import Row
from alberti.data.values import cell_text, structure

_OPTIONS = ("options", "choices", "endings", "选项")
_ANSWER = ("answer", "label", "answerkey", "answerindex", "correct", "答案")
_ONE_OPTION = re.compile(r"(option|choice|ending|选项)([a-z]|\d+)|[a-h]")
_ROWS_TO_TELL = 10  # before numbers that never include 0 are taken to count from 1


class Choices(Schema):
    task = "choice"
    holds = "multiple-choice questions"
    needs = "a RACE folder, or rows with 'question', 'options', 'answer' and perhaps 'context'"

    def __init__(self, finder: Finder, options: ReadOptions) -> None:
        super().__init__(finder, options)
        self._listed = finder.named(_OPTIONS)
        self._apart = [c for c in finder.columns if _ONE_OPTION.fullmatch(names.key(c.name))]
        if all(len(column.name) == 1 for column in self._apart) and not finder.named(QUESTION):
            self._apart = []
        self._apart.sort(key=lambda column: (len(column.name), column.name.casefold()))
        self._asks = bool(self._listed or finder.named(QUESTION))
        question = finder.named((*QUESTION, "text", "prompt"))
        passage = finder.named((*PASSAGE, "pair"))
        found = tuple(filter(None, (question, passage)))
        self.texts = (self.given_texts or found) if self._listed or len(self._apart) > 1 else ()
        self.label = self.given_label or finder.named(_ANSWER)
        self._sample = finder.columns[0].sample if finder.columns else ()
        self._spelling = self._find_spelling() if self.texts and self.label else "numbers from 0"

    @property
    def roles(self) -> dict[str, Column | None]:
        return {
            "question": self.texts[0],
            "passage": self.texts[1] if len(self.texts) > 1 else None,
            "options": self._listed or self._apart[0],
            f"answer (as {self._spelling})": self.label,
        }

    @property
    def is_evident(self) -> bool:
        several = any(len(self._options(row)) > 1 for row in self._sample)
        return super().is_evident and self._asks and several

    def example(self, row: Row) -> Example:
        options = self._options(row)
        question, *passage = (self.text(row, column) for column in self.texts)
        return Example(question, next(iter(passage), None) or None, row=row.number, options=options)

    def with_label(self, row: Row, example: Example) -> Example | None:
        if not (label := cell_text(self.cell(row, self.label)).strip()):
            return None
        if (count := len(example.options)) < 2:
            raise self.error(row, f"it has {count} option(s). Give a list of two or more.")
        index = _index(label, example.options, self._spelling)
        if index is None:
            raise self.error(
                row,
                f"the answer {label[:80]!r} is none of its {len(example.options)} options. This "
                f"file gives answers as {self._spelling}.",
            )
        return replace(example, label=str(index))

    def _options(self, row: Row) -> tuple[str, ...]:
        if self._listed is None:
            texts = [self.text(row, column).strip() for column in self._apart]
            while texts and not texts[-1]:
                texts.pop()
            return tuple(texts)
        value = structure(self.cell(row, self._listed))
        if isinstance(value, Mapping):  # {"A": ..., "B": ...}, or ARC's {"text": [...]}
            keys = sorted(value, key=lambda key: (len(str(key)), str(key)))
            value = structure(value["text"]) if "text" in value else [value[key] for key in keys]
        items = value if isinstance(value, list) else []
        return tuple(
            cell_text(item.get("text") if isinstance(item, Mapping) else item).strip()
            for item in items
        )

    def _find_spelling(self) -> str:
        """One for the whole file, since the answer "2" could be a text or either number."""
        rows = [
            (cell_text(self.cell(r, self.label)).strip(), self._options(r)) for r in self._sample
        ]
        rows = [row for row in rows if row[0]]
        spellings = ["numbers from 0", "letters", "texts"]
        if len(rows) >= _ROWS_TO_TELL:
            spellings.insert(1, "numbers from 1")
        if all(isinstance(self.cell(row, self.label), str) for row in self._sample):
            spellings.insert(0, "texts")  # indices would hardly all be among the options
        return max(spellings, key=lambda way: sum(_index(*row, way) is not None for row in rows))


def _index(label: str, options: tuple[str, ...], spelling: str) -> int | None:
    if spelling == "texts":
        folded = [option.casefold() for option in options]
        if label in options:
            return options.index(label)
        return folded.index(label.casefold()) if label.casefold() in folded else None
    if spelling == "letters":
        letter = label.strip("().").upper()
        index = string.ascii_uppercase.find(letter) if len(letter) == 1 else None
    elif (index := whole_number(label)) is not None:
        index -= spelling == "numbers from 1"
    return index if index is not None and 0 <= index < len(options) else None
