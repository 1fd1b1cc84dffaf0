"""Every setting of `fit`, stated once for Python, the command line and TOML files."""

import json
import math
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from alberti import checkpoint
from alberti.data import ReadOptions
from alberti.errors import UsageError
from alberti.options import build, checked, flag
from alberti.training.recipes import RECIPES, recipe_name, recipe_settings

DEFAULT_BASE = "albert/albert-base-v2"
Rule = tuple[Callable[[Any], bool], str]

POSITIVE: Rule = (lambda value: 0 < value < math.inf, "more than 0")
NATURAL: Rule = (lambda value: 0 <= value < 2**32, "from 0 to 4,294,967,295")
FRACTION: Rule = (lambda value: 0 <= value < 1, "at least 0 and under 1")
FACTOR: Rule = (lambda value: 0 < value <= 1, "more than 0 and at most 1")


def one_of(*choices: str) -> Rule:
    return choices.__contains__, f"one of {', '.join(choices)}"


def _setting(default: Any, group: str, text: str, rule: Rule | None = None) -> Any:
    return field(default=default, metadata={"group": group, "help": text, "rule": rule})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """None means that the setting is chosen from the model, the data and the machine."""

    base: str = _setting(DEFAULT_BASE, "Model", "The model to start from: a folder or a hub id.")
    task: str | None = _setting(None, "Model", "The task. Found from the data by default.")
    recipe: str | None = _setting(None, "Model", f"The paper's settings for {', '.join(RECIPES)}.")
    metric: str | None = _setting(None, "Model", "Picks the best model; macro_f1 for classes.")
    max_length: int | None = _setting(None, "Model", "Tokens in a window of text.", POSITIVE)
    truncate: bool = _setting(False, "Model", "Cut long texts instead of reading them in windows.")
    class_weights: bool = _setting(False, "Model", "Weigh rare labels as much as common ones.")
    pooling: str | None = _setting(None, "Model", "For the task embed: mean or first.")
    allow_unknown: bool = _setting(False, "Model", "Train even if the vocabulary lacks much text.")

    epochs: int | None = _setting(None, "Schedule", "Set by the data's size by default.", POSITIVE)
    max_steps: int | None = _setting(None, "Schedule", "Train for this many steps.", POSITIVE)
    time_budget: str | None = _setting(None, "Schedule", "Finish within this time: 90s, 45m, 2h.")
    batch_size: int = _setting(16, "Schedule", "Examples in a step, over all ranks.", POSITIVE)
    lr: float | None = _setting(None, "Schedule", "Peak rate; lower for larger models.", POSITIVE)
    warmup: float = _setting(0.1, "Schedule", "The share of steps spent warming up.", FRACTION)
    schedule: str = _setting("linear", "Schedule", "linear or cosine.", one_of("linear", "cosine"))
    weight_decay: float = _setting(0.01, "Schedule", "Not applied to norms and biases.", FRACTION)
    dropout: float | None = _setting(None, "Schedule", "Encoder dropout; the base's own.", FRACTION)
    patience: int = _setting(
        4, "Schedule", "Stop after this many worse validations; 0 never does.", NATURAL
    )
    seed: int = _setting(0, "Schedule", "Decides the split, the order and the new head.", NATURAL)

    layer_decay: float = _setting(
        1.0, "Layers", "What each pass's update counts for against the next pass's.", FACTOR
    )
    freeze_layers: int | None = _setting(
        None, "Layers", "Freeze the embeddings and this many first passes.", POSITIVE
    )
    freeze: tuple[str, ...] = _setting(
        (), "Layers", "Freeze a part: embeddings, attention or ffn. Repeatable."
    )

    precision: str = _setting(
        "auto", "Machine", "auto, fp32, bf16 or fp16.", one_of("auto", "fp32", "bf16", "fp16")
    )
    device: str = _setting(
        "auto", "Machine", "auto, cpu, cuda or mps.", one_of("auto", "cpu", "cuda", "mps")
    )
    threads: int | None = _setting(None, "Machine", "CPU threads; the quota by default.", POSITIVE)
    checkpointing: bool = _setting(False, "Machine", "Recompute activations to save memory.")
    max_batch_tokens: int | None = _setting(
        None, "Machine", "Tokens in a micro-batch; set by the free memory by default.", POSITIVE
    )
    save_every: str = _setting("2m", "Machine", "Time between training checkpoints.")

    def __post_init__(self) -> None:
        for entry in fields(self):
            value, rule = getattr(self, entry.name), entry.metadata["rule"]
            if value is not None and rule and not rule[0](value):
                raise UsageError(f"{flag(entry.name)} must be {rule[1]}, not {value!r}.")
        for name in ("time_budget", "save_every"):
            self.seconds(name)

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
    file: str | os.PathLike[str] | None, given: Mapping[str, Any]
) -> tuple[Settings, ReadOptions]:
    """Settings given directly win over those of a TOML file, and both over a recipe."""
    kinds = [Settings, ReadOptions]
    saved = checked(kinds, _read_toml(Path(file)), f" in {file}") if file else {}
    values = saved | checked(kinds, given)
    if "recipe" in values:
        values["recipe"] = recipe_name(values["recipe"])
        base = checkpoint.read_description(values.get("base", DEFAULT_BASE))
        recipe = recipe_settings(values["recipe"], base.config)
        values = recipe | ({"max_steps": None} if "epochs" in values else {}) | values
    settings, reading = build(kinds, values)
    return settings, reading


def to_toml(settings: Settings, reading: ReadOptions) -> str:
    """A file for `--settings` that repeats the run. JSON's plain values are also TOML's."""
    values = asdict(settings) | asdict(reading)
    return "".join(
        f"{name} = {json.dumps(value, ensure_ascii=False)}\n"
        for name, value in values.items()
        if value is not None
    )


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read the settings in {path}: {error}.") from error
