"""`alberti.ablate`. It drives the public functions as a user would.

PyTorch is loaded only when it is called.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from alberti.api.fit import require_training
from alberti.api.options import output_file, read_options
from alberti.corpus.documents import content_key, corpus_files
from alberti.data import ReadOptions, read_labelled
from alberti.errors import UsageError
from alberti.files import File
from alberti.machine import is_main_rank
from alberti.messages import shown
from alberti.options import incidental_names, split_off, warn_of_unused
from alberti.presets import PRESETS
from alberti.pretraining.settings import Pretraining
from alberti.studies import grids, report
from alberti.studies.notes import Notes, rows_digest
from alberti.studies.runs import Runner
from alberti.training.settings import LoopSettings

STEPS, TIME, TUNING_STEPS = 200, "3m", 150


def ablate(
    study: str,
    output: File | None = None,
    *,
    corpus: File | Sequence[File] = (),
    data: File | None = None,
    preset: str = "tiny",
    seeds: int = 2,
    tuning_steps: int = TUNING_STEPS,
    progress: bool = True,
    **options: Any,
) -> dict[str, Any]:
    """Run one of the paper's comparisons, or go on with it, and write its table and plot.

    Each variant is pretrained on `corpus` with each seed and, if there is labelled `data`, tuned.
    The `options` for reading a file apply to `data`, and the others go to `pretrain`.
    """
    grid, folder = grids.study(study, preset), Path(output or f"ablation-{study}").expanduser()
    if study != "sizes" and not corpus:
        raise UsageError(f"The study {study} pretrains models. Give it text with --corpus.")
    for name, count in {"--seeds": seeds, "--tuning-steps": tuning_steps}.items():
        if count < 1:
            raise UsageError(f"{name} must be at least 1, not {count}.")
    sources = [corpus] if isinstance(corpus, str | os.PathLike) else corpus
    for name in (report.TABLE, report.PLOT):
        output_file(folder / name, data, *sources)
    require_training()
    from alberti.training.defaults import learning_rate
    from alberti.training.loop.cluster import join_cluster
    from alberti.training.loop.hardware import choose_device

    reading, options = split_off(ReadOptions, options)
    warn_of_unused(reading if data is None else (), "a study without --data")
    if study == "sizes":
        files = [name for name, given in {"corpus": corpus, "data": data}.items() if given]
        warn_of_unused([*files, *options], "the study sizes, which trains no model")
    options = _with_length(study, grid, options)
    incidental = incidental_names(LoopSettings, Pretraining)
    plan = {name: value for name, value in options.items() if name not in incidental}
    plan |= {"study": study, "preset": preset, "tuning_steps": tuning_steps}
    notes = Notes(folder, plan | _contents(sources, data, reading))
    tuning = {name: options[name] for name in incidental_names(LoopSettings) & options.keys()}
    # Every variant is tuned at the preset's rate, whatever its own width.
    tuning |= {"max_steps": tuning_steps, "lr": learning_rate(PRESETS[preset])}
    runner = Runner(study, grid, folder, notes, corpus, preset, options, data, reading, tuning)
    # All the runs share one process group, since ranks cannot form a second one.
    with shown(progress), join_cluster(choose_device(options.get("device", "auto"))):
        runs = runner.run_all(seeds)
    rows = report.summarise(grid, runs)
    if is_main_rank():
        report.write(study, grid, rows, folder)
    return {"study": study, "output": folder, "paper": grid.paper, "results": rows}


def _with_length(study: str, grid: grids.Study, options: dict[str, Any]) -> dict[str, Any]:
    """The options, with the default length of a run unless they set one."""
    if not grid.by_time:
        return options if {"epochs", "recipe"} & options.keys() else {"max_steps": STEPS} | options
    if {"max_steps", "epochs"} & options.keys():
        raise UsageError(f"The study {study} gives each model the same --time-budget, not steps.")
    return {"time_budget": TIME, "epochs": 1000} | options


def _contents(
    corpus: Sequence[File], data: File | None, reading: dict[str, Any]
) -> dict[str, str | None]:
    """Digests of the files' contents. Reading them here refuses bad ones before any training."""
    found: dict[str, str | None] = {"corpus": None, "data": None}
    if corpus:
        found["corpus"] = content_key(corpus_files(corpus), ReadOptions())
    if data is not None:
        found["data"] = rows_digest(read_labelled(data, read_options(reading)).examples)
    return found
