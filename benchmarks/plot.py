"""The README's plot of speed against score, from the saved results of `build.py`."""

from common import HERE, saved
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

if __name__ == "__main__":
    figure, table = Figure(figsize=(7, 3), layout="constrained"), saved("build")["means"]
    axes = figure.subplots()
    for name, own in table.items():
        if "macro_f1" not in own:
            continue
        score = 100 * own["macro_f1"]
        if "bulk_ratio" not in own:
            axes.axhline(score, color="0.6", linestyle=":", label=name)
            continue
        style = {"color": "C1", "s": 80} if name.startswith("build") else {"color": "0.35"}
        axes.scatter(own["bulk_ratio"], score, **style)
        rise = -13 if name == "build" else 7
        place = {"xytext": (0, rise), "textcoords": "offset points", "ha": "center"}
        axes.annotate(name, (own["bulk_ratio"], score), fontsize=8, **place)
    axes.set(xscale="log", xlabel="Times as fast as stock ALBERT", ylabel="Macro F1")
    axes.set_title("Six English files of 800 rows")
    axes.legend(frameon=False, fontsize=8, loc="lower left")
    axes.margins(0.2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(HERE.parent / "docs/speed.png", dpi=110)
