"""Rows of one or two texts with a class, a number or a set of labels."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import replace

from alberti.data.columns import names
from alberti.data.columns.column import Column
from alberti.data.columns.finder import Finder
from alberti.data.columns.profile import Profile
from alberti.data.example import Example
from alberti.data.examples.label_forms import read_labels
from alberti.data.examples.labels import guess_kind, unify, without_thousands
from alberti.data.examples.schema import Schema
from alberti.data.options import LabelKind
from alberti.data.table import Row
from alberti.data.values import as_score, cell_text, parse_number, without_types
from alberti.errors import DataError

_TOTALS = ("total", "grand total", "sum", "合计", "总计", "合計", "總計")
_MEASURE = re.compile(r"^(p|prob\w*?|score|votes)[_.](?=\D)|[_.](prob\w*|score|votes)$")


class Plain(Schema):
    kind = LabelKind.TEXT  # With labels, it is known once they are read.

    def __init__(self, finder: Finder, labelled: bool) -> None:
        super().__init__(finder)
        self.texts, self.labels = finder.texts_and_labels(labelled=labelled)
        self._soft = [column for column in self.labels if not column.is_flag]
        self._classes = _columns_of_classes(self.labels) if len(self.labels) > 1 else []

    def example(self, row: Row) -> Example:
        pair = self.texts[1].text(row) if len(self.texts) > 1 else None
        return Example(self.texts[0].text(row), pair, row=row.number)

    def has_text(self, example: Example) -> bool:
        return "" not in (example.text.strip(), example.pair and example.pair.strip())

    def input(self, row: Row) -> Example:
        return self.with_group(row, self.example(row))

    def with_label(self, row: Row, example: Example) -> Example:
        """The label is left as the cell spells it, to be judged with all the others."""
        cells = [without_types(cell_text(column.cell(row))) for column in self.labels]
        label = self._scores(row) if len(cells) > 1 else "".join(cells)
        text, pair = example.text.strip(), example.pair and example.pair.strip()
        return Example(text, pair, label, row.number)

    def read(self, rows: list[Row]) -> list[Example]:
        if (column := self.label) is None or self.finder.expected.kind == LabelKind.TEXT:
            return super().read(rows)
        name, skipped, expected = self.table.name, self.table.skipped, self.finder.expected
        if _ends_in_total(rows, column):
            skipped["a total"].append(rows.pop().number)
        if column.name:  # Files that were joined repeat their header.
            first, header = self.texts[0], (self.texts[0].name, column.name)
            again = {r.number for r in rows if (first.string(r), column.string(r)) == header}
            skipped |= {"the header again": [*again]} if again else {}
            rows = [row for row in rows if row.number not in again]
        examples, are_sets = read_labels(super().read(rows), column, self.finder.request)
        labels = [example.label or "" for example in examples]
        if self.table.layout == "chat" and Profile(labels).is_free_text:
            raise DataError(f"{name} has free text for answers. Give each row a field 'label'.")
        if expected.kind in (None, LabelKind.NUMBER):
            labels = without_thousands(labels, name)
        self.kind = expected.kind or guess_kind(labels, name, column.name, are_sets)
        if not self.finder.options.exact_labels:
            known = (*expected.labels, *self.finder.options.label_names)
            labels = [*map(unify(labels, self.kind, known, name).__getitem__, labels)]
        pairs = zip(examples, labels, strict=True)
        return [e if e.label == label else replace(e, label=label) for e, label in pairs]

    def _scores(self, row: Row) -> str:
        """Several columns give one object of scores, which is a form that one cell may have."""
        scores: dict[str, object] = {}
        for column in filter(lambda column: column.string(row), self.labels):
            cell = column.string(row)
            if column in self._classes:
                scores[cell] = 1
            elif as_score(cell) is None:
                problem = f"{column} holds {cell!r:.40}, which is not 0 or 1, a share or a count"
                raise self.error(row, f"{problem}. Correct it.")
            else:
                name = column.name or str(column)
                scores[_MEASURE.sub("", name) if column in self._soft else name] = cell
        return json.dumps(scores, ensure_ascii=False)


def _columns_of_classes(labels: Sequence[Column]) -> list[Column]:
    """Those whose cells name a label, as `topic2`'s do. In the others, a cell is its score."""
    named = [column for column in labels if column.key.rstrip("0123456789") in names.LABEL]
    found = [c for c in labels if not c.is_share and (c.profile.wordy or c in named)]
    return found + [c for c in labels if any(map(c.has_classes_of, found))]


def _ends_in_total(rows: list[Row], label: Column) -> bool:
    """Whether the last row is a spreadsheet's sum of the labels above it."""
    if not any(cell_text(cell).strip(" :").casefold() in _TOTALS for cell in rows[-1].cells):
        return False
    *above, last = (parse_number(label.string(row)) or 0 for row in rows)
    return len(above) > 2 and bool(last) and math.isclose(sum(above), last, rel_tol=1e-3)
