"""The README's plot of speed against score."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from report.headline import MODELS, OURS, UNLABELLED, english_means
from report.reading import Reader


def plot_speed(path: Path) -> None:
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    for name, own in english_means(Reader()).items():
        score = 100 * own["macro_f1"]
        if "bulk" not in own:
            axes.axhline(score, color="0.6", linestyle=":", label=MODELS[name])
            continue
        style = {"color": "C1", "s": 80} if name in (OURS, UNLABELLED) else {"color": "0.35"}
        axes.scatter(own["bulk"], score, **style)
        place = {"xytext": (0, -13 if name == OURS else 7), "textcoords": "offset points"}
        axes.annotate(name, (own["bulk"], score), fontsize=8, ha="center", **place)
    axes.set(xscale="log", xlabel="Times as fast as stock ALBERT", ylabel="Macro F1")
    axes.set_title("Six English files of 800 rows")
    axes.legend(frameon=False, fontsize=8, loc="lower left")
    axes.margins(0.2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
