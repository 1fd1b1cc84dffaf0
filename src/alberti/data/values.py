"""Single cells: as text, as a number, as a list of labels."""

import ast
import json
import math
import re
import unicodedata
from contextlib import suppress
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_LONGEST_NUMBER = 64
_LONGEST_LITERAL = 100_000


def cell_text(value: Any) -> str:
    """A cell as a person would type it. Only a missing value is empty: "NA" is a word."""
    if isinstance(value, str):
        return value if value.isascii() else without_surrogates(value)
    value = plain(value)
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))  # spreadsheets and pandas hold whole numbers as floats
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace")
    if isinstance(value, list | tuple | dict):
        return without_surrogates(json.dumps(value, ensure_ascii=False, default=cell_text))
    return without_surrogates(str(value))


def plain(value: Any) -> Any:
    """Python's own type for a NumPy value, and None for every way of saying "missing"."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, float) and math.isnan(value):
        return None
    return None if type(value).__name__ in ("NAType", "NaTType") else value


def structure(value: Any) -> Any:
    """A cell as a list or a dict, if it is one, or spells one as JSON or as Python prints it."""
    value = plain(value)
    if isinstance(value, str) and value[:1] + value[-1:] in ("[]", "{}"):
        for parse in (json.loads, ast.literal_eval)[: 1 + (len(value) < _LONGEST_LITERAL)]:
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return plain(parse(value))
    return list(value) if isinstance(value, tuple) else value


def without_surrogates(text: str) -> str:
    """Replace halves of characters, which JSON allows and neither UTF-8 nor a tokenizer does."""
    if not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def parse_number(value: str) -> float | None:
    """A finite number with a decimal point or a decimal comma, or else None."""
    value = value.strip()
    if len(value) > _LONGEST_NUMBER:
        return None
    if not value.isascii():
        value = unicodedata.normalize("NFKC", value).replace("−", "-")
    if not _NUMBER.fullmatch(value):
        return None
    number = float(value.replace(",", "."))
    return number if math.isfinite(number) else None


def split_labels(value: str) -> list[str]:
    """The distinct labels in a cell such as `4,27`, `a|b`, `a;b`, `["a", "b"]` or `['a']`."""
    parts = listed_labels(value)
    if parts is None:
        # One separator a cell, and the comma last, since names of labels may hold commas.
        separator = next((mark for mark in "|;；，、" if mark in value), ",")
        parts = value.split(separator)
    return list(dict.fromkeys(filter(None, map(str.strip, parts))))


def listed_labels(value: str) -> list[str] | None:
    """The items of a list in brackets, or None if the cell is not one."""
    value = value.strip()
    if not (value.startswith("[") and value.endswith("]")):
        return None
    try:
        return [cell_text(item) for item in json.loads(value)]
    except (ValueError, RecursionError):
        # pandas writes lists as Python prints them, and arrays without the commas.
        quoted = re.findall(r"'([^']*)'|\"([^\"]*)\"", value)
        if quoted:
            return [single or double for single, double in quoted]
        numbers = value[1:-1].split()
        return numbers if all(map(str.isdigit, numbers)) else None
