"""Showing the `alberti` logger's notes and warnings on stderr."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from alberti.terminal import print_message

log = logging.getLogger("alberti")


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # sys.stderr is looked up each time, since a progress bar replaces it to stay underneath.
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print_message(prefix + record.getMessage(), sys.stderr)


@contextmanager
def shown(enabled: bool = True) -> Iterator[None]:
    """Print messages within the block, unless the program has set up logging for itself."""
    if not enabled or log.hasHandlers():
        yield
        return
    handler, level = _Stderr(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


@contextmanager
def silenced() -> Iterator[None]:
    """Drop messages within the block, for repeated work whose messages were already shown."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    log.addFilter(drop)
    try:
        yield
    finally:
        log.removeFilter(drop)
