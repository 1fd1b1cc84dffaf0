"""Questions whose answers are parts of a passage."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from alberti.data.columns import names
from alberti.data.columns.finder import Finder
from alberti.data.example import Example, Span
from alberti.data.examples.schema import REPAIRED, Schema, nearest
from alberti.data.options import LabelKind
from alberti.data.table import Row
from alberti.data.values import as_score, cell_text, structure, whole_number

_ANSWERS = ("answers", "answer", "answertext", "答案")
_VERDICTS = {"yes", "no", "y", "n", "maybe", "true", "false", "0", "1", "是", "否", ""}
_INSIDE_WORD = "starts or ends inside a word of its context. Give whole words, or 'answer_start'."
_ABSENT = "is not in its context. Copy it from there, or leave it empty if the context holds none."


class Questions(Schema):
    kind = LabelKind.SPAN
    holds = "questions about passages"
    needs = "a SQuAD file, or rows with 'question', 'context' and 'answer'"

    def __init__(self, finder: Finder) -> None:
        super().__init__(finder)
        question, passage = finder.named(names.QUESTION), finder.named(names.PASSAGE)
        texts, labels = finder.given()
        self.labels = labels[:1] or tuple(filter(None, [finder.named(_ANSWERS)]))
        self._named = bool(question and passage and not texts and not labels)
        if not any(finder.table.header) and len(finder.columns) in (2, 3):
            question, passage, *rest = finder.columns
            self.labels = self.labels or tuple(rest)
            if passage.profile.words * 3 < question.profile.words:
                question, passage = passage, question
        elif question:
            passage = passage or finder.named(("text",))
        else:
            question, passage = finder.named(("text",)), passage or finder.named(("pair",))
        found = (question, passage) if question and passage else ()
        self.texts = texts if len(texts) == 2 else found
        self.class_column = finder.named(sorted(names.PLAIN_LABEL))
        self._start = finder.named(("answerstart", "start"))
        self._impossible = finder.named(("isimpossible",))
        self._squad = finder.table.layout == "SQuAD"

    @property
    def roles(self) -> dict[str, object]:
        return {"question": self.texts[0], "passage": self.texts[1], "answers": self.label}

    def is_evident(self) -> bool:
        """Questions that are all answered by yes or no are a matter of classes."""
        answers = map(str.casefold, self.label.values if self.label else ())
        return self._named and (self._squad or not _VERDICTS.issuperset(answers))

    def example(self, row: Row) -> Example:
        return Example(self.texts[0].text(row), self.texts[1].text(row), row=row.number)

    def with_label(self, row: Row, example: Example) -> Example | None:
        value = self.label and self.label.cell(row)
        if value is None and self._squad:
            return None
        impossible = self._impossible and as_score(self._impossible.string(row))
        if not (impossible or cell_text(value).strip()):
            self.doubts["an empty answer, taken to mean that the context has none"].add(row.number)
        passage = example.pair or ""
        # A passage may really say "[1]", so only what is not in it is taken for a list.
        literal = isinstance(value, str) and value != "[]" and value in passage
        given = _answers(
            value if literal else structure(value), self._start and self._start.cell(row)
        )
        answers = [] if impossible else [(text, at) for text, at in given if text.strip()]
        spans = [self._locate(row, passage, text, whole_number(at)) for text, at in answers]
        spans.sort(key=lambda span: span.end == 0)  # the first is the one to learn
        if spans and spans[0].end == 0:
            problem = _INSIDE_WORD if spans[0].label in passage else _ABSENT
            raise self.error(row, f"the answer {spans[0].label[:80]!r} {problem}")
        return replace(example, label=spans[0].label if spans else "", spans=tuple(spans))

    def _locate(self, row: Row, passage: str, text: str, offset: int | None) -> Span:
        """A span that ends at 0 is a further wording of the answer, good only for scoring."""
        text = text if text in passage else text.replace("\\n", "\n")  # as Label Studio spells it
        answer = text.strip()
        wanted = None if offset is None else offset + text.index(answer)
        start = None if wanted is None else nearest(passage, answer, wanted)
        if start is not None:
            end = start + len(answer)
        elif found := _search(passage, answer):
            start, end = found.span()
        else:
            return Span(0, 0, answer)
        if wanted not in (None, start):
            self.doubts[REPAIRED].add(row.number)
        return Span(start, end, answer)


def _answers(value: Any, offset: Any) -> list[tuple[str, Any]]:
    """Texts with their offsets, from SQuAD's list of answers, Hugging Face's lists, or a text."""
    if isinstance(value, list):
        return [answer for item in value for answer in _answers(item, None)]
    if not isinstance(value, Mapping):
        return [(cell_text(value), offset)]
    texts = value.get("text", value)
    starts = structure(value.get("answer_start", value.get("start")))  # `start` is Label Studio's.
    if isinstance(texts, str) or not isinstance(texts := structure(texts), list):
        return [(cell_text(texts), starts)]
    offsets = starts if isinstance(starts, list) else []
    return [(cell_text(text), start) for text, start in zip_longest(texts, offsets)]


def _search(passage: str, answer: str) -> re.Match[str] | None:
    """Never inside a spaced word; in any case if need be."""
    words = r"\s+".join(map(re.escape, answer.split()))
    inside = r"(?!(?<=[A-Za-z])[A-Za-z]|(?<=\d)\d)"
    pattern = inside + words + inside
    return re.search(pattern, passage) or re.search(pattern, passage, re.IGNORECASE)
