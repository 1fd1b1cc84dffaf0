"""Questions with options to choose from."""

import re
import string
from collections.abc import Mapping
from dataclasses import replace

from alberti.data.columns import names
from alberti.data.columns.finder import Finder
from alberti.data.columns.profile import mostly
from alberti.data.example import Example
from alberti.data.examples.schema import Schema
from alberti.data.formats.grid import trimmed
from alberti.data.options import LabelKind
from alberti.data.table import Row
from alberti.data.values import at_path, item_text, structure, whole_number

_OPTIONS = ("options", "choices", "endings", "选项", "choice")
_ANSWER = ("answer", "label", "answerkey", "answerindex", "correct", "cop", "答案")
_ONE_OPTION = re.compile(r"(option|choice|ending|answer|sol|hyp|选项)([a-z]|\d+)|(op)?[a-h]")
_STEMS = ("text", "prompt", "questionstem", "startphrase", "ctx", "goal", "sentence", "sent2")
_ROWS_TO_TELL = 10  # before numbers that never include 0 are taken to count from 1


class Choices(Schema):
    kind = LabelKind.OPTION
    holds = "multiple-choice questions"
    needs = "a RACE folder, or rows with 'question', 'options', 'answer' and perhaps 'context'"

    def __init__(self, finder: Finder) -> None:
        super().__init__(finder)
        (texts, labels), asks = finder.given(), finder.named(names.QUESTION)
        apart = [c for c in finder.columns if _ONE_OPTION.fullmatch(c.key) and c.key != "answers"]
        apart = [column for column in apart if column not in (*texts, *labels)]
        if all(len(column.name) == 1 for column in apart) and not asks:
            apart = []
        apart.sort(key=lambda column: (len(column.name), column.name.casefold()))
        listed = finder.named(_OPTIONS)
        self._listed = listed if listed and (len(apart) < 2 or listed.is_structured) else None
        self.options = (self._listed,) if self._listed else tuple(apart)
        self._asks = bool(self._listed or asks)
        question = finder.named((*names.QUESTION, *_STEMS))
        passage = finder.named((*names.PASSAGE, "pair", "premise"))
        if question and question.key == "sent2":
            passage = passage or finder.named(("sent1",))
        found = tuple(filter(None, (question, passage)))
        if not found and not self._listed:  # One or two texts lead up to the options.
            prose = [c for c in finder.columns if c not in apart and c.profile.prose]
            found = tuple(reversed(prose)) if len(prose) < 3 else ()
        self.texts = (texts or found) if self._listed or len(apart) > 1 else ()
        self.labels = labels[:1] or tuple(filter(None, [finder.named(_ANSWER)]))
        self._spelling = self._find_spelling()

    @property
    def roles(self) -> dict[str, object]:
        return {
            "question": self.texts[0],
            "passage": self.texts[1] if len(self.texts) > 1 else None,
            "options": self.options[0],
            f"answer (as {self._spelling})": self.label,
        }

    def is_evident(self) -> bool:
        sample = self.finder.sample
        if not (self.label and any(len(self._options(row)) > 1 for row in sample)):
            return False
        if self._asks and not self.options[0].key.startswith("answer"):
            return True
        # Without a question, `option1` and `option2` may be the colour and size of a product.
        likely = self._asks or self.label.key != "label"
        likely = likely or any(column.profile.prose for column in self.options)
        return likely and mostly(lambda row: self._answer(row) is not None, sample)

    def example(self, row: Row) -> Example:
        options = self._options(row)
        question, *passage = (column.text(row) for column in self.texts)
        return Example(question, next(iter(passage), None) or None, row=row.number, options=options)

    def with_label(self, row: Row, example: Example) -> Example | None:
        if not (label := self.label and self.label.string(row)):
            return None
        if (count := len(example.options)) < 2:
            raise self.error(row, f"it has {count} option(s). Give a list of two or more.")
        if (index := self._answer(row)) is None:
            problem = f"the answer {label!r:.80} is none of its {count} options"
            raise self.error(row, f"{problem}. This file gives answers as {self._spelling}.")
        return replace(example, label=str(index))

    def _answer(self, row: Row) -> int | None:
        label, options = self.labels[0].string(row), self._options(row)
        own = at_path(self.options[0].cell(row), "label")  # ARC has both A to D and 1 to 4.
        if isinstance(own, list) and label in own and len(own) == len(options):
            return own.index(label)
        return _index(label, options, self._spelling) if label else None

    def _options(self, row: Row) -> tuple[str, ...]:
        if self._listed is None:
            return tuple(trimmed([column.text(row) for column in self.options]))
        value = structure(self._listed.cell(row))
        if isinstance(value, Mapping):  # {"A": ..., "B": ...}, or ARC's {"text": [...]}
            keys = sorted(value, key=lambda key: (len(str(key)), str(key)))
            value = structure(value["text"]) if "text" in value else [value[key] for key in keys]
        items = value if isinstance(value, list) else []
        return tuple(item_text(item).strip() for item in items)

    def _find_spelling(self) -> str:
        """One for the whole file, since the answer "2" could be a text or either number."""
        if not (self.texts and (label := self.label)):
            return "numbers from 0"
        pairs = zip(label.values, map(self._options, label.sample), strict=True)
        rows = [pair for pair in pairs if pair[0]]
        spellings = ["numbers from 0", "letters", "texts"]
        if len(rows) >= _ROWS_TO_TELL:
            spellings.insert(1, "numbers from 1")
        if all(isinstance(label.cell(row), str) for row in label.sample):
            spellings.insert(0, "texts")  # indices would hardly all be among the options
        return max(spellings, key=lambda way: sum(_index(*row, way) is not None for row in rows))


def _index(label: str, options: tuple[str, ...], spelling: str) -> int | None:
    if spelling == "texts":
        matches = [at for at, text in enumerate(options) if text.casefold() == label.casefold()]
        return options.index(label) if label in options else next(iter(matches), None)
    if spelling == "letters":
        letter = label.strip("().").upper()
        index = string.ascii_uppercase.find(letter) if len(letter) == 1 else None
    elif (index := whole_number(label)) is not None:
        index -= spelling == "numbers from 1"
    return index if index is not None and 0 <= index < len(options) else None
