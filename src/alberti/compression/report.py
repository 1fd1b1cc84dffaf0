"""The result of a search: as figures, as a sentence and as a plot. Drops are in points."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from alberti.compression.estimates import Comparison, rows_to_confirm
from alberti.compression.judge import Candidate, Judge
from alberti.files import atomic_file

PLOT = "frontier.png"


class Reference(NamedTuple):
    """The fp32 teacher."""

    texts_per_second: float
    megabytes: float
    judge: Judge


def describe(candidate: Candidate) -> str:
    parts = [candidate.model.replace("-", " "), "int8", f"{candidate.depth} passes"]
    parts += [f"exit at {candidate.exit_threshold}"] * (candidate.exit_threshold is not None)
    parts += [f"easing {candidate.exit_easing}"] * (candidate.exit_easing > 1)
    parts += [f"keep {candidate.keep_tokens}"] * (candidate.keep_tokens < 1)
    return ", ".join(parts)


def summarise(
    chosen: Candidate,
    verdict: Comparison,
    candidates: Sequence[Candidate],
    teacher: Reference,
    allowed: float,
) -> dict[str, Any]:
    interval, rows = verdict.interval(), len(verdict.examples)
    confirmed = interval[1] <= allowed
    labelled, _, answers = teacher.judge.tuning
    own = Comparison(verdict.task, labelled, answers, answers).score(answers)

    def point(name: str, score: float, drop: float, speed: float, size: float) -> dict[str, Any]:
        figures = {"score": score, "drop": 100 * drop, "texts_per_second": speed}
        return {
            "model": name,
            **figures,
            "speedup": speed / teacher.texts_per_second,
            "megabytes": size,
        }

    frontier = [point("teacher, fp32", own, 0.0, teacher.texts_per_second, teacher.megabytes)]
    for c in sorted(candidates, key=lambda c: c.texts_per_second):
        beaten = any(
            o.texts_per_second > c.texts_per_second and o.drop <= c.drop for o in candidates
        )
        if c == chosen or not beaten:
            frontier.append(point(describe(c), c.score, c.drop, c.texts_per_second, c.megabytes))
    return {
        "model": describe(chosen),
        "speedup": chosen.texts_per_second / teacher.texts_per_second,
        "texts_per_second": chosen.texts_per_second,
        "megabytes": chosen.megabytes,
        "metric": verdict.task.metric,
        "examples": rows,
        "teacher_score": verdict.score(verdict.teacher),
        "score": verdict.score(verdict.student),
        "agreement": verdict.task.agreement(verdict.teacher, verdict.student),
        "max_drop": 100 * allowed,
        "drop": 100 * verdict.steadied(),
        "measured_drop": 100 * verdict.measured(),
        "interval": [100 * end for end in interval],
        "confirmed": confirmed,
        "verdict": "confirmed" if confirmed else "unconfirmed",
        "rows_to_confirm": None if confirmed else rows_to_confirm(rows, interval, allowed),
        "lost_recall": verdict.lost_recall(),
        "frontier": frontier,
    }


def sentence(found: dict[str, Any]) -> str:
    low, high = found["interval"]
    ending = "." if found["confirmed"] else ", and more rows are unlikely to confirm it."
    if needed := found["rows_to_confirm"]:
        ending = f"; about {2 * needed:,} validation rows would tell."
    return (
        f"The estimated drop in {found['metric']} is {found['drop']:.1f} points. On "
        f"{found['examples']:,} rows it measures {found['measured_drop']:.1f} (95% interval "
        f"{low:.1f} to {high:.1f}), so {found['max_drop']:g} is {found['verdict']}"
    ) + ending


def plot(found: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes, points = figure.subplots(), found["frontier"]
    axes.plot([p["speedup"] for p in points], [p["drop"] for p in points], "o-", label="frontier")
    [chosen, *_] = (point for point in points if point["model"] == found["model"])
    axes.plot(
        chosen["speedup"], chosen["drop"], "*", markersize=17, label=f"saved: {found['model']}"
    )
    if failed := [p for p in points if p["model"] in found["failed_the_verdict"]]:
        places = ([p[key] for p in failed] for key in ("speedup", "drop"))
        axes.plot(*places, "x", color="C3", markersize=13, label="failed on the verdict's rows")
    axes.axhline(found["max_drop"], color="0.4", linestyle="--", linewidth=1, label="allowed")
    axes.set(
        xlabel="Speed, as a multiple of the fp32 teacher's",
        ylabel=f"Estimated drop in {found['metric']}, points",
        title="What speed costs, on the tuning rows",
    )
    axes.set_xlim(left=0)
    figure.legend(frameon=False, loc="outside lower center", ncols=2, fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
    with atomic_file(path) as partial:
        figure.savefig(partial, format="png", dpi=100)
