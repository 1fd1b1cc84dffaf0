"""A second look at a stream that can be read only once, in flat memory."""

import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import Any


class Spool:
    """Reads all the items into a private temporary file, which each iteration goes through."""

    def __init__(self, items: Iterable[Any]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._count = 0
        self._held: dict[int, Any] = {}  # those that cannot be pickled, by their index
        for item in items:
            try:
                self._file.write(pickle.dumps(item))
            except (pickle.PicklingError, AttributeError, TypeError):
                self._held[self._count] = item
            self._count += 1

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        for index in range(self._count):
            yield self._held[index] if index in self._held else pickle.load(self._file)
