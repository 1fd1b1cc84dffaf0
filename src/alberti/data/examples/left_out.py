"""Warnings about columns that were not read, and look as if they mattered."""

from collections.abc import Sequence

from alberti.data.columns import names
from alberti.data.columns.column import Column, describe
from alberti.data.columns.finder import Finder
from alberti.data.examples.schema import Schema
from alberti.data.options import LabelKind
from alberti.data.table import SPILLED, Row, warn


def warn_of_left_out(finder: Finder, schema: Schema, rows: Sequence[Row]) -> None:
    """A choice that an option or a fitted model has made is not questioned."""
    name, options = finder.table.name, finder.options
    taken = [*schema.texts, *schema.labels, *schema.options, *filter(None, [schema.group])]
    rest = [column for column in finder.columns if column not in taken]
    overflow = [column for column in rest if column.is_overflow]
    if spilled := [row.number for row in rows if any(column.string(row) for column in overflow)]:
        warn(name, SPILLED, spilled)
    if finder.expected.columns or finder.table.roles:
        return
    rest = [c for c in rest if c.profile.count and not c.is_overflow and not c.is_guess]
    rest = [c for c in rest if not any(map(c.mirrors, taken))]

    def tell(columns: list[Column], kind: str, remedy: str) -> None:
        if columns:
            warn(name, f"left out {kind} in {describe(columns)}. {remedy}")

    if not options.text_columns:
        prose, texts = [c for c in rest if c.profile.is_free_text], schema.texts[0].values
        new = [c for c in prose if not all(map(str.__contains__, texts, c.values))]
        tell(new, "the prose", "To read it, give --text-column, twice for a pair of texts.")
    if not options.label_column:
        flags = [c for c in rest if c.is_flag and len(set(c.values)) > 1]
        if len(flags) > 1 or any(column.is_flag for column in schema.labels):
            tell(flags, "the 0/1 values", "To learn several labels, give --label-column for each.")
        keys = ("answer", "答案", *(names.PLAIN_LABEL if schema.kind == LabelKind.ENTITIES else ()))
        answers = [c for c in rest if c.key in keys or any(_rivals(c, y) for y in schema.labels)]
        tell(answers, "what may be the labels", "To learn them, give --label-column.")


def _rivals(column: Column, label: Column) -> bool:
    """Whether it has the label's classes, or else has classes and is named or placed like one."""
    is_named = column.key.endswith((*names.PLAIN_LABEL, *names.CLASS, "second", "secondary"))
    has_classes = column.profile.repeats and len({*map(names.key, column.values)} - {""}) > 1
    is_second = has_classes and not column.is_structured and (is_named or column.trails(label))
    return is_second or column.has_classes_of(label)
