"""`build`: from labelled examples to a small, fast and verified model in int8.

read -> split -> choose an encoder -> fit its heads -> tune, cutting early      (`fit`)
     -> int8 -> teach the exits -> thresholds -> save                           (`compress`)
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from alberti.checkpoint import Checkpoint
from alberti.compression.report import Yardstick, speed_and_size, what_it_is
from alberti.compression.self_labelling import self_labelled
from alberti.compression.settings import Goal
from alberti.config import PRESETS
from alberti.errors import CheckFailed
from alberti.pipeline.budget import Budget
from alberti.pipeline.compress import checked, fastest
from alberti.pipeline.fit import fit_model, prepare
from alberti.pipeline.progress import progress_line
from alberti.pipeline.run import Run, carry_out
from alberti.pipeline.sweep import sweep
from alberti.publishing import standing
from alberti.publishing.card import PICKED_ROWS
from alberti.tasks import Task
from alberti.training.data import digest
from alberti.training.job import Job
from alberti.training.loop.cluster import Cluster
from alberti.training.loop.folder import RunFolder
from alberti.training.loop.session import session
from alberti.training.reading import Sources
from alberti.training.settings import FitSettings
from alberti.training.settings_file import to_toml
from alberti.training.teacher.native import NativeTeacher

FIT_SHARE = 0.85  # of the time


def build(
    sources: Sources, folder: RunFolder, settings: FitSettings, goal: Goal, started: float
) -> dict[str, Any]:
    """Run `build`, save the int8 model in `folder`, and return its history.

    Raises `CheckFailed` after saving if the model loses to a simple baseline.
    """
    budget = Budget.of(settings, started)
    with session(settings, folder) as cluster, progress_line(budget):
        run = Run(folder, cluster, budget)
        job, identity = prepare(run.until(FIT_SHARE), sources, settings, goal)
        identity |= goal.identity() | {
            "command": "build",
            "unlabelled": digest(job.split.unlabelled),
        }
        toml = to_toml(settings, goal, sources.reading)
        history = carry_out(run, identity, toml, partial(_both_halves, job, settings, goal))
        if loss := standing.loss(checked(history, goal)):
            raise CheckFailed(
                f"{loss} The model is in {folder.folder}, to look at and not to ship."
            )
        return history


def _both_halves(job: Job, settings: FitSettings, goal: Goal, run: Run) -> Checkpoint:
    first_half = run.until(FIT_SHARE), job, settings, goal.max_megabytes
    tuned = run.shared_step("tuned", fit_model, *first_half)
    alone = replace(run, cluster=Cluster(run.cluster.device))  # The second half trains nothing.
    return run.cluster.from_main(partial(_compressed, alone, job, tuned, goal))


def _compressed(run: Run, job: Job, tuned: Checkpoint, goal: Goal) -> Checkpoint:
    """Compress the tuned model, and merge the histories of the two halves."""
    first = tuned.history
    has_rows = job.split.train and (first["scores"] or PICKED_ROWS in first["data"])
    split = job.split if has_rows else self_labelled(tuned, job.split)
    if tuned.split.cross_validated:
        split = replace(split, cross_validates=True)
    name = first["settings"]["base"].rpartition("/")[2]
    sweeps = [sweep(run, name, tuned, split, goal)]
    fast = fastest(run, sweeps, _albert_in_fp32(tuned, job.task), goal)

    history = first | fast.history
    history["data"] = first["data"] | {"unlabelled": len(split.unlabelled)}
    history["warnings"] = list(dict.fromkeys([*first["warnings"], *fast.history["warnings"]]))
    history["training"] = first["training"] | {"seconds": round(run.budget.spent)}
    if not first["scores"]:
        del history["validation"]
        history["compression"] = _without_scores(history["compression"])
        # Self-labelled texts stay out of the split record, since a person may yet label them.
        return replace(fast, history=history, split=fast.split if has_rows else tuned.split)
    metrics, count = history["validation"]["metrics"], history["validation"]["examples"]
    own = {name: metrics[name]["score"] for name in first["scores"]["model"] if name in metrics}
    history["scores"] = first["scores"] | {"model": {"examples": count} | own}
    # The compressed model has a new score, so the warning about the baseline is made anew.
    others = [each for each in history["warnings"] if each != standing.loss(first)]
    history["warnings"] = [*others, *filter(None, [standing.loss(history)])]
    return replace(fast, history=history)


def _without_scores(found: dict[str, Any]) -> dict[str, Any]:
    def unscored(figures: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in figures.items() if not name.endswith("score")}

    cost = f"By its own probabilities, that costs about {max(0, found['drop']):.1f} points."
    summary = f"{what_it_is(found)} {speed_and_size(found)} {cost}"
    return unscored(found) | {"summary": summary, "frontier": [*map(unscored, found["frontier"])]}


def _albert_in_fp32(tuned: Checkpoint, task: Task) -> Yardstick:
    """ALBERT base with dummy weights, to time against. Speed depends only on its shape."""
    own = tuned.config
    config = replace(PRESETS["base"], vocab_size=own.vocab_size, max_positions=own.max_positions)
    head = task.head(config)
    shapes = config.shapes() | head.shapes(config)
    weights = {name: np.full(shape, 0.01, np.float32) for name, shape in shapes.items()}
    model = replace(tuned, config=config, head=head, weights=weights)
    return Yardstick("ALBERT base in fp32", NativeTeacher.of(model, task))
