"""Whether a model loses to the best of its simple rivals, or ties with it, from its history."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

History = Mapping[str, Any]


@dataclass(frozen=True)
class Rival:
    """The best of the simple models, on the rows that scored the model."""

    name: str
    score: float
    error: float  # of its difference from the model's score. A lead within that is a tie.


def defeat(history: History) -> str | None:
    """If the rival is clearly ahead, sentences that say so and what would help."""
    if "rival" not in history:
        return None
    rival, metric, score = _rival_and_model(history)
    if rival.score - score <= rival.error:
        return None
    return (
        f"The model loses to the {rival.name} baseline: {metric} {score:.3f} against "
        f"{rival.score:.3f}. {_advice(history)}"
    )


def tie(history: History) -> str | None:
    """A sentence, if neither is clearly ahead."""
    if "rival" not in history:
        return None
    rival, _, score = _rival_and_model(history)
    if abs(rival.score - score) > rival.error:
        return None
    return f"The model ties with the {rival.name} baseline: these rows cannot tell which is better."


def _rival_and_model(history: History) -> tuple[Rival, str, float]:
    metric = history["settings"]["metric"]
    return Rival(**history["rival"]), metric, history["scores"]["model"][metric]


def _advice(history: History) -> str:
    settings, training = history["settings"], history["training"]
    remedies = ["more labelled rows", "a --base that knows this kind of text"]
    if training["steps"] < training.get("planned_steps", 0) and not training["stopped_early"]:
        remedies.insert(0, "a larger --time-budget, since tuning was cut short")
    elif settings.get("max_steps"):
        remedies.insert(0, "a larger --max-steps")
    elif settings.get("epochs"):
        remedies.insert(0, "more --epochs")
    check = "Check the labels too"
    if settings["task"] == "classify":
        check += ": `alberti inspect --audit` finds wrong ones"
    return f"Try {', or '.join(remedies)}. {check}."
