"""The settings of `compress`, and those that `build` shares with it."""

from dataclasses import dataclass

from alberti.options import AMOUNT, POSITIVE, Checked, setting
from alberti.training.settings import AUTO, RunSettings, TaskSettings

DEFAULTS = {"time_budget": "45m"}
NONE = "none"


@dataclass(frozen=True, kw_only=True)
class SearchSettings(RunSettings, TaskSettings):
    """The settings of `compress`. It has no schedule, since it chooses its own steps and rates."""


@dataclass(frozen=True, kw_only=True)
class Goal(Checked):
    max_drop: float = setting(
        1.0,
        "Goal",
        "Points of the metric that may be lost against the tuned model in fp32.",
        AMOUNT,
    )
    max_megabytes: float | None = setting(
        None, "Goal", "The most that the folder may take.", POSITIVE
    )
    strict: bool = setting(
        False, "Goal", "Exit 1 unless the whole interval is within --max-drop.", incidental=True
    )

    @property
    def allowed(self) -> float:
        """The drop as a fraction, like the metrics."""
        return self.max_drop / 100


@dataclass(frozen=True, kw_only=True)
class SearchGoal(Goal):
    student: str = setting(
        AUTO,
        "Goal",
        "The encoder to teach: auto, a model, or none to keep to the teacher's own weights.",
    )
