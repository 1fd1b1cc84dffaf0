"""The results of `build` and `compress` in a few sentences, from a model's history."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from alberti.publishing import rival
from alberti.publishing.card import NO_SCORE
from alberti.publishing.rival import History
from alberti.tasks import Task
from alberti.tasks.labels import listed

Report = Mapping[str, Any]  # what a history holds under "compression"


def build_summary(history: History, task: Task, output: Path) -> str:
    report, folder = history["compression"], shlex.quote(str(output))
    drop = max(0, report["drop"])
    cost = f"Against its own fp32 form at full depth, it loses about {drop:.1f} points."
    lines = [
        _what_it_is(report),
        task.shortcut(),
        _what_taught_it(history),
        _score(history) if history["scores"] else NO_SCORE,
        rival.tie(history),
        f"{_speed_and_size(report)} {cost}",
        _advice_on_labels(history, folder),
        f"Next: alberti predict {folder} FILE",
    ]
    return "\n".join(filter(None, lines))


def compression_summary(report: Report) -> str:
    return f"{_what_it_is(report)} {_speed_and_size(report)} {_cost(report)}"


def _what_it_is(report: Report) -> str:
    sentence = f"The result is {report['model']}."
    if (first := report["exits"][0])["depth"] == 0:
        sentence += f" {first['share']:.0%} of texts are answered before the first layer."
    return sentence


def _what_taught_it(history: History) -> str | None:
    """A sentence on what the model learned from, or None if that was labelled rows alone."""
    rows, texts = history["data"]["training_rows"], history["data"]["unlabelled"]
    others = ["the labels' names"] if history["training"].get("used_names") else []
    if texts:
        noun = "row" if texts == 1 else "rows"
        others.append(f"{texts:,} {noun} with no label as unlabelled text")
    labelled = [f"{rows:,} labelled {'row' if rows == 1 else 'rows'}"] if rows else []
    return f"It used {listed(labelled + others)}." if others else None


def _score(history: History) -> str:
    metric, baselines = history["settings"]["metric"], dict(history["scores"])
    own = baselines.pop("model")
    low, high = history["validation"]["metrics"][metric]["interval"]
    text = (
        f"On {own['examples']:,} held-out rows its {metric} is {100 * own[metric]:.1f} "
        f"(95%: {100 * low:.1f} to {100 * high:.1f})."
    )
    if rivals := [f"{name} {100 * theirs[metric]:.1f}" for name, theirs in baselines.items()]:
        text += f" Beside it: {', '.join(rivals)}."
    if "unseen_f1" in own:
        share, f1 = own["unseen_share"], own["unseen_f1"]
        text += f" On the {share:.0%} of entities that it never saw, f1 is {100 * f1:.1f}."
    return text


def _speed_and_size(report: Report) -> str:
    return (
        f"It takes {report['megabytes']:.1f} MB and answers {report['texts_per_second']:,.0f} "
        f"texts a second here: {report['speedup']:.1f} times as many as {report['timed_against']}."
    )


def _cost(report: Report) -> str:
    rows, (low, high) = f"{report['examples']:,}", report["interval"]
    limit = f"a drop of at most {report['max_drop']:g}"
    if report["verdict"] == "confirmed":
        verdict = f"That confirms {limit}."
    elif needed := report["rows_to_confirm"]:
        verdict = f"These {rows} rows cannot confirm {limit}; about {needed:,} could."
    else:
        verdict = f"These {rows} rows cannot confirm {limit}, and more are unlikely to."
    before = report.get("teacher_score")
    origin = "" if before is None else f" from the fp32 model's {100 * before:.1f}"
    return (
        f"That costs {report['drop']:.1f} points of {report['metric']} (95%: {low:.1f} to "
        f"{high:.1f}){origin}. {verdict}"
    )


def _advice_on_labels(history: History, folder: str) -> str | None:
    if "more_labels" in history:
        return history["more_labels"]["summary"]
    if history["scores"]:
        return None
    return (
        "More labels would help. To choose rows: "
        f"alberti suggest POOL --model {folder} --count 100 -o rows.csv"
    )
