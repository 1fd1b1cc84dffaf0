"""Single cells: as text, as a number, as a list or an object."""

import ast
import json
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_PRINTED_ARRAY = re.compile(rf"\[\s*(?:(?:{_QUOTED.pattern}|\d[\d.]*+)\s*+)++\]")  # has no commas
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))\.0+")  # 1.0 is 1, but 007 is not 7, nor 1.10 1.1
_NAN = re.compile(r"(?<=[\[ ])nan(?=[,\]])")  # in a list that pandas printed
_SCALAR = re.compile(r"\b(?:np|numpy)\.(?:(True|False)_|\w+\(([^()]*)\))")  # as NumPy 2 prints one
_STRING = re.compile(r"""(?:np\.\w+\(b?|b)(['"])(.*)\1\)?""")  # np.str_('a'), or Python's b'a'
_ARRAY = re.compile(r"(?s)(?:array|tensor|\w+(?=\([\[{]))\(([\[{].*[\]}]|[\d.]+)(, \w+=[^()]*)?\)")
_SEQUENCE = re.compile(r"(?:WrappedArray|ArraySeq|ArrayBuffer|List)\((.*)\)")  # as Spark prints one
# A list as R prints it, and an empty one as R or Python does.
_VECTOR = re.compile(r'(?:c|list|set|frozenset)\(("(?s:.*)"|[\d.]+, ?[\d., ]+|)\)|character\(0\)')
_FULL_STOP = re.compile(r"(?<=[^\W\d]{2})[.。]$")  # after a word, not in "U.S."
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))
FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")  # how a cell that a spreadsheet runs begins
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
    """A cell as a list or a dict, if it is one, or spells one as JSON, Python or NumPy do."""
    value = plain(value)
    if isinstance(value, str) and value[:1] + value[-1:] in ("[]", "{}", "()"):
        for parse in (json.loads, _python_literal):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                if isinstance(parsed := plain(parse(value)), list | tuple | dict):
                    value = parsed
                    break
    return list(value) if isinstance(value, tuple) else value


def _python_literal(text: str) -> Any:
    if len(text) >= _LONGEST_LITERAL:
        return None
    if _PRINTED_ARRAY.fullmatch(text := without_types(text)):
        return [*map(ast.literal_eval, _QUOTED.findall(text))] or text[1:-1].split()
    is_range = re.fullmatch(r"\([^'\",][^,]*(,[^,]+)?\)", text)  # as "(1,5)" is, and "(1,)" is not
    return None if is_range else ast.literal_eval(_NAN.sub("None", text))


def without_types(text: str) -> str:
    """`[np.int64(1)]`, `tensor([1])` and `frozenset({1})` as bare lists, and R's `c(1, 2)` too."""
    if sequence := _SEQUENCE.fullmatch(text):
        return cell_text([*filter(None, sequence[1].split(", "))])
    if vector := _VECTOR.fullmatch(text):
        return f"[{vector[1] or ''}]"
    if string := _STRING.fullmatch(text):
        return string[2]
    return _SCALAR.sub(r"\1\2", array[1] if (array := _ARRAY.fullmatch(text)) else text)


def listed(value: Any) -> list[Any]:
    """The items of a list. Any other value is one item, and an empty cell is none."""
    value = structure(value)
    return value if isinstance(value, list) else [] if value in (None, "") else [value]


def item_text(item: Any) -> str:
    """An option or a token, which some tools wrap in an object."""
    return cell_text(item.get("text") if isinstance(item, Mapping) else item)


def at_path(value: Any, path: str) -> Any:
    """The part at a path such as `meta.tags.0`. A name after a list is taken from each item."""
    value = structure(value)
    if not path:
        return value
    step, _, rest = path.partition(".")
    if isinstance(value, Mapping):
        return at_path(value.get(step), rest)
    if not isinstance(value, list):
        return None
    if step.isdecimal():
        return at_path(value[int(step)], rest) if int(step) < len(value) else None
    parts = [part for item in value if (part := at_path(item, path)) is not None]
    return [item for part in parts for item in (part if isinstance(part, list) else [part])]


def inner_paths(value: Any, path: str) -> Iterator[str]:
    """The dotted paths to the plain values inside the objects of a cell."""
    for item in listed(value)[:3]:
        for key, part in item.items() if isinstance(item, Mapping) else ():
            yield from list(inner_paths(part, f"{path}.{key}")) or [f"{path}.{key}"]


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


def split_words(line: str) -> list[str]:
    """Only ASCII blanks separate: a word may well be a no-break or a zero-width space."""
    return re.findall(r"[^ \t\r\n]+", line)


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
    items = structure(value.strip())
    return [*map(cell_text, items)] if isinstance(items, list) else None


def label_key(label: str) -> str:
    """What two spellings of one label have in common."""
    label = unicodedata.normalize("NFKC", label).translate(_INVISIBLE).replace("−", "-")
    label = _FULL_STOP.sub("", " ".join(label.casefold().split()))
    return whole[1] if (whole := _WHOLE.fullmatch(label)) else label


def whole_number(value: Any) -> int | None:
    text = label_key(cell_text(value)[:30])
    return int(text) if len(text) < 12 and text.removeprefix("-").isdecimal() else None


def label_number(label: str) -> int | None:
    """The number of a label that has no name. transformers calls such a one `LABEL_0`."""
    return whole_number(label.removeprefix("LABEL_"))


def as_score(value: str) -> float | None:
    """A yes as 1 and a no as 0; a share or a count as itself; and None for anything else."""
    key = label_key(value[:10])
    if key in ("true", "yes", "y", "x", "✓", "是", "√"):
        return 1
    number = 0 if key in ("false", "no", "n", "否", "") else parse_number(value)
    return None if number is None or number < 0 else number
