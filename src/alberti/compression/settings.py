"""The settings of `compress`, beside those that it shares with `fit`."""

from dataclasses import dataclass

from alberti.options import AMOUNT, Checked, setting

FOR_COMPRESS = ("metric", "time_budget", "seed", "precision", "device", "threads")


@dataclass(frozen=True, kw_only=True)
class Goal(Checked):
    max_drop: float = setting(1.0, "Goal", "Points of the metric that may be lost.", AMOUNT)
    strict: bool = setting(False, "Goal", "Exit 1 unless the whole interval is within --max-drop.")
    student: str | None = setting(
        None, "Goal", "Distil into this pretrained model, in place of the teacher's own passes."
    )
