"""Which columns hold the text and the label. Where two are likely, the user is asked."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from alberti.data.columns import names
from alberti.data.columns.profile import Profile
from alberti.data.examples.labels import label_key
from alberti.data.options import Expected, ReadOptions
from alberti.data.table import Row, Table
from alberti.data.values import cell_text, split_labels
from alberti.errors import DataError

log = logging.getLogger("alberti")

_LISTED = 30  # columns named in one message


class NoLabels(DataError):
    """The table has texts, but nothing like a label."""


@dataclass(eq=False)
class Column:
    position: int
    name: str
    sample: Sequence[Row]

    def __str__(self) -> str:
        return repr(self.name[:60]) if self.name else f"column {self.position + 1}"

    @cached_property
    def values(self) -> list[str]:
        return [cell_text(row.cells[self.position]).strip() for row in self.sample]

    @cached_property
    def profile(self) -> Profile:
        return Profile.of(self.values)

    @property
    def is_about_labels(self) -> bool:
        """Whether it has a name like `category_id` or `Class Index`."""
        return not names.LABEL.isdisjoint(names.words(self.name))

    @property
    def is_identifier(self) -> bool:
        unique_codes = self.profile.codes and not self.profile.repeats and self.profile.count > 5
        named = names.ends_in(self.name, names.IDENTIFIER) and not self.is_about_labels
        return named or unique_codes or self.profile.serial or self.profile.dates

    def mirrors(self, other: "Column | None") -> bool:
        """Whether the two say the same thing in other words, as `label` and `label_text` do."""
        if other is None or not (self.profile.repeats or self.values == other.values):
            return False
        pairs = set(zip(self.values, other.values, strict=True))
        return len(pairs) == len(set(self.values)) == len(set(other.values))


@dataclass(frozen=True)
class Layout:
    texts: tuple[Column, ...]
    label: Column | None
    group: Column | None


def find_layout(
    table: Table, sample: Sequence[Row], options: ReadOptions, expected: Expected, *, labelled: bool
) -> Layout:
    """Options come first, then the format, the model's columns, names, and last the values."""
    finder = Finder(table, sample, expected)
    texts = tuple(finder.lookup(column, "--text-column") for column in options.text_columns)
    label, group = finder.with_role("label"), finder.with_role("group")
    if options.label_column is not None:
        label = finder.lookup(options.label_column, "--label-column")
    if options.group_column is not None:
        group = finder.lookup(options.group_column, "--group-column")

    if not texts:
        texts = finder.find_texts(label, group, labelled)
    if labelled and label is None:
        label = finder.find_label(texts, group)
    if len(texts) > 2:
        raise DataError("Give --text-column once for a text, or twice for a pair of texts.")
    if label in texts or len(set(texts)) < len(texts):
        raise DataError(
            f"In {table.name}, {label if label in texts else texts[0]} was chosen twice. "
            f"Give --text-column and --label-column different columns. {finder.listing}"
        )
    if expected.texts not in (None, len(texts)):
        takes, remedy = ("pairs of texts", "twice") if expected.texts == 2 else ("one text", "once")
        raise DataError(
            f"The model takes {takes}, but {table.name} gives {' and '.join(map(str, texts))}. "
            f"Give --text-column {remedy}. {finder.listing}"
        )
    return Layout(texts, label, group)


class Finder:
    def __init__(self, table: Table, sample: Sequence[Row], expected: Expected) -> None:
        self.table, self.expected = table, expected
        self.columns = [Column(at, name, sample) for at, name in enumerate(table.header)]
        self.rows = len(sample)
        self.tuples = table.format == "python" and not any(table.header)

    @property
    def listing(self) -> str:
        return f"Its columns: {_describe(self.columns)}."

    def lookup(self, wanted: str | int, option: str) -> Column:
        text = str(wanted).strip()
        found = [] if isinstance(wanted, int) else self._called(text)
        # pandas calls unnamed columns 0, 1, 2, which must not shift the user's numbers.
        if text.isdecimal() and len(text) < 9 and 1 <= int(text) <= len(self.columns):
            found = [self.columns[int(text) - 1]]
        if len(found) > 1:
            numbers = " or ".join(str(column.position + 1) for column in found)
            raise DataError(
                f"{self.table.name} has several columns called {text!r}. Give {option} {numbers}."
            )
        if not found:
            raise DataError(
                f"{self.table.name} has no column {text!r}. {self.listing} "
                f"Give {option} a name, or a number from 1."
            )
        return found[0]

    def named(self, keys: Iterable[str]) -> Column | None:
        """The column with the earliest of these names."""
        columns = {names.key(column.name): column for column in reversed(self.columns)}
        return next((columns[key] for key in keys if key in columns), None)

    def with_role(self, role: str) -> Column | None:
        roles = self.table.roles
        return self.columns[roles.index(role)] if role in roles else None

    def find_texts(
        self, label: Column | None, group: Column | None, labelled: bool
    ) -> tuple[Column, ...]:
        if self.table.roles:
            return tuple(filter(None, map(self.with_role, ("text", "pair"))))
        free = [column for column in self.columns if column not in (label, group)]
        if self.tuples and (texts := self._by_position(free, labelled and label is None)):
            return texts
        if self.expected.columns and self.expected.columns.text:
            hinted = [self._called(name) for name in self.expected.columns.text]
            if all(len(found) == 1 and found[0] in free for found in hinted):
                return tuple(found[0] for found in hinted)

        pairs = [(self.columns[a], self.columns[b]) for a, b in names.pairs(self.table.header)]
        pairs = [pair for pair in pairs if not any(column.profile.numeric for column in pair)]
        if len(pairs) == 1 and all(column in free for column in pairs[0]):
            return pairs[0]
        likely = self._likely_texts(free, label or next(iter(self._named_labels(free)), None))
        if len(likely) == 1:
            return (likely[0],)
        if len(likely) == 2 and (self.expected.texts == 2 or self._is_unnamed_pair(*likely)):
            return tuple(likely)
        if likely:
            raise DataError(
                f"Which column of {self.table.name} is the text: {_describe(likely, 'or')}? "
                "Say so with --text-column, or give it twice for a pair of texts."
            )
        raise DataError(
            f"No column of {self.table.name} looks like text. {self.listing} "
            "Choose one with --text-column."
        )

    def find_label(self, texts: Sequence[Column], group: Column | None) -> Column:
        free = [column for column in self.columns if column not in (*texts, group)]
        if self.tuples and len(free) == 1:
            return free[0]
        if self.expected.columns and self.expected.columns.label:
            hinted = self._called(self.expected.columns.label)
            if len(hinted) == 1 and hinted[0] in free:
                return hinted[0]

        named = self._named_labels(free)
        unnamed = self._likely_labels(free)
        known = [column for column in dict.fromkeys(named + unnamed) if self._has_known(column)]
        likely = [column for column in named if column in known] or known or named or unnamed
        if likely and all(column.mirrors(likely[0]) for column in likely[1:]):
            return likely[0]
        if likely:
            raise DataError(
                f"Which column of {self.table.name} is the label: {_describe(likely, 'or')}? "
                "Say so with --label-column."
            )
        remedy = (
            "Choose one with --label-column."
            if len(self.columns) > 1
            else "Add a column of labels or, if there is one, name the separator with --delimiter."
        )
        raise NoLabels(f"No column of {self.table.name} holds labels. {self.listing} {remedy}")

    def _called(self, name: str) -> list[Column]:
        for form in (str, str.casefold, names.key):
            found = [column for column in self.columns if form(column.name) == form(name) != ""]
            if found:
                return found
        return []

    def _by_position(self, free: list[Column], needs_label: bool) -> tuple[Column, ...]:
        """Tuples are (text, label) or (text, pair, label), unless their values deny it."""
        count = len(free) - needs_label
        if not needs_label and self.expected.texts:
            count = self.expected.texts
        elif not needs_label and count > 1 and not free[-1].profile.prose:
            count -= 1
        texts, rest = free[:count], free[count:]
        swapped = any(column.profile.prose and not column.profile.repeats for column in rest)
        doubtful = swapped or any(column.profile.numeric for column in texts)
        return () if count > 2 or len(rest) > 1 or doubtful else tuple(texts)

    def _likely_texts(self, free: list[Column], label: Column | None) -> list[Column]:
        if len(self.columns) == 1:
            return [column for column in free if names.key(column.name) not in names.PLAIN_LABEL]
        others = [column for column in free if column is not label]
        wordy = [
            column
            for column in others
            if column.profile.wordy and not column.is_identifier and not column.mirrors(label)
        ]
        varied = [column for column in wordy if not column.profile.repeats]
        prose = [column for column in varied if column.profile.prose]
        named = _named(others, names.TEXT)
        if prose:  # only then can a column's values outweigh its name
            named = [column for column in named if column in wordy]
        if len(named) == 1 and names.key(named[0].name) in names.PLAIN_TEXT:
            return named
        if likely := [column for column in others if column in named or column in prose]:
            return likely
        # A long text that is repeated is still likelier than the name of its author.
        if repeated := [column for column in wordy if column.profile.words >= 5]:
            return repeated + varied
        return varied or [column for column in wordy if column.profile.prose] or wordy

    def _is_unnamed_pair(self, first: Column, second: Column) -> bool:
        """Without a header, two texts of like length side by side are a pair, as in LCQMC."""
        shorter, longer = sorted((first.profile.words, second.profile.words))
        alike = longer < 2 * shorter and second.position == first.position + 1
        if any(self.table.header) or self.expected.texts or not (alike and first.profile.prose):
            return False
        log.warning(
            f"{self.table.name}: took {first} and {second} for a pair of texts. "
            "To use only one, give --text-column."
        )
        return True

    def _named_labels(self, free: list[Column]) -> list[Column]:
        named = _named(free, names.LABEL)
        named = [column for column in named if column.profile.count] or named
        return [column for column in named if names.key(column.name) in names.PLAIN_LABEL] or named

    def _likely_labels(self, free: list[Column]) -> list[Column]:
        filled = [column for column in free if column.profile.count and not column.is_identifier]
        likely = [
            column
            for column in filled
            if column.profile.repeats
            or column.profile.numeric
            or column.profile.lists
            or (column.profile.count < 20 and not column.profile.prose)
            or _repeats_in_parts(column)
        ]
        # Each test may narrow the choice but not empty it. CoLA's sources are codes, and its
        # marks are mostly blank.
        for test in (
            lambda profile: profile.count * 2 > self.rows,
            lambda profile: not profile.codes,
            lambda profile: profile.distinct > 1,
        ):
            likely = [column for column in likely if test(column.profile)] or likely
        return likely

    def _has_known(self, column: Column) -> bool:
        known = set(map(label_key, self.expected.labels))
        values = [value for value in column.values if value] if known else []
        return sum(label_key(value) in known for value in values) * 2 > len(values)


def _named(columns: Sequence[Column], vocabulary: frozenset[str]) -> list[Column]:
    return [
        column
        for column in columns
        if names.key(column.name) in vocabulary or names.ends_in(column.name, vocabulary)
    ]


def _repeats_in_parts(column: Column) -> bool:
    parts = [part for value in column.values for part in split_labels(value[:1000])]
    return Profile.of(parts).repeats


def _describe(columns: Sequence[Column], conjunction: str = "and") -> str:
    """Columns by name or, if they have none, by number with a value to know them by."""
    items = []
    for column in columns[:_LISTED]:
        value = "" if column.name else next(filter(None, column.values), "")
        shown = value[:30] + "…" * (len(value) > 30)
        items.append(f"{column} ({shown!r})" if shown else str(column))
    if len(columns) > _LISTED:
        items.append(f"{len(columns) - _LISTED:,} more")
    return f" {conjunction} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]])) or "none"
