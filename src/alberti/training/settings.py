"""The settings of the commands that train. Each class adds to those above it.

    RunSettings -> LoopSettings (pretrain) -> TuningSettings (distill) -> FitSettings

None means that a setting is chosen from the model, the data and the machine.
"""

import re
from dataclasses import dataclass

from alberti.errors import UsageError
from alberti.options import FACTOR, FRACTION, NATURAL, POSITIVE, Checked, flag, one_of, setting
from alberti.training.recipes import RECIPES

ALBERT, AUTO = "albert/albert-base-v2", "auto"  # as values of --base


@dataclass(frozen=True, kw_only=True)
class RunSettings(Checked):
    """The time and the machine."""

    time_budget: str | None = setting(None, "Schedule", "Finish within this time: 90s, 45m, 2h.")
    seed: int = setting(0, "Schedule", "Decides all that is random.", NATURAL)
    precision: str = setting(
        "auto", "Machine", "auto, fp32, bf16 or fp16.", one_of("auto", "fp32", "bf16", "fp16")
    )
    device: str = setting(
        "auto",
        "Machine",
        "auto, cpu, cuda or mps.",
        one_of("auto", "cpu", "cuda", "mps"),
        incidental=True,
    )
    threads: int | None = setting(
        None, "Machine", "CPU threads; the quota by default.", POSITIVE, incidental=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.time_budget is not None:
            parse_seconds("time_budget", self.time_budget)

    @property
    def budget_seconds(self) -> float | None:
        return None if self.time_budget is None else parse_seconds("time_budget", self.time_budget)


@dataclass(frozen=True, kw_only=True)
class LoopSettings(RunSettings):
    """The steps of one run."""

    max_length: int | None = setting(None, "Model", "Tokens read at once; up to 4,096.", POSITIVE)
    attention: str | None = setting(
        None,
        "Model",
        "full, block or sparse.  [default: the base's]",
        one_of("full", "block", "sparse"),
    )
    attention_span: int | None = setting(
        None, "Model", "A block's tokens, or a window's reach each way.  [default: 128]", POSITIVE
    )

    epochs: int | None = setting(
        None, "Schedule", "Passes over the data.  [default: by its size; 3 in pretrain]", POSITIVE
    )
    max_steps: int | None = setting(None, "Schedule", "Train for this many steps.", POSITIVE)
    batch_size: int = setting(16, "Schedule", "Examples in a step, over all ranks.", POSITIVE)
    lr: float | None = setting(
        None,
        "Schedule",
        "The peak learning rate.  [default: by the model; 2e-5 to tune ALBERT base]",
        POSITIVE,
    )
    warmup: float = setting(0.1, "Schedule", "The share of steps spent warming up.", FRACTION)
    schedule: str = setting("linear", "Schedule", "linear or cosine.", one_of("linear", "cosine"))
    weight_decay: float = setting(0.01, "Schedule", "Not applied to norms and biases.", FRACTION)
    dropout: float | None = setting(
        None, "Schedule", "In the encoder.  [default: the base's]", FRACTION
    )
    patience: int = setting(
        4, "Schedule", "Stop after this many worse validations; 0 never does.", NATURAL
    )

    checkpointing: bool = setting(
        False, "Machine", "Recompute activations to save memory.", incidental=True
    )
    max_batch_tokens: int | None = setting(
        None,
        "Machine",
        "Tokens in a micro-batch; set by the free memory by default.",
        POSITIVE,
        incidental=True,
    )
    save_every: str = setting(
        "2m", "Machine", "Time between training checkpoints.", incidental=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_seconds("save_every", self.save_every)

    @property
    def seconds_between_saves(self) -> float:
        return parse_seconds("save_every", self.save_every)


@dataclass(frozen=True, kw_only=True)
class TaskSettings(Checked):
    """What is learned from labels, and how it is scored."""

    task: str | None = setting(
        None, "Model", "What to learn.  [default: from the data, or a tuned model's own]"
    )
    metric: str | None = setting(None, "Model", "Picks the best model; macro_f1 for classes.")


@dataclass(frozen=True, kw_only=True)
class TuningSettings(LoopSettings, TaskSettings):
    """The settings of a training run on a labelled task."""


@dataclass(frozen=True, kw_only=True)
class FitSettings(TuningSettings):
    """The base, and what `fit` does with it."""

    base: str = setting(
        ALBERT,
        "Model",
        "A folder, a hub id, or auto: the best that trains in --time-budget (10m if not given).",
    )
    recipe: str | None = setting(None, "Model", f"The paper's settings for {', '.join(RECIPES)}.")
    truncate: bool = setting(False, "Model", "Cut long texts instead of reading them in windows.")
    class_weights: bool = setting(False, "Model", "Weigh rare labels as much as common ones.")
    pooling: str | None = setting(None, "Model", "For the task embed: mean or first.")
    allow_unknown: bool = setting(False, "Model", "Train even if the vocabulary lacks much text.")
    folds: int | None = setting(
        None,
        "Schedule",
        "Cross-validate, then train on every row; 0 never does.  [default: if rows are few]",
        (lambda folds: folds == 0 or 2 <= folds <= 20, "0, or from 2 to 20"),
    )

    layer_decay: float = setting(
        1.0, "Layers", "Each pass learns at this share of the next pass's rate.", FACTOR
    )
    freeze_layers: int | None = setting(
        None, "Layers", "Freeze the embeddings and this many first passes.", POSITIVE
    )
    freeze: tuple[str, ...] = setting(
        (), "Layers", "Freeze a part: embeddings, attention or ffn. Repeatable."
    )
    exit_share: float | None = setting(
        None, "Layers", "For classes: the share of the loss that trains earlier exits.", FRACTION
    )
    keep_shape: bool = setting(False, "Layers", "Keep all the base's passes, and read [CLS].")

    @property
    def sets_layers(self) -> bool:
        """Whether the user has said how the base's own layers are to train."""
        freezes = bool(self.freeze_layers or self.freeze)
        return self.keep_shape or freezes or self.layer_decay < 1 or bool(self.exit_share)


def parse_seconds(name: str, text: str) -> float:
    """The seconds in a duration such as `90`, `45m` or `1h30m`. Errors name the setting `name`."""
    number, units = r"\d+(?:\.\d+)?", {"h": 3600, "m": 60, "s": 1, "": 1}
    text = text.lower().replace(" ", "").replace("min", "m")
    if not re.fullmatch(rf"({number}[hms])+|{number}", text):
        raise UsageError(f"{flag(name)} must be a time such as 90s, 45m or 2h, not {text!r}.")
    return sum(float(n) * units[unit] for n, unit in re.findall(rf"({number})([hms]?)", text))
