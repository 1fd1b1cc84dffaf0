"""The learning curve, drawn from a run's log."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from alberti.files import atomic_file
from alberti.training.loop.journal import Entry

# The margins are fixed, since an automatic layout draws everything twice.
MARGINS = {"left": 0.07, "right": 0.97, "bottom": 0.14, "top": 0.9}


def plot_curve(entries: Sequence[Entry], metric: str, path: Path) -> None:
    """Plot the losses beside the validation metric. Attempts that collapsed are grey."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6))
    losses, scores = figure.subplots(1, 2, sharex=True, gridspec_kw=MARGINS)
    attempts = list(_attempts(entries))
    for attempt in attempts:
        is_last = attempt is attempts[-1]
        blue, orange = ("C0", "C1") if is_last else ("0.75", "0.75")
        steps, values = _series(attempt, "train", "loss")
        width = max(1, len(values) // 20)
        smooth = [np.mean(values[max(0, i - width) : i + 1]) for i in range(len(values))]
        losses.plot(steps, smooth, color=blue, label="training" if is_last else "collapsed")
        valid = _series(attempt, "valid", "loss")
        losses.plot(*valid, "o-", color=orange, label="validation" if is_last else None)
        scores.plot(*_series(attempt, "valid", metric), "o-", color=orange)
    losses.set(title="Loss", xlabel="step", ylim=(0, None))
    losses.legend(frameon=False)
    scores.set(title=f"Validation {metric}", xlabel="step")
    for axes in (losses, scores):
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.3)
        axes.locator_params(nbins=4)
    with atomic_file(path) as partial:
        figure.savefig(partial, format="png", dpi=110)


def _attempts(entries: Sequence[Entry]) -> Iterator[list[Entry]]:
    attempt: list[Entry] = []
    for entry in entries:
        attempt.append(entry)
        if entry["event"] == "collapse":
            yield attempt
            attempt = []
    if attempt:
        yield attempt


def _series(entries: Sequence[Entry], event: str, name: str) -> tuple[list[int], list[float]]:
    chosen = [entry for entry in entries if entry["event"] == event]
    return [entry["step"] for entry in chosen], [entry[name] for entry in chosen]
