"""The settings of `compress`, beside those that it shares with `fit`."""

from dataclasses import dataclass

from alberti.options import AMOUNT, POSITIVE, Checked, setting

FOR_COMPRESS = ("metric", "time_budget", "seed", "precision", "device", "threads")
AUTO, NONE = "auto", "none"


@dataclass(frozen=True, kw_only=True)
class Goal(Checked):
    max_drop: float = setting(1.0, "Goal", "Points of the metric that may be lost.", AMOUNT)
    max_megabytes: float | None = setting(
        None, "Goal", "The most that the folder may take.", POSITIVE
    )
    strict: bool = setting(False, "Goal", "Exit 1 unless the whole interval is within --max-drop.")
    student: str = setting(
        AUTO,
        "Goal",
        "The encoder to teach: auto, a model, or none to keep to the teacher's own weights.",
    )

    @property
    def allowed(self) -> float:
        """The drop as a fraction, like the metrics."""
        return self.max_drop / 100
