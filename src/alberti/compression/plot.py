"""The frontier of a search, as a picture for the card."""

from pathlib import Path
from typing import Any

from alberti.files import atomic_file

PLOT = "frontier.png"
MARKS: dict[str, dict[str, Any]] = {
    "passed": {"marker": "o", "color": "C0", "label": "passed"},
    "too large": {"marker": "s", "color": "0.6", "label": "too large"},
    "failed": {"marker": "x", "color": "C3", "label": "failed, with the margin"},
    "saved": {"marker": "*", "color": "C1", "s": 250, "label": "saved"},
}


def plot_frontier(found: dict[str, Any], folder: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for outcome, style in MARKS.items():
        if points := [point for point in found["frontier"] if point["outcome"] == outcome]:
            axes.scatter([p["speedup"] for p in points], [p["drop"] for p in points], **style)
    axes.axhline(found["max_drop"], color="0.4", linestyle="--", linewidth=1, label="allowed")
    axes.set(
        xscale="log",
        xlabel=f"Speed, as a multiple of that of {found['timed_against']}",
        ylabel=f"Drop in {found['metric']}, points",
        title=f"What speed costs, on {found['examples']:,} unseen texts",
    )
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    figure.legend(frameon=False, loc="outside lower center", ncols=6, fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
    with atomic_file(folder / PLOT) as partial:
        figure.savefig(partial, format="png", dpi=100)
