"""A study's results as a table and a plot."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from alberti.data import write_rows
from alberti.files import atomic_file
from alberti.studies.grids import Study

# Figures that are shown with their range over seeds.
SPREAD = ("mlm_loss", "under_unigram", "sop_accuracy", "nsp_accuracy", "tuned_score")
TABLE, PLOT = "results.csv", "plot.png"


def summarise(study: Study, runs: Sequence[Sequence[dict[str, Any]]]) -> list[dict[str, Any]]:
    """A row for each variant: the means over its seeds."""
    names = dict.fromkeys(name for seeds in runs for name in seeds[0])
    rows = []
    for variant, seeds in zip(study.variants, runs, strict=True):
        row: dict[str, Any] = {"variant": variant.name}
        for name in names:
            values = [run[name] for run in seeds if run.get(name) is not None]
            # A figure that all seeds share, such as a count, keeps its type.
            row[name] = fmean(values) if len(set(values)) > 1 else next(iter(values), None)
            if name in SPREAD:
                row[f"{name}_range"] = max(values) - min(values) if len(values) > 1 else None
        if "tuned_score" in names:  # The mean leaves failed tunings out, so they are counted.
            row["failed_tunings"] = sum(run["tuned_score"] is None for run in seeds)
        rows.append(row | {"paper": variant.paper, **dict(variant.more)})
    return rows


def write(name: str, study: Study, rows: list[dict[str, Any]], folder: Path) -> None:
    from matplotlib.figure import Figure

    write_rows(folder / TABLE, [*rows[0]], [[*row.values()] for row in rows])
    titles = {
        "mlm_loss": None if study.by_time else "Held-out MLM loss (lower is better)",
        "under_unigram": "Held-out nats under the unigram" if study.by_time else None,
        "sop_accuracy": "Accuracy on SOP" if name == "sentence-loss" else None,
        "nsp_accuracy": "Accuracy on NSP" if name == "sentence-loss" else None,
        "tuned_score": "Score after fit",
        "training_tokens_per_second": "Training, tokens a second",
        "paper": f"The paper: {study.paper}",
        "paper_nsp": "The paper: accuracy on NSP",
    }
    shown = {key: title for key, title in titles.items() if title and any(r.get(key) for r in rows)}
    figure = Figure(figsize=(1 + 3.4 * len(shown), 1.2 + 0.45 * len(rows)), layout="constrained")
    [panels] = figure.subplots(1, len(shown), sharey=True, squeeze=False)
    for axes, key in zip(panels, shown, strict=True):
        for place, row in enumerate(rows):
            if row[key] is not None:
                half = (row.get(f"{key}_range") or 0) / 2
                colour = "0.45" if "paper" in key else "C0"
                axes.errorbar(row[key], place, xerr=half, fmt="o", color=colour)
        axes.set_yticks(range(len(rows)), [row["variant"] for row in rows])
        axes.set(ylim=(len(rows) - 0.5, -0.5), xscale="log" if name == "sizes" else "linear")
        axes.set_title(shown[key], fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.3)
    with atomic_file(folder / PLOT) as partial:
        figure.savefig(partial, format="png", dpi=100)
