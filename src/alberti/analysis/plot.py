"""Coverage against precision, as a picture."""

from pathlib import Path
from typing import Any

from alberti.errors import UsageError, require
from alberti.files import atomic_file

SUFFIXES = (".png", ".svg", ".pdf")


def check_plot(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise UsageError(f"End the name of the plot {path.name} in one of {', '.join(SUFFIXES)}.")
    require("matplotlib", "plots")


def plot_curve(found: dict[str, Any], path: Path) -> None:
    """Plot precision against coverage from `found`, the result of `evaluate`."""
    from matplotlib.figure import Figure

    coverage, precision, intervals = (
        [point[name] for point in found["curve"]]
        for name in ("coverage", "precision", "precision_interval")
    )
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(coverage, precision, label="precision")
    lows, highs = ([interval[end] for interval in intervals] for end in (0, 1))
    axes.fill_between(coverage, lows, highs, alpha=0.2, label="95% interval")
    if target := found.get("target_precision"):
        axes.axhline(target, color="0.4", linestyle="--", linewidth=1, label="target")
    if found["precision"] is not None:
        label = f"min score {found['min_score']}"
        axes.plot(found["coverage"], found["precision"], "*", markersize=15, label=label)
    axes.set(
        xlim=(0, 1.02),
        xlabel="Coverage: the share of rows answered",
        ylabel="Precision: the share of answers that are right",
        title=f"What abstaining buys, on {found['examples']:,} rows",
    )
    figure.legend(frameon=False, loc="outside lower center", ncols=4, fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
    with atomic_file(path) as partial:
        figure.savefig(partial, format=path.suffix[1:].lower(), dpi=100)
