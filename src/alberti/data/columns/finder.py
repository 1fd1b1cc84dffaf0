"""Which columns hold the text and the label. Where two are likely, the user is asked."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import filterfalse

from alberti.data.columns import names
from alberti.data.columns.column import LISTED, Column, describe
from alberti.data.columns.profile import Profile, mostly
from alberti.data.options import Request
from alberti.data.table import Question, Record, Row, Table, warn
from alberti.data.values import as_score, label_key, split_labels

Chosen = tuple[Column, ...]

LABEL_FILES = "labels in a file, as x_labels.txt beside x.txt, or a folder of texts for each label"
_ORDINAL = re.compile(r"\d+|[a-d]|first|second(ary)?|third|primary|main|other|additional")
_OPENERS = {"the", "a", "i", "my", "we", "it", "this", "how", "what", "please"}  # of sentences


class NoLabels(Question):
    """The table has texts, but nothing like a label."""


class Finder:
    def __init__(self, table: Table, sample: Sequence[Row], request: Request) -> None:
        self.table, self.sample, self.request = table, sample, request
        self.options, self.expected = request.options, request.expected
        self.columns = [Column(table, position, sample) for position in range(len(table.header))]
        self.tuples = table.format == "python" and not any(table.header)

    @property
    def listing(self) -> str:
        paths = [path for column in self.columns[:LISTED] for path in column.paths][:LISTED]
        inside = f" Inside them: {', '.join(paths)}." if paths else ""
        return f"Its columns: {describe(self.columns)}.{inside}"

    def records(self) -> Iterator[Record]:
        return map(self.table.record, self.sample)

    def adding(self, make: Callable[[Record], Record]) -> Table | None:
        """The table with the columns that `make` computes from a row, or None if it gives none."""
        made = dict.fromkeys(name for record in self.records() for name in make(record))
        return self.table.with_columns(made, make) if made else None

    def leave_out(self, reason: Callable[[Record], str | None]) -> None:
        """Give no example for the rows that have a reason. The sample must be the whole table."""
        for row in self.sample:
            if found := reason(self.table.record(row)):
                self.table.skipped[found].append(row.number)

    def question(self, message: str, kind: type[Question] = Question) -> Question:
        return kind(message, {str(column): column.values[:3] for column in self.columns[:LISTED]})

    def given(self) -> tuple[Chosen, Chosen]:
        """The texts and the labels that the options name."""
        texts = (self.lookup(name, "--text-column") for name in self.options.text_columns)
        wanted = self.options.label_column
        if self.request.may_be_pool:
            wanted = tuple(n for n in wanted if self._called(str(n)) or str(n).isdecimal())
        labels = (self.lookup(name, "--label-column") for name in wanted)
        return tuple(texts), tuple(dict.fromkeys(labels))

    def group(self) -> Column | None:
        given = self.options.group_column
        return self._with_role("group") if given is None else self.lookup(given, "--group-column")

    def texts_and_labels(self, *, labelled: bool) -> tuple[Chosen, Chosen]:
        """Options come first, then the format, the model's columns, names, and last the values."""
        name, group, (texts, labels) = self.table.name, self.group(), self.given()
        labels = labels or tuple(filter(None, [self._with_role("label")]))
        texts = texts or self._find_texts(labels, group, labelled)
        if labelled and not labels:
            labels = self._find_labels(texts, group)
        if twice := [column for column in texts if (*texts, *labels).count(column) > 1]:
            raise self.question(f"In {name}, {twice[0]} was chosen twice. {self.listing}")
        if len(texts) > 2 or self.expected.texts not in (None, len(texts)):
            takes = ("one text or a pair", "one text", "pairs of texts")[self.expected.texts or 0]
            problem = f"The model takes {takes}, but {name} gives {describe(texts)}"
            raise self.question(f"{problem}. Give --text-column once for each. {self.listing}")
        return texts, labels

    def lookup(self, wanted: str | int, option: str) -> Column:
        text = str(wanted).strip()
        found = [] if isinstance(wanted, int) else self._called(text)
        # pandas calls unnamed columns 0, 1, 2, which must not shift the user's numbers.
        if text.isdecimal() and len(text) < 9 and 1 <= int(text) <= len(self.columns):
            found = [self.columns[int(text) - 1]]
        if len(found) == 1:
            return found[0]
        numbers = " or ".join(str(column.position + 1) for column in found)
        problem = f"{self.table.name} has {'more than one' if found else 'no'} column {text!r}"
        remedy = f"Give {option} {numbers or 'a name, or a number from 1'}."
        raise self.question(f"{problem}. {self.listing} {remedy}")

    def named(self, keys: Iterable[str]) -> Column | None:
        """The column with the earliest of these names."""
        columns = {column.key: column for column in reversed(self.columns)}
        return next((columns[key] for key in keys if key in columns), None)

    def _with_role(self, role: str) -> Column | None:
        roles = self.table.roles
        return self.columns[roles.index(role)] if role in roles else None

    def _find_texts(self, labels: Chosen, group: Column | None, labelled: bool) -> Chosen:
        if self.table.roles:
            return tuple(filter(None, map(self._with_role, ("text", "pair"))))
        taken = (*labels, group)
        free = [c for c in self.columns if not (c in taken or c.is_overflow or c.is_guess)]
        if self.tuples and (texts := self._by_position(free, labelled and not labels)):
            return texts
        if self.expected.columns and (texts := self._hinted(self.expected.columns.text, free)):
            return texts

        pairs = [(self.columns[a], self.columns[b]) for a, b in names.pairs(self.table.header)]
        pairs = [pair for pair in pairs if not any(column.profile.numeric for column in pair)]
        if len(pairs) == 1 and all(column in free for column in pairs[0]):
            return pairs[0]
        likely = self._likely_texts(free, next(iter(labels or _named_labels(free)), None))
        is_pair = len(likely) == 2 and (self.expected.texts == 2 or self._is_unnamed_pair(*likely))
        if len(likely) == 1 or is_pair:
            return tuple(likely)
        problem = f"Which column of {self.table.name} is the text: {describe(likely, 'or')}?"
        if not likely:
            problem = f"No column of {self.table.name} looks like text. {self.listing}"
        if labelled and all(c in likely or c.profile.lists for c in self.columns):
            problem += " If each has the texts of one label, save them as rows of text and label."
        raise self.question(f"{problem} Name one with --text-column, or two for a pair of texts.")

    def _find_labels(self, texts: Sequence[Column], group: Column | None) -> Chosen:
        free = [column for column in self.columns if column not in (*texts, group)]
        if self.table.label_columns:
            free = [column for column in free if column.name in self.table.label_columns]
        if len(free) == 1 and (self.tuples or self.table.label_columns):
            return (free[0],)
        hint = (self.expected.columns and self.expected.columns.label) or ""
        if hinted := self._hinted([hint], free) or self._hinted(hint.split(", "), free):
            return hinted

        likely = self._candidates(free)
        likely += [c for c in free if c not in likely and _is_second(c, likely[0])]
        agree = all(column.mirrors(likely[0]) for column in likely[1:])
        shares = [c for c in _named_labels(free) or free if c.is_share and not c.is_guess]
        # Where blanks stand for 0, one column alone would give every row the same label.
        several = not agree or all(column.profile.distinct == 1 for column in likely)
        if several and set(likely) <= set(shares) and _are_one_label(shares):
            remedy = "To learn only some, give --label-column for each."
            warn(self.table.name, f"took each of {describe(shares)} for a label. {remedy}")
            return tuple(shares)
        if not agree:
            raise self.question(
                f"Which column of {self.table.name} is the label: {describe(likely, 'or')}? "
                "Say so with --label-column, once for each if they are to be learned together."
            )
        if likely[0].is_guess:
            warn(self.table.name, f"the only labels are in {likely[0]}, which may be a model's.")
        return (likely[0],)

    def _candidates(self, free: list[Column]) -> list[Column]:
        """A model's answers are among them only where no column is named or known as the label."""
        guesses = [column for column in free if column.is_guess]
        scores = ("score", "confidence") if guesses else ()
        own = [column for column in free if not column.is_guess and column.key not in scores]
        named, unnamed = _named_labels(own), self._likely_labels(own)
        known = [column for column in dict.fromkeys(named + unnamed) if self._has_known(column)]
        # Texts that are still to be labelled may well have a column of some other classes.
        if given := {*map(names.key, self.options.label_names)}:
            unnamed = [c for c in unnamed if c.key in given or c.is_structured]
        elif self.request.may_be_pool and any(self.table.header):
            unnamed = []
        elif any(column.key != names.SUGGESTED for column in guesses):
            unnamed = self._likely_labels(free)
        if likely := [column for column in named if column in known] or known or named or unnamed:
            return likely
        raise self._no_labels(free)

    def _no_labels(self, free: list[Column]) -> Question:
        others = [c.option for c in self._likely_labels(free) if c.key != names.SUGGESTED]
        listed = ", ".join([*others, *(path for c in free for path in c.paths)][:LISTED])
        option = f"--label-column one of {listed}" if listed else _option_that_splits(self.columns)
        place = LABEL_FILES if self.table.format == "lines" else "a column 'label'"
        remedy = option or f"it {place}, or `build` the labels' names with --label-names"
        problem = f"No column of {self.table.name} holds labels"
        return self.question(f"{problem}. {self.listing} Give {remedy}.", NoLabels)

    def _hinted(self, wanted: Sequence[str], free: list[Column]) -> Chosen:
        """The columns that a model was fitted on, if the table has them all."""
        found = [self._called(name) for name in wanted]
        usable = all(len(columns) == 1 and columns[0] in free for columns in found)
        return tuple(columns[0] for columns in found) if usable else ()

    def _called(self, name: str) -> list[Column]:
        for form in (str, str.casefold, names.key):
            found = [column for column in self.columns if form(column.name) == form(name) != ""]
            if found:
                return found
        return []

    def _by_position(self, free: list[Column], needs_label: bool) -> Chosen:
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
        if len(self.columns) == 1 and not (free and free[0].is_structured and free[0].paths):
            return [column for column in free if column.key not in names.PLAIN_LABEL]
        others = [column for column in free if column is not label]
        wordy = [c for c in others if c.profile.wordy and not (c.is_identifier or c.mirrors(label))]
        varied = [column for column in wordy if not column.profile.repeats]
        prose = [column for column in varied if column.profile.prose]
        named = _named(others, names.TEXT)
        # `Sentence #` only numbers the sentences.
        named = [c for c in named if not c.profile.numeric or c.key == "text"]
        if prose:  # only then can a column's values outweigh its name
            named = [column for column in named if column in wordy]
        if len(named) == 1 and named[0].key in names.PLAIN_TEXT:
            return named
        if likely := [column for column in others if column in named or column in prose]:
            return likely
        # A long text that is repeated is still likelier than the name of its author.
        if repeated := [column for column in wordy if column.profile.words >= 5]:
            return repeated + varied
        words = [c for c in others if c.profile.lists and c.key in names.WORD]
        return words or varied or [column for column in wordy if column.profile.prose] or wordy

    def _is_unnamed_pair(self, first: Column, second: Column) -> bool:
        """Without a header, two texts of like length side by side are a pair, as in LCQMC."""
        shorter, longer = sorted((first.profile.words, second.profile.words))
        alike = longer < 2 * shorter and second.position == first.position + 1
        if any(self.table.header) or self.expected.texts or not (alike and first.profile.prose):
            return False
        remedy = "To use only one, give --text-column."
        warn(self.table.name, f"took {first} and {second} for a pair of texts. {remedy}")
        return True

    def _likely_labels(self, free: list[Column]) -> list[Column]:
        likely = [c for c in free if c.profile.count and not c.is_identifier and _could_be_label(c)]
        # Each test may narrow the choice but not empty it. CoLA's sources are codes, and its
        # marks are mostly blank.
        for test in (
            lambda profile: profile.count * 2 > len(self.sample),
            lambda profile: not profile.codes,
            lambda profile: profile.distinct > 1,
        ):
            likely = [column for column in likely if test(column.profile)] or likely
        return likely

    def _has_known(self, column: Column) -> bool:
        known = {*map(label_key, (*self.expected.labels, *(given := self.options.label_names)))}
        if "0" in column.values and column.profile.distinct >= min(3, len(given)):
            known |= {*map(str, range(len(given)))}
        values = [value for value in column.values if value] if known else []
        return sum(label_key(value) in known for value in values) * 2 > len(values)


def _is_second(column: Column, label: Column) -> bool:
    """Whether it is named as `label2` is beside `label`, or gives rows a further class."""
    own, stem = ([*filterfalse(_ORDINAL.fullmatch, names.words(c.name))] for c in (column, label))
    differs = [a != b for a, b in zip(column.values, label.values, strict=True) if a]
    is_further = not column.is_guess and column.has_classes_of(label) and mostly(bool, differs)
    return is_further or bool(differs and stem and own == stem)


def _named(columns: Sequence[Column], vocabulary: frozenset[str]) -> list[Column]:
    return [c for c in columns if c.key in vocabulary or names.ends_in(c.name, vocabulary)]


def _named_labels(free: list[Column]) -> list[Column]:
    """A column `label` is the label even while it is empty."""
    named = _named(free, names.LABEL)
    named = [column for column in named if column.key in names.PLAIN_LABEL] or named
    return [column for column in named if column.profile.count] or named


def _are_one_label(columns: list[Column]) -> bool:
    """Whether they are flags, a few raters' shares, or sum to 1. Others may measure anything."""
    rows = zip(*(column.values for column in columns), strict=True)
    sums = [sum(as_score(cell) or 0 for cell in cells) for cells in rows if any(cells)]
    are_votes = all(c.is_flag or (c.profile.repeats and c.profile.distinct < 7) for c in columns)
    return len(columns) > 1 and (are_votes or mostly(lambda total: abs(total - 1) < 0.05, sums))


def _could_be_label(column: Column) -> bool:
    profile = column.profile
    if profile.repeats or profile.numeric or profile.lists:
        return True
    parts = [part for value in column.values for part in split_labels(value[:1000])]
    return (profile.count < 20 and not profile.prose) or Profile(parts).repeats


def _option_that_splits(columns: list[Column]) -> str:
    """The option that would part each line into a text and one of a few labels, if one would."""
    lines = [line for line in columns[0].values if line and len(columns) == 1]
    for mark in sorted(set(re.findall(r"[^\w\"']", "".join(lines[:1])))):
        rows = [line.split(mark, 1 if mark == " " else -1) for line in lines]
        for side in range(1 if mark == " " else 2) if {*map(len, rows)} == {2} else ():
            found = Profile(labels := [cells[side].lower() for cells in rows])
            are_few = found.repeats and found.distinct > 1 and found.singletons * 10 <= found.count
            are_words = not found.prose and mostly(names.key, labels)
            if are_few and are_words and len(_OPENERS & {*labels}) * 3 < found.distinct:
                return "--format label-first" if mark == " " else f"--delimiter '{mark}'"
    return ""
