"""Every setting of `fit`, stated once for Python, the command line and TOML files."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import tomli_w

from alberti import checkpoint
from alberti.data import ReadOptions
from alberti.errors import UsageError
from alberti.options import (
    FACTOR,
    FRACTION,
    NATURAL,
    POSITIVE,
    Checked,
    build,
    checked,
    flag,
    one_of,
    setting,
)
from alberti.training.bases import DEFAULT_BASE, is_auto
from alberti.training.recipes import RECIPES, recipe_name, recipe_settings

AUTO_BUDGET = "10m"


@dataclass(frozen=True, kw_only=True)
class Settings(Checked):
    """None means that the setting is chosen from the model, the data and the machine."""

    base: str = setting(DEFAULT_BASE, "Model", "A folder, a hub id, or auto: the best in the time.")
    task: str | None = setting(
        None, "Model", "One of the tasks below. Default: found from the data."
    )
    recipe: str | None = setting(None, "Model", f"The paper's settings for {', '.join(RECIPES)}.")
    metric: str | None = setting(None, "Model", "Picks the best model; macro_f1 for classes.")
    max_length: int | None = setting(None, "Model", "Tokens read at once; up to 4,096.", POSITIVE)
    attention: str | None = setting(
        None,
        "Model",
        "full, block or sparse. Default: the base's.",
        one_of("full", "block", "sparse"),
    )
    attention_span: int | None = setting(
        None, "Model", "A block's tokens, or a window's reach each way. Default: 128.", POSITIVE
    )
    truncate: bool = setting(False, "Model", "Cut long texts instead of reading them in windows.")
    class_weights: bool = setting(False, "Model", "Weigh rare labels as much as common ones.")
    pooling: str | None = setting(None, "Model", "For the task embed: mean or first.")
    allow_unknown: bool = setting(False, "Model", "Train even if the vocabulary lacks much text.")

    epochs: int | None = setting(
        None, "Schedule", "Default: by the data's size; 3 in pretrain.", POSITIVE
    )
    max_steps: int | None = setting(None, "Schedule", "Train for this many steps.", POSITIVE)
    time_budget: str | None = setting(
        None, "Schedule", "Finish within this time: 90s, 45m, 2h. 10m for --base auto."
    )
    batch_size: int = setting(16, "Schedule", "Examples in a step, over all ranks.", POSITIVE)
    lr: float | None = setting(None, "Schedule", "Peak rate; lower for larger models.", POSITIVE)
    warmup: float = setting(0.1, "Schedule", "The share of steps spent warming up.", FRACTION)
    schedule: str = setting("linear", "Schedule", "linear or cosine.", one_of("linear", "cosine"))
    weight_decay: float = setting(0.01, "Schedule", "Not applied to norms and biases.", FRACTION)
    dropout: float | None = setting(
        None, "Schedule", "In the encoder. Default: the base's.", FRACTION
    )
    patience: int = setting(
        4, "Schedule", "Stop after this many worse validations; 0 never does.", NATURAL
    )
    folds: int | None = setting(
        None,
        "Schedule",
        "Cross-validate, then train on every row; 0 never does. Default: if rows are few.",
        (lambda folds: folds == 0 or 2 <= folds <= 20, "0, or from 2 to 20"),
    )
    seed: int = setting(0, "Schedule", "Decides all that is random.", NATURAL)

    layer_decay: float = setting(
        1.0, "Layers", "What each pass's update counts for against the next pass's.", FACTOR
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

    precision: str = setting(
        "auto", "Machine", "auto, fp32, bf16 or fp16.", one_of("auto", "fp32", "bf16", "fp16")
    )
    device: str = setting(
        "auto", "Machine", "auto, cpu, cuda or mps.", one_of("auto", "cpu", "cuda", "mps")
    )
    threads: int | None = setting(None, "Machine", "CPU threads; the quota by default.", POSITIVE)
    checkpointing: bool = setting(False, "Machine", "Recompute activations to save memory.")
    max_batch_tokens: int | None = setting(
        None, "Machine", "Tokens in a micro-batch; set by the free memory by default.", POSITIVE
    )
    save_every: str = setting("2m", "Machine", "Time between training checkpoints.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("time_budget", "save_every"):
            self.seconds(name)

    @property
    def sets_layers(self) -> bool:
        """Whether the user has said how the base's own layers are to train."""
        freezes = bool(self.freeze_layers or self.freeze)
        return self.keep_shape or freezes or self.layer_decay < 1 or bool(self.exit_share)

    def seconds(self, name: str) -> float | None:
        """A duration such as `90`, `45m` or `1h30m`, in seconds."""
        if (text := getattr(self, name)) is None:
            return None
        number, units = r"\d+(?:\.\d+)?", {"h": 3600, "m": 60, "s": 1, "": 1}
        text = text.lower().replace(" ", "").replace("min", "m")
        if not re.fullmatch(rf"({number}[hms])+|{number}", text):
            raise UsageError(f"{flag(name)} must be a time such as 90s, 45m or 2h, not {text!r}.")
        return sum(float(n) * units[unit] for n, unit in re.findall(rf"({number})([hms]?)", text))


# These change how a run is carried out, and not what it learns: a resumed run may alter them.
INCIDENTAL = ("device", "threads", "checkpointing", "max_batch_tokens", "save_every")


def resolve(
    file: str | os.PathLike[str] | None,
    given: Mapping[str, Any],
    *more: type,
    only: Sequence[str] = (),
    defaults: Mapping[str, Any] | None = None,
) -> tuple[Any, ...]:
    """`Settings`, one of each of the `more` dataclasses, and `ReadOptions`.

    Settings given directly win over those of a TOML file, and both over a recipe or `defaults`.
    A command that takes `only` some of `fit`'s settings refuses the others.
    """
    kinds = [Settings, *more, ReadOptions]
    saved = checked(kinds, _read_toml(Path(file)), f" in {file}") if file else {}
    values = saved | checked(kinds, given)
    for name in values.keys() & _left_out(only):
        raise UsageError(f"{flag(name)} is a setting of fit, and has no meaning here.")
    if "recipe" in values:
        if values.get("base") == "auto":
            raise UsageError("A --recipe is for one size of model. Name that with --base.")
        values["recipe"] = recipe_name(values["recipe"])
        base = checkpoint.read_description(values.get("base", DEFAULT_BASE))
        defaults = recipe_settings(values["recipe"], base.config)
    if is_auto(values.get("base", "")) and not only:
        values.setdefault("time_budget", AUTO_BUDGET)
    unbounded = {"max_steps": None} if "epochs" in values else {}
    return tuple(build(kinds, {**(defaults or {}), **unbounded, **values}))


def _left_out(only: Sequence[str]) -> set[str]:
    return {entry.name for entry in fields(Settings) if only and entry.name not in only}


def to_toml(*groups: Any, only: Sequence[str] = ()) -> str:
    """A file for `--settings` that repeats the run."""
    values = {name: value for group in groups for name, value in asdict(group).items()}
    left_out = _left_out(only)
    return tomli_w.dumps(
        {
            name: value
            for name, value in values.items()
            if value is not None and name not in left_out
        }
    )


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read the settings in {path}: {error}.") from error
