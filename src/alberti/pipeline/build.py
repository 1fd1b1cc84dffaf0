"""`build`: from labelled examples to a small, fast and verified model in int8.

read -> split -> choose an encoder -> fit its heads -> tune, cutting early      (`fit`)
     -> int8 -> teach the exits -> thresholds -> save                           (`compress`)
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from alberti.checkpoint import Checkpoint
from alberti.compression.report import Yardstick
from alberti.compression.self_labelling import self_labelled
from alberti.compression.settings import Goal
from alberti.errors import CheckFailed
from alberti.pipeline.budget import Budget
from alberti.pipeline.compress import checked, fastest
from alberti.pipeline.fit import fit_model, prepare
from alberti.pipeline.progress import progress_line
from alberti.pipeline.run import Run, carry_out
from alberti.pipeline.sweep import sweep
from alberti.presets import PRESETS
from alberti.publishing import rival
from alberti.tasks import Task
from alberti.training.data import digest
from alberti.training.job import Job
from alberti.training.loop.cluster import Cluster
from alberti.training.loop.folder import RunFolder
from alberti.training.loop.session import session
from alberti.training.name_rows import with_rows_for_names
from alberti.training.reading import Sources, read_split
from alberti.training.report import merged_history
from alberti.training.settings import FitSettings
from alberti.training.settings_file import to_toml
from alberti.training.split import Split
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
        split = read_split(sources, settings, semi_supervised=True)
        if not split.is_few_shot:
            split = cluster.from_main(partial(with_rows_for_names, split, settings))
        job, identity = prepare(run.until(FIT_SHARE), split, settings, goal)
        identity |= goal.identity() | {
            "command": "build",
            "unlabelled": digest(job.split.unlabelled),
        }
        toml = to_toml(settings, goal, sources.reading)
        history = carry_out(run, identity, toml, partial(_both_halves, job, settings, goal))
        if defeat := rival.defeat(checked(history, goal)):
            raise CheckFailed(
                f"{defeat} The model is in {folder.folder}, to look at and not to ship."
            )
        return history


def _both_halves(job: Job, settings: FitSettings, goal: Goal, run: Run) -> Checkpoint:
    first_half = run.until(FIT_SHARE), job, settings, goal.max_megabytes
    tuned = run.shared_step("tuned", fit_model, *first_half)
    alone = replace(run, cluster=Cluster(run.cluster.device))  # The second half trains nothing.
    return run.cluster.from_main(partial(_compressed, alone, job, tuned, goal))


def _compressed(run: Run, job: Job, tuned: Checkpoint, goal: Goal) -> Checkpoint:
    split = _split_to_judge_by(tuned, job.split)
    name = tuned.history["settings"]["base"].rpartition("/")[2]
    sweeps = [sweep(run, name, tuned, split, goal)]
    fast = fastest(run, sweeps, _albert_in_fp32(tuned, job.task), goal)
    history = merged_history(tuned.history, fast.history, len(split.unlabelled), run.budget.spent)
    # The record is that of the user's rows, without any that the model labelled itself.
    return replace(fast, history=history, split=tuned.split.for_int8(tuned.split.valid))


def _split_to_judge_by(tuned: Checkpoint, split: Split) -> Split:
    """The split as the first half left it, with self-labelled rows if either side has none."""
    if not tuned.history["scores"]:
        split = split.as_picked()
    if not (split.train and any(split.folds)):
        return self_labelled(tuned, split)
    return replace(split, cross_validates=bool(tuned.split.cross_validated))


def _albert_in_fp32(tuned: Checkpoint, task: Task) -> Yardstick:
    """ALBERT base with dummy weights, to time against. Speed depends only on its shape."""
    own = tuned.config
    config = replace(PRESETS["base"], vocab_size=own.vocab_size, max_positions=own.max_positions)
    head = task.head(config)
    shapes = config.shapes() | head.shapes(config)
    weights = {name: np.full(shape, 0.01, np.float32) for name, shape in shapes.items()}
    model = replace(tuned, config=config, head=head, weights=weights)
    return Yardstick("ALBERT base in fp32", NativeTeacher.of(model, task.without_shortcut()))
