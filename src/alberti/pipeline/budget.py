"""A run's time: one deadline, from which each stage takes a share."""

import math
import time
from dataclasses import dataclass
from typing import Self

from alberti.training.settings import RunSettings

SAVING_SHARE, SAVING_SECONDS = 0.03, 3  # reserved for saving, and for a slow last validation


@dataclass
class Budget:
    total: float  # in seconds; infinite without --time-budget
    started: float  # by `time.monotonic`, moved back by the time before any interruption

    @classmethod
    def of(cls, settings: RunSettings, started: float) -> Self:
        return cls(
            math.inf if settings.budget_seconds is None else settings.budget_seconds, started
        )

    @property
    def spent(self) -> float:
        return time.monotonic() - self.started

    @property
    def spendable(self) -> float:
        return (1 - SAVING_SHARE) * self.total - SAVING_SECONDS

    def left(self, share: float = 1.0) -> float:
        """The seconds until this share of the budget is spent; negative once it is overrun."""
        return share * self.spendable - self.spent

    def catch_up(self, spent: float) -> None:
        """Count at least this many seconds as spent."""
        self.started = min(self.started, time.monotonic() - spent)
