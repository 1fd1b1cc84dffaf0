"""`alberti.ablate`. PyTorch is loaded only when it is called."""

import hashlib
import logging
import os
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from alberti.api.bench import bench
from alberti.api.fit import fit, require_training
from alberti.api.info import info
from alberti.api.messages import shown
from alberti.api.options import output_file
from alberti.api.pretrain import File, pretrain
from alberti.checkpoint import read_description
from alberti.config import PRESETS
from alberti.corpus.documents import content_key, corpus_files
from alberti.data import ReadOptions, read_labelled
from alberti.errors import CheckFailed, UsageError
from alberti.machine import is_main_rank
from alberti.pretraining.settings import IDLE_HEAD
from alberti.studies import grids, report
from alberti.studies.notes import Notes
from alberti.training.settings import INCIDENTAL, resolve

log = logging.getLogger("alberti")

STEPS, TIME, TUNING_STEPS = 200, "3m", 150
READING = {"text_column", *asdict(ReadOptions())}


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

    reading = {name: options.pop(name) for name in READING & options.keys()}
    options = _with_length(study, grid, options)
    plan = {k: v for k, v in options.items() if k not in (*INCIDENTAL, "cache")}
    plan |= {"study": study, "preset": preset, "tuning_steps": tuning_steps}
    notes = Notes(folder, plan | _contents(sources, data, reading))
    tuning = {"max_steps": tuning_steps, "lr": learning_rate(PRESETS[preset])}  # for every width
    tuning |= {k: v for k, v in options.items() if k in INCIDENTAL}
    tune = partial(_tuned, data, reading, tuning)
    runs: list[list[dict[str, Any]]] = []
    # Joined once for all the runs: ranks cannot part and meet again.
    with shown(progress), join_cluster(choose_device(options.get("device", "auto"))):
        if grid.by_time and not notes.runs:  # or the first model would pay for tokenising
            once: dict[str, Any] = options | {"preset": preset, "max_steps": 1, "time_budget": None}
            pretrain(corpus, folder / "warm-up", resume=True, progress=False, **once)
        for number, variant in enumerate(grid.variants):
            runs.append([])
            for seed in range(1 if study == "sizes" else seeds):
                name = f"{number}-seed-{seed}"
                log.info(f"{study}: {variant.name}, seed {seed}")
                start: dict[str, Any] = {"preset": preset}
                if grid.grows and number:
                    start = _grown_from(folder / f"{number - 1}-seed-{seed}/pretrained")
                settings = options | start | variant.settings | {"seed": seed}
                if name not in notes.runs and study == "sizes":
                    from alberti.studies.speeds import preset_speeds

                    notes.add(name, preset_speeds(variant.name))
                elif name not in notes.runs:
                    model = folder / name / "pretrained"
                    notes.add(name, _pretrained(corpus, model, settings) | tune(model, seed))
                runs[-1].append(notes.runs[name])
    rows = report.summarise(grid, runs)
    if is_main_rank():
        report.write(study, grid, rows, folder)
    return {"study": study, "output": folder, "paper": grid.paper, "results": rows}


def _with_length(study: str, grid: grids.Study, options: dict[str, Any]) -> dict[str, Any]:
    """The options, with how long a run is if they do not say."""
    if not grid.by_time:
        return options if {"epochs", "recipe"} & options.keys() else {"max_steps": STEPS} | options
    if {"max_steps", "epochs"} & options.keys():
        raise UsageError(f"The study {study} gives each model the same --time-budget, not steps.")
    return {"time_budget": TIME, "epochs": 1000} | options


def _contents(
    corpus: Sequence[File], data: File | None, reading: dict[str, Any]
) -> dict[str, str | None]:
    """What the files hold, wherever they lie. Bad ones are refused here, before any training."""
    found: dict[str, str | None] = {"corpus": None, "data": None}
    if corpus:
        found["corpus"] = content_key(corpus_files(corpus), ReadOptions())
    if data is not None:
        rows = read_labelled(data, resolve(None, reading)[-1]).examples
        found["data"] = hashlib.sha256(repr(rows).encode()).hexdigest()
    return found


def _grown_from(model: Path) -> dict[str, Any]:
    """It settles the tokenizer, and its optimiser and rate go on."""
    used = read_description(model).history["settings"]
    settled = dict.fromkeys(("tokenizer", "vocab_size", "keep_case", "keep_accents", "init"))
    return settled | {"base": model, "optimizer": used["optimizer"], "lr": used["lr"]}


def _pretrained(corpus: Any, model: Path, settings: dict[str, Any]) -> dict[str, Any]:
    result = pretrain(corpus, model, resume=True, progress=False, **settings)
    scores = result.scores | result.baselines.get(IDLE_HEAD, {})
    return {
        "parameters": info(model)["parameters"],
        "steps": result.training["steps"],
        **{name: value for name, value in scores.items() if name != "examples"},
        # Fair where a time budget has left each run its own number of held-out rows.
        "under_unigram": result.baselines["unigram"]["mlm_loss"] - scores["mlm_loss"],
    }


def _tuned(
    data: File | None, reading: dict[str, Any], settings: dict[str, Any], model: Path, seed: int
) -> dict[str, Any]:
    if data is None:
        return {}
    options: dict[str, Any] = settings | reading | {"base": model, "seed": seed, "keep_shape": True}
    try:
        tuned = fit(data, model.with_name("tuned"), resume=True, progress=False, **options)
    except CheckFailed as failure:  # a result too: this variant could not learn the task
        if isinstance(failure.__cause__, OSError):
            raise
        log.warning(failure)
        return {"tuned_score": None}
    speed = bench(tuned.output, data, rows=100, **reading).texts_per_second
    return {"tuned_score": tuned.scores[tuned.metric], "texts_per_second": speed}
