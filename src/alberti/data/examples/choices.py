"""Questions with options to choose from."""

import re
import string
from collections.abc import Mapping
from dataclasses import replace

from alberti.data.columns import names
from alberti.data.columns.column import Column
from alberti.data.columns.finder import Finder
from alberti.data.columns.profile import is_most
from alberti.data.example import Example
from alberti.data.examples.schema import PASSAGE, QUESTION, Schema
from alberti.data.table import Row
from alberti.data.values import at_path, cell_text, structure, whole_number

_OPTIONS = ("options", "choices", "endings", "选项")
_ANSWER = ("answer", "label", "answerkey", "answerindex", "correct", "cop", "答案")
_ONE_OPTION = re.compile(r"(option|choice|ending|answer|sol|hyp|选项)([a-z]|\d+)|(op)?[a-h]")
_STEMS = ("text", "prompt", "questionstem", "startphrase", "ctx", "goal", "sentence", "sent2")
_ROWS_TO_TELL = 10  # before numbers that never include 0 are taken to count from 1


class Choices(Schema):
    task = "choice"
    holds = "multiple-choice questions"
    needs = "a RACE folder, or rows with 'question', 'options', 'answer' and perhaps 'context'"

    def __init__(self, finder: Finder) -> None:
        super().__init__(finder)
        self._listed = finder.named(_OPTIONS)
        keys = {column: names.key(column.name) for column in finder.columns}
        self._apart = [c for c in keys if _ONE_OPTION.fullmatch(keys[c]) and keys[c] != "answers"]
        self._apart = [c for c in self._apart if c not in (*self.given_texts, self.given_label)]
        if all(len(column.name) == 1 for column in self._apart) and not finder.named(QUESTION):
            self._apart = []
        self._apart.sort(key=lambda column: (len(column.name), column.name.casefold()))
        self.others = (self._listed,) if self._listed else tuple(self._apart)
        self._asks = bool(self._listed or finder.named(QUESTION))
        question = finder.named((*QUESTION, *_STEMS))
        passage = finder.named((*PASSAGE, "pair", "premise"))
        if question and names.key(question.name) == "sent2":
            passage = passage or finder.named(("sent1",))
        found = tuple(filter(None, (question, passage)))
        if not found and not self._listed:  # One or two texts lead up to the options.
            prose = [c for c in finder.columns if c not in self._apart and c.profile.prose]
            found = tuple(reversed(prose)) if len(prose) < 3 else ()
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
        if not (super().is_evident and self.label and several):
            return False
        if self._asks and not names.key(self.others[0].name).startswith("answer"):
            return True
        # Without a question, `option1` and `option2` may be the colour and size of a product.
        likely = self._asks or names.key(self.label.name) != "label"
        likely = likely or any(column.profile.prose for column in self.others)
        fitting = [self._answer(row, self._spelling) is not None for row in self._sample]
        return likely and is_most(sum(fitting), len(fitting))

    def example(self, row: Row) -> Example:
        options = self._options(row)
        question, *passage = (column.text(row) for column in self.texts)
        return Example(question, next(iter(passage), None) or None, row=row.number, options=options)

    def with_label(self, row: Row, example: Example) -> Example | None:
        if not (label := cell_text(self.cell(row, self.label)).strip()):
            return None
        if (count := len(example.options)) < 2:
            raise self.error(row, f"it has {count} option(s). Give a list of two or more.")
        index = self._answer(row, self._spelling)
        if index is None:
            raise self.error(
                row,
                f"the answer {label[:80]!r} is none of its {len(example.options)} options. This "
                f"file gives answers as {self._spelling}.",
            )
        return replace(example, label=str(index))

    def _answer(self, row: Row, spelling: str) -> int | None:
        label = cell_text(self.cell(row, self.label)).strip()
        own = at_path(self.cell(row, self._listed), "label")  # ARC has both A to D and 1 to 4.
        if isinstance(own, list) and label in own and len(own) == len(self._options(row)):
            return own.index(label)
        return _index(label, self._options(row), spelling) if label else None

    def _options(self, row: Row) -> tuple[str, ...]:
        if self._listed is None:
            texts = [column.text(row).strip() for column in self._apart]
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
        labels = (cell_text(self.cell(row, self.label)).strip() for row in self._sample)
        rows = [row for row in zip(labels, map(self._options, self._sample), strict=True) if row[0]]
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
