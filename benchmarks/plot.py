"""The README's plot of speed against accuracy, from the saved results of `headline.py`."""

from typing import Any

from common import HERE, saved
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

TITLES = {"sst2": "SST-2, dev", "banking77": "Banking77, test"}
LABELS = {
    "stock ALBERT": "Stock ALBERT",
    "alberti": "Alberti",
    "bag of words": "Bag of words",
    "minilm, stock int8": "MiniLM, stock int8",
    "e5, stock int8": "e5-small, stock int8",
}


def points(table: dict[str, Any]) -> dict[str, tuple[float, float]]:
    """Each model's speed in bulk, as a multiple of stock ALBERT's, and its accuracy."""
    return {
        label: (table[name]["bulk_ratio"], table[name]["accuracy"])
        for name, label in LABELS.items()
        if name in table
    }


if __name__ == "__main__":
    figure = Figure(figsize=(8, 3), layout="constrained")
    tables = {TITLES[data]: table for data, table in saved("headline").items() if data in TITLES}
    [panels] = figure.subplots(1, len(tables), sharey=True, squeeze=False)
    for axes, (title, table) in zip(panels, tables.items(), strict=True):
        for label, (speed, score) in points(table).items():
            style = {"color": "C1", "s": 80} if label == "Alberti" else {"color": "0.35"}
            axes.scatter(speed, 100 * score, **style)
            place = {"xytext": (0, 7), "textcoords": "offset points", "ha": "center"}
            axes.annotate(label, (speed, 100 * score), fontsize=8, **place)
        axes.set(title=title, xscale="log", xlabel="Times as fast", ylabel="Accuracy")
        axes.margins(0.2)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(HERE.parent / "docs/speed.png", dpi=110)
