"""The options for loading a model, for Python and the command line."""

from dataclasses import dataclass
from typing import Any

from alberti import machine
from alberti.checkpoint.speed_settings import SpeedSettings
from alberti.options import SHARE, Checked, Rule, name_list, setting

THREADS: Rule = (lambda count: 1 <= count <= 1024, "from 1 to 1,024")


@dataclass(frozen=True, kw_only=True)
class ModelOptions(Checked):
    """What a model is run as, and on how many cores. `quantize` takes only these."""

    threads: int | None = setting(
        None, "Engine", "CPU threads; the container's quota by default.", THREADS
    )
    task: str | None = setting(None, "Engine", "The task; the model's own by default.")
    pooling: str | None = setting(None, "Engine", "For the task embed: mean or first.")

    @property
    def cores(self) -> int:
        return self.threads or machine.cpu_count()


@dataclass(frozen=True, kw_only=True)
class LoadOptions(SpeedSettings, ModelOptions):
    device: str = setting("cpu", "Engine", "cpu, cuda or auto.")
    engine: str = setting("auto", "Engine", "auto, native or onnx.")
    truncate: bool = setting(False, "Engine", "Cut long texts instead of reading them in windows.")
    no_answer_threshold: float | None = setting(
        None, "Engine", "For the task qa: lower abstains more often."
    )
    focus: float | None = setting(
        None, "Engine", "For the task qa: lower reads more of a passage, and 0 all of it.", SHARE
    )
    min_score: float | None = setting(
        None, "Engine", "Abstain under this score; the model's own by default, and 0 never.", SHARE
    )
    label_names: tuple[str, ...] = setting(
        (), "Engine", "Names for labels that the model or the data numbers from 0: neg,pos."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "label_names", name_list(self.label_names or ()))

    @property
    def task_settings(self) -> dict[str, Any]:
        """The options that override the settings of the saved task."""
        return {
            "truncate": self.truncate,
            "pooling": self.pooling,
            "no_answer_threshold": self.no_answer_threshold,
            "focus": self.focus,
            "min_score": self.min_score,
        }
