"""One column of a table, judged by a sample of its rows."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from alberti.data.columns import names
from alberti.data.columns.profile import Profile, is_most, mostly
from alberti.data.examples.tags import join_words
from alberti.data.limits import MAX_TEXT
from alberti.data.table import Row, Table
from alberti.data.values import as_score, cell_text, inner_paths, plain, structure
from alberti.errors import DataError

LISTED = 30  # columns, or paths inside them, named in one message
_UNNAMED = re.compile(r"(Unnamed: \d+|_duplicated_\d+)?")  # in a file, in pandas and in polars


class Column:
    def __init__(self, table: Table, position: int, sample: Sequence[Row]) -> None:
        self.table, self.position, self.sample = table, position, sample
        self.name, self.key = table.header[position], names.key(table.header[position])
        self.option = self.name or str(position + 1)  # what an option would call it
        self.class_names = tuple(table.class_names.get(self.name, ()))

    def __str__(self) -> str:
        return repr(self.name[:60]) if self.name else f"column {self.position + 1}"

    def cell(self, row: Row) -> Any:
        value = plain(row.cells[self.position])
        return None if self.class_names and value == -1 else value  # Hugging Face's "no label"

    def string(self, row: Row) -> str:
        return cell_text(self.cell(row)).strip()

    @cached_property
    def values(self) -> list[str]:
        return [*map(self.string, self.sample)]

    @cached_property
    def profile(self) -> Profile:
        return Profile(self.values)

    @cached_property
    def is_structured(self) -> bool:
        """Whether it holds lists or objects. One text alone may well read `[1]`."""
        parsed = [structure(value) for value in self.values[:100] if value]
        count = sum(isinstance(value, list | dict) for value in parsed)
        return not self.table.roles and count > 1 and is_most(count, len(parsed))

    @property
    def paths(self) -> list[str]:
        """What can be named inside it."""
        filled = [value for value in self.values if len(value) > 2][:20]
        return list({path: None for value in filled for path in inner_paths(value, self.option)})

    @property
    def is_identifier(self) -> bool:
        unique_codes = self.profile.codes and not self.profile.repeats and self.profile.count > 5
        about_labels = not names.LABEL.isdisjoint(names.words(self.name))  # as `category_id` is
        named = names.ends_in(self.name, names.IDENTIFIER) and not about_labels
        return named or unique_codes or self.profile.serial or self.profile.dates

    @property
    def is_guess(self) -> bool:
        """Whether it holds a model's answers. The column "Suggestion" of a survey holds texts."""
        if not names.GUESS.search(" ".join(names.words(self.name))):
            return False
        return self.key == names.SUGGESTED or self.profile.repeats or not self.profile.wordy

    @cached_property
    def is_share(self) -> bool:
        """Whether it says of one label yes or no, or how likely it is."""
        shares = (score is not None and score <= 1 for score in map(as_score, set(self.values)))
        return any(self.values) and all(shares) and not self.is_identifier

    @property
    def is_flag(self) -> bool:
        return self.is_share and {0, 1}.issuperset(map(as_score, set(self.values)))

    @cached_property
    def is_overflow(self) -> bool:
        """Whether it lies past the last named column, and only a few rows reach it."""
        unnamed = [bool(_UNNAMED.fullmatch(name)) for name in self.table.header]
        outside = all(unnamed[self.position :]) and not all(unnamed)
        return outside and self.profile.count * 3 <= len(self.sample)

    def mirrors(self, other: "Column | None") -> bool:
        """Whether the two say the same thing in other words, as `label` and `label_text` do."""
        if other is None or not (self.profile.repeats or self.values == other.values):
            return False
        pairs = set(zip(self.values, other.values, strict=True))
        return len(pairs) == len(set(self.values)) == len(set(other.values))

    def trails(self, label: "Column") -> bool:
        """Whether it stands right after that label and is partly blank, as a second label does."""
        is_class = not label.key.endswith(("rating", "stars", *names.SCORE))
        return is_class and self.position == label.position + 1 and not mostly(bool, self.values)

    def has_classes_of(self, label: "Column") -> bool:
        """Whether it holds that label's classes. Numbers may well do so by chance."""
        is_class = set(() if label.is_share else label.values).__contains__
        is_telling = self.profile.wordy or (label.profile.repeats and self.trails(label))
        return is_telling and mostly(is_class, [*filter(None, self.values)])

    def text(self, row: Row) -> str:
        """A cell as a text for the model. A list of words is joined; other structures are not."""
        value = row.cells[self.position]
        if self.is_structured or not isinstance(value, str):
            value = structure(value)
        if isinstance(value, list) and all(isinstance(v, str) and v.count(" ") < 2 for v in value):
            value = join_words(value)[0]
        if isinstance(value, list | dict):
            first = [] if "." in self.option else [f"{self.option}.0"]  # A path gathers its list.
            paths = ", ".join([*inner_paths(value, self.option)][:LISTED] or first)
            remedy = f"Give --text-column one of {paths}." if paths else "Name another column."
            problem = f"{self} holds {cell_text(value):.60}, which is not a text"
            raise DataError(f"{self.table.name}, row {row.number}: {problem}. {remedy}")
        if len(text := cell_text(value)) > MAX_TEXT:
            problem = f"has a text of {len(text):,} characters, and the limit is {MAX_TEXT:,}"
            raise DataError(f"{self.table.name}, row {row.number} {problem}. Shorten or split it.")
        return "" if text.isspace() else text


def describe(columns: Sequence[Column], conjunction: str = "and") -> str:
    """Columns by name or, if they have none, by number with a value to know them by."""
    items = []
    for column in columns[:LISTED]:
        value = "" if column.name else next(filter(None, column.values), "")
        shown = f"{value[:30]}…" if len(value) > 30 else value
        items.append(f"{column} ({shown!r})" if shown else str(column))
    if len(columns) > LISTED:
        items.append(f"{len(columns) - LISTED:,} more")
    return f" {conjunction} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]])) or "none"
