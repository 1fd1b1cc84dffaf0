"""The options of `evaluate` for abstaining and for comparing two models."""

from dataclasses import dataclass

from alberti.errors import UsageError
from alberti.options import AMOUNT, SHARE, Checked, Rule, setting

PRECISION: Rule = (lambda value: 0 < value < 1, "between 0 and 1, such as 0.95")


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(Checked):
    min_score: float | None = setting(
        None, "Abstaining", "Score the answers that reach this score.", SHARE
    )
    target_precision: float | None = setting(
        None, "Abstaining", "Find the --min-score that keeps this share right.", PRECISION
    )
    max_drop: float | None = setting(
        None, "Comparing", "Exit 1 if the metric fell by more points than this.", AMOUNT
    )
    metric: str | None = setting(None, "Comparing", "What to compare; the model's own by default.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_score is not None and self.target_precision is not None:
            raise UsageError("--target-precision finds a --min-score. Give one of them, not both.")

    @property
    def abstains(self) -> bool:
        return self.min_score is not None or self.target_precision is not None
