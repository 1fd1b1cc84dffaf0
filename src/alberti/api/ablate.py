"""`alberti.ablate`. PyTorch is loaded only when it is called."""

import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from alberti.api.bench import bench
from alberti.api.fit import fit, require_training
from alberti.api.info import info
from alberti.api.messages import shown
from alberti.api.pretrain import File, pretrain
from alberti.checkpoint import read_description
from alberti.config import PRESETS
from alberti.corpus.documents import corpus_files
from alberti.data import read_labelled
from alberti.errors import CheckFailed, UsageError
from alberti.files import atomic_file, check_output
from alberti.machine import is_main_rank
from alberti.pretraining.settings import IDLE_HEAD
from alberti.studies import grids, report

log = logging.getLogger("alberti")

FORMAT = 1
STEPS, TIME, TUNING_STEPS = 200, "3m", 150


def ablate(
    study: str,
    output: File | None = None,
    *,
    corpus: File | Sequence[File] = (),
    data: File | None = None,
    preset: str = "tiny",
    seeds: int = 2,
    progress: bool = True,
    **options: Any,
) -> dict[str, Any]:
    """Run one of the paper's comparisons, or go on with it, and write its table and plot.

    Each variant is pretrained on `corpus` with each seed and, if there is labelled `data`, tuned.
    `options` go to `pretrain`.
    """
    grid, folder = grids.study(study, preset), Path(output or f"ablation-{study}").expanduser()
    if study != "sizes" and not corpus:
        raise UsageError(f"The study {study} pretrains models. Give it text with --corpus.")
    if seeds < 1:
        raise UsageError(f"--seeds must be at least 1, not {seeds}.")
    require_training()
    if grid.by_time and {"max_steps", "epochs"} & options.keys():
        raise UsageError(f"The study {study} gives each model the same --time-budget, not steps.")
    limit: dict[str, Any] = {"time_budget": TIME, "epochs": 1000} if grid.by_time else {}
    options = (limit or {"max_steps": None if "epochs" in options else STEPS}) | options
    if corpus:
        corpus_files([corpus] if isinstance(corpus, str | os.PathLike) else corpus)
    if data is not None:
        read_labelled(data)
    plan = {"study": study, "preset": preset, "corpus": corpus, "data": data, **options}
    notes = _open(folder, json.loads(json.dumps(plan, default=os.fspath)))
    runs: list[list[dict[str, Any]]] = []
    from alberti.training.cluster import join_cluster
    from alberti.training.hardware import choose_device

    # Joined once for all the runs: ranks cannot part and meet again.
    with shown(progress), join_cluster(choose_device(options.get("device", "auto"))):
        if grid.by_time and not notes["runs"]:  # or the first model would pay for tokenising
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
                if name not in notes["runs"]:
                    notes["runs"][name] = _run(study, folder / name, corpus, data, settings, preset)
                    _save(folder, notes)
                runs[-1].append(notes["runs"][name])
    rows = report.summarise(grid, runs)
    if is_main_rank():
        report.write(study, grid, rows, folder)
    return {"study": study, "output": folder, "paper": grid.paper, "results": rows}


def _grown_from(model: Path) -> dict[str, Any]:
    """It settles the tokenizer, and its optimiser goes on."""
    used = read_description(model).history["settings"]
    settled = dict.fromkeys(("tokenizer", "vocab_size", "keep_case", "keep_accents"))
    return settled | {"base": model, "optimizer": used["optimizer"]}


def _run(
    study: str, folder: Path, corpus: Any, data: File | None, settings: dict[str, Any], preset: str
) -> dict[str, Any]:
    if study == "sizes":
        from alberti.studies.speeds import preset_speeds

        return preset_speeds(settings["preset"])
    model = folder / "pretrained"
    result = pretrain(corpus, model, resume=True, progress=False, **settings)
    found: dict[str, Any] = {
        "parameters": info(model)["parameters"],
        "steps": result.training["steps"],
    }
    found |= {name: value for name, value in result.scores.items() if name != "examples"}
    found |= result.baselines.get(IDLE_HEAD, {})
    if data is not None:
        from alberti.training.defaults import learning_rate

        tuning = {"base": model, "seed": settings["seed"], "max_steps": TUNING_STEPS}
        tuning["lr"] = learning_rate(PRESETS[preset])  # or it would vary with the width
        try:
            tuned = fit(data, folder / "tuned", resume=True, progress=False, **tuning)
        except CheckFailed as failure:  # a result too: this variant could not learn the task
            log.warning(failure)
            return found | {"tuned_score": None}
        found["tuned_score"] = tuned.scores[tuned.metric]
        found["texts_per_second"] = bench(tuned.output, data, rows=100).texts_per_second
    return found


def _open(folder: Path, plan: dict[str, Any]) -> dict[str, Any]:
    path = folder / "study.json"
    if not path.is_file():
        if is_main_rank():
            check_output(folder)
        notes = {"format": FORMAT, "plan": plan, "runs": {}}
        _save(folder, notes)
        return notes
    try:
        notes = json.loads(path.read_bytes())
        changed = [
            key for key in {*plan, *notes["plan"]} if plan.get(key) != notes["plan"].get(key)
        ]
        newer = notes["format"] > FORMAT
    except (ValueError, LookupError, TypeError) as error:
        raise UsageError(f"{path} is damaged. Give a new folder.") from error
    if changed or newer:
        cause = "a newer Alberti" if newer else f"another {' and '.join(sorted(changed))}"
        raise UsageError(f"{folder} holds a study made with {cause}. Give a new folder.")
    return notes


def _save(folder: Path, notes: dict[str, Any]) -> None:
    if is_main_rank():
        with atomic_file(folder / "study.json") as partial:
            partial.write_text(json.dumps(notes, indent=1))
