"""`build`: from labelled examples to a small, fast and verified model in int8.

read -> split -> choose an encoder -> fit its heads -> tune, cutting early      (`fit`)
     -> int8 -> teach the exits -> thresholds -> save                           (`compress`)
"""

from dataclasses import replace
from functools import partial
from typing import Any

from alberti.checkpoint import Checkpoint
from alberti.compression.self_labelling import self_labelled
from alberti.compression.settings import Goal
from alberti.compression.speeds import albert_in_fp32
from alberti.pipeline.fastest import confirmed_if_strict, fastest
from alberti.pipeline.fit import choose_job, fit_identity, fit_model
from alberti.pipeline.progress import progress_line
from alberti.pipeline.run import Run, start_run
from alberti.pipeline.sweep import sweep
from alberti.training.data import digest
from alberti.training.job import Job
from alberti.training.loop.folder import RunFolder
from alberti.training.name_rows import with_rows_for_names
from alberti.training.reading import Sources, read_rows, split_rows
from alberti.training.report import merged_history
from alberti.training.settings import FitSettings
from alberti.training.settings_file import to_toml
from alberti.training.split import Split

FIT_SHARE = 0.85  # of the time


def build(
    sources: Sources, folder: RunFolder, settings: FitSettings, goal: Goal, started: float
) -> dict[str, Any]:
    """Run `build`, save the int8 model in `folder`, and return its history."""
    with start_run(settings, folder, started) as run, progress_line(run.budget):
        rows = read_rows(sources, settings, semi_supervised=True)
        split = split_rows(rows, settings)
        split = run.cluster.from_main(partial(with_rows_for_names, split, settings))
        first_half = run.until(FIT_SHARE)
        job = choose_job(first_half, split, settings, goal)

        identity = fit_identity(run, job, settings) | goal.identity()
        identity |= {"command": "build", "unlabelled": digest(job.split.unlabelled)}
        if finished := run.begin(identity, to_toml(settings, goal, sources.reading)):
            return confirmed_if_strict(finished.history, goal)

        with run.resumable():
            tuned = run.shared_step(
                "tuned", fit_model, first_half, job, settings, goal.max_megabytes
            )
            # The second half trains nothing, so it needs no other ranks.
            fast = run.cluster.from_main(lambda: _compress(run.on_main_rank(), job, tuned, goal))
        return run.save(fast)


def _compress(run: Run, job: Job, tuned: Checkpoint, goal: Goal) -> Checkpoint:
    """The fastest int8 form of the tuned model that meets the goal, with the whole history."""
    split = _split_to_judge_by(tuned, job.split)
    name = tuned.history["settings"]["base"].rpartition("/")[2]
    sweeps = [sweep(run, name, tuned, split, goal)]
    fast = fastest(run, sweeps, albert_in_fp32(tuned, job.task), goal)
    history = merged_history(tuned.history, fast.history, len(split.unlabelled), run.budget.spent)
    # The record is that of the user's rows, without any that the model labelled itself.
    return replace(fast, history=history, split=tuned.split.for_int8(tuned.split.valid))


def _split_to_judge_by(tuned: Checkpoint, split: Split) -> Split:
    """The split as the first half left it, with self-labelled rows if either side has none."""
    if not tuned.history["scores"]:  # Rows that gave the first half no score give none here.
        split = split.as_picked()
    if not (split.train and any(split.folds)):
        return self_labelled(tuned, split)
    return replace(split, cross_validates=bool(tuned.split.cross_validated))
