"""What the values of a column look like."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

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


def mostly(test: Callable[[Any], object], items: Sequence[Any]) -> bool:
    return is_most(sum(bool(test(item)) for item in items), len(items))


class Profile:
    def __init__(self, cells: Sequence[str]) -> None:
        values = [value for cell in cells if (value := cell.strip())]
        counts = Counter(map(str.casefold, values))
        some = [value[:_START] for value in values[:: len(values) // 100 + 1]]
        self.count, self.distinct = len(values), len(counts)  # of cells that are not empty
        self.singletons = sum(count == 1 for count in counts.values())  # values that come once
        self.repeats = self.count >= 3 and self.distinct * 3 <= self.count * 2  # as labels do
        self.words = sum(map(count_words, some)) / max(1, len(some))  # in a cell, on average
        self.numeric = mostly(lambda value: parse_number(value) is not None, some)
        self.dates, self.lists = mostly(_DATE.fullmatch, some), mostly(_is_list, some)
        self.codes = not self.numeric and mostly(_CODE.fullmatch, some)  # like "T-1042" or a URL
        self.serial = self.distinct == self.count >= 4 and _is_serial(some, self.numeric)
        trees = mostly(lambda value: value.startswith(("( ", "(ROOT", '{"', "{'", "[{")), some)
        other = self.numeric, self.dates, self.codes, self.lists, self.serial, trees
        self.wordy = self.count > 0 and not any(other)
        self.prose = self.wordy and self.words >= 2.5
        self.is_free_text = self.prose and self.words >= 4 and not self.repeats


def _is_list(value: str) -> bool:
    cut = len(value) == _START and value.startswith(('["', "['", "[["))
    return cut or bool(_NUMBERS.fullmatch(value)) or listed_labels(value) is not None


def _is_serial(values: Sequence[str], numeric: bool) -> bool:
    """Whole numbers that only rise, or tokens of one length."""
    if not numeric:
        tokens = all(value.isascii() and value.isalnum() for value in values)
        return tokens and len(set(map(len, values))) == 1 and len(values[0]) > 5
    if not all(map(str.isdecimal, values)):
        return False
    rising = all(int(first) < int(second) for first, second in itertools.pairwise(values))
    return rising or min(map(len, values)) > 4
