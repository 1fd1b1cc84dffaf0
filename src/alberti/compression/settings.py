"""The settings of `distill` and `compress`, beside those that they share with `fit`."""

import math
from dataclasses import dataclass

from alberti.options import FACTOR, NATURAL, POSITIVE, Checked, Rule, setting

SHARE: Rule = (lambda value: 0 <= value <= 1, "from 0 to 1")
AMOUNT: Rule = (lambda value: 0 <= value < math.inf, "at least 0")

FOR_COMPRESS = ("metric", "time_budget", "seed", "precision", "device", "threads")
FOR_DISTILL = (
    *FOR_COMPRESS,
    *("epochs", "max_steps", "batch_size", "lr", "warmup", "schedule", "weight_decay", "dropout"),
    *("patience", "checkpointing", "max_batch_tokens", "save_every"),
    *("max_length", "attention", "attention_span"),
)


@dataclass(frozen=True, kw_only=True)
class Teaching(Checked):
    student: str | None = setting(
        None, "Student", "A preset, or another pretrained model. The teacher itself by default."
    )
    layers: int | None = setting(
        None,
        "Student",
        "First passes to keep. Half, unless another option here shrinks it.",
        POSITIVE,
    )
    ffn_size: int | None = setting(None, "Student", "Prune to this many FFN neurons.", POSITIVE)
    heads: int | None = setting(None, "Student", "Prune to this many attention heads.", POSITIVE)
    keep_tokens: float = setting(
        1.0, "Student", "The share of tokens that each pass hands on.", FACTOR
    )
    exits: bool = setting(True, "Student", "Train an exit after every pass.")

    alpha: float = setting(
        0.7, "Teaching", "The teacher's share of the loss, against labels'.", SHARE
    )
    temperature: float = setting(2.0, "Teaching", "Softens both models' outputs.", POSITIVE)
    hidden_weight: float = setting(0.2, "Teaching", "The weight of matching hidden states.", AMOUNT)
    augment: int = setting(2, "Teaching", "Altered copies of each text to make.", NATURAL)


@dataclass(frozen=True, kw_only=True)
class Goal(Checked):
    max_drop: float = setting(1.0, "Goal", "Points of the metric that may be lost.", AMOUNT)
    strict: bool = setting(False, "Goal", "Exit 1 unless the whole interval is within --max-drop.")
    student: str | None = setting(
        None, "Goal", "Distil into this pretrained model, in place of the teacher's own passes."
    )
