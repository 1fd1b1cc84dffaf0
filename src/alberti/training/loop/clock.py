"""A run's time: how much it has taken, and how many steps its budget still allows."""

import sys
import time
from dataclasses import dataclass

from alberti.training.loop.schedule import Plan
from alberti.training.loop.state import State


@dataclass(frozen=True)
class Clock:
    plan: Plan
    started: float  # by `time.monotonic`, moved back by the time before any interruption

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def affordable_steps(self, state: State) -> int:
        if self.plan.time_budget is None:
            return sys.maxsize
        left = self.plan.time_budget - self.seconds - self._validation_seconds(state)
        return max(0, int(left / state.step_seconds))

    def seconds_left(self, state: State) -> float:
        return (state.steps - state.step) * state.step_seconds + self._validation_seconds(state)

    def _validation_seconds(self, state: State) -> float:
        """The time of the validations still to come, at the speed that the steps have shown."""
        plan = self.plan
        count = max(1, plan.validations - state.validated * plan.validations // state.steps)
        return count * plan.validation_seconds * state.step_seconds / plan.step_seconds
