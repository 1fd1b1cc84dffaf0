"""Where a run stands. With the weights and the optimiser's moments, it is all that resumes."""

from dataclasses import dataclass, field
from typing import Any, Self

# The names that version 1 of the checkpoint gave these fields.
RENAMED = {"start": "attempt_start", "worse": "validations_since_best"}


@dataclass
class Best:
    step: int
    score: float
    constant: bool
    learned: bool


@dataclass
class State:
    steps: int  # the plan's, or fewer under a time budget
    lr: float
    step_seconds: float
    step: int = 0  # steps done; also the position in the data and the random state
    attempt_start: int = 0  # the step that the last collapse went back to; warm-up starts there
    reviewed: int = 0  # the last step after which the run's health was checked
    validated: int = 0  # the last step after which the model was scored
    losses: list[float] = field(default_factory=list)  # the latest of this attempt
    best: Best | None = None
    validations_since_best: int = 0
    bad_steps: int = 0  # non-finite, in a row
    skipped: int = 0
    collapses: list[str] = field(default_factory=list)
    stopped_early: bool = False
    seconds: float = 0.0

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        values = {RENAMED.get(name, name): value for name, value in values.items()}
        best = values.pop("best")
        return cls(**values, best=best and Best(**best))

    @property
    def is_at_end(self) -> bool:
        return self.step >= self.steps
