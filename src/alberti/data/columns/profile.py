"""What the values of a column look like."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from alberti.data.values import listed_labels, parse_number

_START = 300  # characters of a cell that are enough to judge it
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")  # Thai, Japanese, Chinese
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"([a-z]{{3,9}},? )?(\d{{1,4}}[-/.年]\d{{1,2}}[-/.月]\d{{1,4}}日?|\d{{1,2}}:\d\d"
    rf"|\d{{1,2}}(st|nd|rd|th|\.)?[- ]{_MONTH},?[- ]\d{{2,4}}|{_MONTH} \d{{1,2}}(st|nd|rd|th)?,?)"
    r"([\d\s:.,+\-tz]|[ap]m|utc|gmt|at)*",
    re.IGNORECASE,
)
_CODE = re.compile(r"(?=.*\d)[A-Za-z0-9_\-#:/.]+|\S+@\S+|https?://\S+|[A-Za-z]+ #?\d+")
_NUMBERS = re.compile(r"\d+([,;| ] ?\d+)*")


def count_words(text: str) -> float:
    text = text[:_START]
    return max(len(text.split()), len(_UNSPACED.findall(text)) / 1.5)


def is_most(part: int, total: int) -> bool:
    """Nine in ten; or, among a handful, all but one."""
    return total > 0 and total - part <= max(total // 10, total >= 6)


@dataclass(frozen=True)
class Profile:
    count: int  # of cells that are not empty
    distinct: int
    singletons: int  # values that come once
    words: float  # in a cell, on average
    numeric: bool
    dates: bool
    codes: bool  # like "gj04", "T-1042" or an address on the web
    lists: bool
    trees: bool  # parses in brackets, or JSON objects
    serial: bool  # whole numbers that only rise, or tokens of one length that never repeat

    @classmethod
    def of(cls, cells: Sequence[str]) -> "Profile":
        values = [value for cell in cells if (value := cell.strip())]
        counts = Counter(map(str.casefold, values))
        some = [value[:_START] for value in values[:: len(values) // 100 + 1]]

        def mostly(test: Callable[[str], object]) -> bool:
            return is_most(sum(bool(test(value)) for value in some), len(some))

        numeric = mostly(lambda value: parse_number(value) is not None)
        return cls(
            count=len(values),
            distinct=len(counts),
            singletons=sum(count == 1 for count in counts.values()),
            words=sum(map(count_words, some)) / max(1, len(some)),
            numeric=numeric,
            dates=mostly(_DATE.fullmatch),
            codes=not numeric and mostly(_CODE.fullmatch),
            lists=mostly(_is_list),
            trees=mostly(lambda value: value.startswith(("( ", "(ROOT", '{"', "{'", "[{"))),
            serial=len(counts) == len(values) >= 4 and _is_serial(some, numeric),
        )

    @property
    def repeats(self) -> bool:
        """Whether values come again and again, as labels do."""
        return self.count >= 3 and self.distinct * 3 <= self.count * 2

    @property
    def wordy(self) -> bool:
        """Whether these are words at all, rather than numbers, dates, ids or structures."""
        other = self.numeric, self.dates, self.codes, self.lists, self.trees, self.serial
        return self.count > 0 and not any(other)

    @property
    def prose(self) -> bool:
        return self.wordy and self.words >= 2.5


def _is_list(value: str) -> bool:
    cut = len(value) == _START and value.startswith(('["', "['", "[["))
    return cut or bool(_NUMBERS.fullmatch(value)) or listed_labels(value) is not None


def _is_serial(values: Sequence[str], numeric: bool) -> bool:
    if not numeric:
        tokens = all(value.isascii() and value.isalnum() for value in values)
        return tokens and len(set(map(len, values))) == 1 and len(values[0]) > 5
    if not all(map(str.isdecimal, values)):
        return False
    rising = all(int(first) < int(second) for first, second in itertools.pairwise(values))
    return rising or min(map(len, values)) > 4
