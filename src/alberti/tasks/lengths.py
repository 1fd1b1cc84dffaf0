"""Counting the texts that did not fit, so that none is cut or split without a word."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from alberti.tasks.parts.answering import Item

log = logging.getLogger("alberti")


@dataclass
class LengthReport:
    limit: int
    total: int = 0
    tokens: int = 0
    truncated: int = 0
    windowed: int = 0

    def add(self, items: Iterable[Item]) -> None:
        for item in items:
            self.count([item.size], item.truncated, item.windowed)

    def count(self, sizes: Sequence[int], truncated: int, windowed: int) -> None:
        """Add a batch's counts. `sizes` has each text's number of tokens."""
        self.total += len(sizes)
        self.tokens += sum(sizes)
        self.truncated += truncated
        self.windowed += windowed

    def counts(self) -> dict[str, int]:
        return {"truncated": self.truncated, "windowed": self.windowed}

    def warn(self) -> None:
        if not (self.truncated or self.windowed):
            return
        over = f"of {self.total:,} texts ran over {self.limit} tokens"
        if self.truncated:
            log.warning(f"{self.truncated:,} {over} and were truncated.")
        if self.windowed:
            log.info(f"{self.windowed:,} {over} and were read in windows, not truncated.")
