"""JSON with a limit on nesting: single values, JSON Lines, and arrays as a stream.

Streaming libraries refuse the NaN that Python writes for a missing value, so `json` does the work.
"""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from alberti.data.formats.decoding import TextStream
from alberti.data.limits import MAX_DOCUMENT, MAX_NESTING, MAX_ROW
from alberti.errors import DataError

_DECODER = json.JSONDecoder(strict=False)  # People leave real tabs in strings.
_NEXT_VALUE = re.compile(r"[^\s,]")


def parse_json(text: str, name: str, line: int = 1) -> Any:
    """Parse one value, which begins at `line` of the file called `name`."""
    try:
        value = _DECODER.decode(text)
        _check_nesting(value)
    except (ValueError, RecursionError) as error:
        raise _refusal(error, name, line) from None
    return value


def json_lines(text: TextStream) -> Iterator[tuple[int, Any]]:
    """Yield the value on each line, with the number of the line."""
    for number, line in enumerate(text.lines(), 1):
        # Files that were joined keep their marks, and lines cut from an array their commas.
        line = line.strip().removeprefix("\ufeff").removesuffix(",")
        if line and not line.startswith(("```", "//")):  # a code fence or a comment
            yield number, parse_json(line, text.name, number)


def json_values(text: TextStream) -> Iterator[tuple[int, Any]]:
    """Yield the numbered items of an array, or else the values that follow one another."""
    blocks = itertools.chain(text.blocks, " ")  # The space shows that the last value is whole.
    window, line = next(blocks), 1  # the text in view, and the line at which it begins
    is_array, numbers = window.lstrip().startswith("["), itertools.count(1)
    start, limit = (window.index("[") + 1, MAX_ROW) if is_array else (0, MAX_DOCUMENT)
    while True:
        start = found.start() if (found := _NEXT_VALUE.search(window, start)) else len(window)
        try:
            value, end = _DECODER.raw_decode(window, start)
            _check_nesting(value)
            if end < len(window):  # Otherwise a number may go on in the next block.
                yield next(numbers), value
                start = end
                continue
        except (ValueError, RecursionError) as error:
            refusal = _refusal(error, text.name, line)
        line, window, start = line + window.count("\n", 0, start), window[start:], 0
        if (size := len(window)) > limit:
            raise DataError(
                f"{text.name}, line {line} begins a value that is not valid JSON or is longer "
                f"than the limit of {limit:,} characters. Mend or split it."
            )
        # The window doubles, so that parsing a long value again and again takes linear time.
        while len(window) <= 2 * size and (block := next(blocks, None)) is not None:
            window += block
        if len(window) == size:
            if window.strip() == ("]" if is_array else ""):
                return
            raise refusal


def _check_nesting(value: Any, depth: int = 0) -> None:
    if depth >= MAX_NESTING:
        raise RecursionError
    for item in value.values() if type(value) is dict else value if type(value) is list else ():
        if isinstance(item, list | dict):
            _check_nesting(item, depth + 1)


def _refusal(error: Exception, name: str, line: int) -> DataError:
    if isinstance(error, RecursionError):
        return DataError(f"{name} nests deeper than the limit of {MAX_NESTING} levels. Flatten it.")
    cause = getattr(error, "msg", "a number has too many digits").lower().removesuffix(" at")
    line += getattr(error, "lineno", 1) - 1
    return DataError(f"{name}, line {line} is not valid JSON: {cause}. Mend it.")
