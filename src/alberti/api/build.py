"""`alberti.build`. PyTorch is loaded only when it is called."""

import shlex
import time
from dataclasses import dataclass
from typing import Any

from alberti import checkpoint
from alberti.api.fit import FitResult, fit_result, run_folder
from alberti.compression.settings import Goal
from alberti.data import Source
from alberti.files import File
from alberti.messages import shown
from alberti.publishing import rival
from alberti.publishing.card import NO_SCORE
from alberti.tasks import task_of
from alberti.tasks.labels import listed
from alberti.training.reading import Sources
from alberti.training.settings_file import BUILD_DEFAULTS, resolve_fit


@dataclass(frozen=True)
class BuildResult(FitResult):
    """`scores` are those of the saved model. `speedup` is against ALBERT base in fp32."""

    summary: str
    interval: list[float]  # 95% of the metric; empty, as `scores` is, if no score was measured
    more_labels: dict[str, Any]  # the `gain` expected of twice the rows, and the neediest `labels`
    drop: float  # in points, against the tuned and cut model at full depth in fp32
    speedup: float
    texts_per_second: float
    megabytes: float
    exits: list[dict[str, Any]]


def build(
    data: Source,
    output: File,
    *,
    valid: Source | None = None,
    unlabelled: Source | None = None,
    resume: bool = False,
    overwrite: bool = False,
    settings: File | None = None,
    progress: bool = True,
    **options: Any,
) -> BuildResult:
    """Make a small, fast int8 model from labelled data, and save it in the folder `output`.

    It takes what `fit` does. Its main `options` are `time_budget=`, `max_drop=`, `max_megabytes=`
    and `base=`. `unlabelled` is more text of the same kind, which makes the model faster.
    With `label_names=`, a list, a file or a mapping to descriptions, no row needs a label.
    """
    started = time.monotonic()
    chosen, reading, goal = resolve_fit(settings, options, Goal, defaults=BUILD_DEFAULTS)
    inputs = [data, valid, unlabelled, chosen.base]
    folder = run_folder(output, inputs, resume=resume, overwrite=overwrite, frontier=True)
    from alberti.pipeline.build import build

    with shown(progress):
        history = build(Sources(data, valid, unlabelled, reading), folder, chosen, goal, started)
    result, found = fit_result(folder.folder, history), history["compression"]
    interval = history["validation"]["metrics"][result.metric]["interval"] if result.scores else []
    figures = ("drop", "speedup", "texts_per_second", "megabytes", "exits")
    return BuildResult(
        **vars(result),
        summary=_summary(result, interval, history),
        interval=interval,
        more_labels=history.get("more_labels", {}),
        **{name: found[name] for name in figures},
    )


def _summary(result: FitResult, interval: list[float], history: dict[str, Any]) -> str:
    from alberti.compression.report import speed_and_size, what_it_is

    found, folder = history["compression"], shlex.quote(str(result.output))
    task = task_of(checkpoint.read_description(result.output), folder)
    drop = max(0, found["drop"])
    cost = f"Against its own fp32 form at full depth, it loses about {drop:.1f} points."
    advice = (
        "More labels would help. To choose rows: "
        f"alberti suggest POOL --model {folder} --count 100 -o rows.csv"
    )
    lines = [
        what_it_is(found),
        task.shortcut(),
        _what_taught_it(history),
        _score(result, interval) if result.scores else NO_SCORE,
        rival.tie(history),
        f"{speed_and_size(found)} {cost}",
        history.get("more_labels", {}).get("summary", None if result.scores else advice),
        f"Next: alberti predict {folder} FILE",
    ]
    return "\n".join(filter(None, lines))


def _what_taught_it(history: dict[str, Any]) -> str | None:
    """A sentence on what the model learned from, or None if that was labelled rows alone."""
    rows, texts = history["data"]["training_rows"], history["data"]["unlabelled"]
    parts = ["the labels' names"] if history["training"].get("used_names") else []
    if texts:
        parts.append(
            f"{texts:,} {'row' if texts == 1 else 'rows'} with no label as unlabelled text"
        )
    labelled = [f"{rows:,} labelled {'row' if rows == 1 else 'rows'}"] if rows else []
    return f"It used {listed([*labelled, *parts])}." if parts else None


def _score(result: FitResult, interval: list[float]) -> str:
    metric, (low, high) = result.metric, interval
    score = (
        f"On {result.scores['examples']:,} held-out rows its {metric} is "
        f"{100 * result.scores[metric]:.1f} (95%: {100 * low:.1f} to {100 * high:.1f})"
    )
    rivals = [f"{name} {100 * own[metric]:.1f}" for name, own in result.baselines.items()]
    score += f". Beside it: {', '.join(rivals)}." if rivals else "."
    if "unseen_f1" in result.scores:
        share, f1 = result.scores["unseen_share"], result.scores["unseen_f1"]
        score += f" On the {share:.0%} of entities that it never saw, f1 is {100 * f1:.1f}."
    return score
