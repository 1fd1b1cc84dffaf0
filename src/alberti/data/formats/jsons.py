"""JSON with a limit on nesting: whole documents, JSON Lines, and arrays as a stream."""

import json
import re
from collections.abc import Iterator
from typing import Any

from alberti.data.formats.decoding import TextStream
from alberti.data.limits import MAX_DOCUMENT, MAX_NESTING, MAX_ROW
from alberti.errors import DataError

_DECODER = json.JSONDecoder(strict=False)  # people leave real tabs in strings
_NOT_SPACE = re.compile(r"\S")


def parse_json(text: str, name: str, line: int = 1) -> Any:
    """Parse one value, which begins at `line` of the file called `name`."""
    try:
        value = _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise _refusal(error, name, line) from None
    if text.count("[") + text.count("{") > MAX_NESTING and _depth_exceeds(value):
        raise _too_deep(name, line)
    return value


def json_lines(text: TextStream) -> Iterator[tuple[int, Any]]:
    """Yield the value on each line, with the number of the line."""
    for number, line in enumerate(text.lines(), 1):
        # Files that were joined keep their marks, and lines cut from an array their commas.
        if line := line.strip().removeprefix("\ufeff").removesuffix(","):
            yield number, parse_json(line, text.name, number)


def json_values(text: TextStream) -> Iterator[Any]:
    """Yield the items of an array one at a time, or else the values that follow one another."""
    scanner = _Scanner(text)
    if not scanner.skip("["):
        while scanner.next_character():
            yield scanner.value(MAX_DOCUMENT)
        return
    while not scanner.skip("]"):
        yield scanner.value(MAX_ROW)
        if not scanner.skip(",") and scanner.next_character() != "]":
            raise scanner.unexpected("a comma or the end of the array")
    if scanner.next_character():
        raise scanner.unexpected("nothing after the array")


class _Scanner:
    """A window that moves over the text, so that memory follows the largest value."""

    def __init__(self, text: TextStream) -> None:
        self._name, self._blocks = text.name, text.blocks
        self._window, self._position = "", 0
        self._line = 1  # at which the window begins

    def next_character(self) -> str:
        """Move past white space and return what follows it, which is "" at the end."""
        while not (found := _NOT_SPACE.search(self._window, self._position)):
            self._position = len(self._window)
            if not self._extend():
                return ""
        self._position = found.start()
        return found[0]

    def skip(self, character: str) -> bool:
        found = self.next_character() == character
        self._position += found
        return found

    def value(self, limit: int) -> Any:
        self.next_character()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._window, self._position)
            except json.JSONDecodeError as error:
                if len(self._window) - self._position > limit:
                    raise DataError(
                        f"{self._name}, line {self._here()} begins a value that is not valid JSON "
                        f"or is longer than the limit of {limit:,} characters. Mend or split it."
                    ) from None
                if not self._extend():
                    raise _refusal(error, self._name, self._line) from None
            except (ValueError, RecursionError) as error:
                raise _refusal(error, self._name, self._here()) from None
            else:
                if end == len(self._window) and self._extend():
                    continue  # a number may go on in the next block
                if _depth_exceeds(value):
                    raise _too_deep(self._name, self._here())
                self._position = end
                return value

    def unexpected(self, wanted: str) -> DataError:
        return _invalid(self._name, self._here(), f"expecting {wanted}")

    def _here(self) -> int:
        return self._line + self._window.count("\n", 0, self._position)

    def _extend(self) -> bool:
        """At least double what is left, so that parsing it again and again stays linear."""
        rest, blocks, size = self._window[self._position :], [], 0
        for block in self._blocks:
            blocks.append(block)
            if (size := size + len(block)) > len(rest):
                break
        if size:
            self._line, self._window, self._position = self._here(), "".join([rest, *blocks]), 0
        return size > 0


def _depth_exceeds(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        nested = [item for item in level if isinstance(item, list | dict)]
        if not nested:
            return False
        level = [
            child for item in nested for child in (item.values() if type(item) is dict else item)
        ]
    return True


def _refusal(error: Exception, name: str, line: int) -> DataError:
    if isinstance(error, RecursionError):
        return _too_deep(name, line)
    if isinstance(error, json.JSONDecodeError):
        return _invalid(name, line + error.lineno - 1, error.msg.lower().removesuffix(" at"))
    return _invalid(name, line, "a number has too many digits")


def _invalid(name: str, line: int, cause: str) -> DataError:
    return DataError(
        f"{name}, line {line} is not valid JSON: {cause}. "
        "Mend it, or name the file's real format with --format."
    )


def _too_deep(name: str, line: int) -> DataError:
    return DataError(
        f"{name}, line {line} nests JSON deeper than the limit of {MAX_NESTING} levels. Flatten it."
    )
