"""Resuming an unfinished run of format 1 or 2: its split, and its stages as today's steps."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from alberti import checkpoint
from alberti.checkpoint import Weights
from alberti.checkpoint.weights import read_tensors
from alberti.data import Example
from alberti.data.copies import fingerprint
from alberti.errors import DataError
from alberti.training.data import digest
from alberti.training.inheritance import Inheritance
from alberti.training.reading import Rows, split_with_overlap
from alberti.training.settings import FitSettings
from alberti.training.split import Split, hold_out

log = logging.getLogger("alberti")

NOTES = {"note lessons": "lessons", "note judged": "judged"}
TENSOR_FILES = {"exits-to_train": "exits", "ranking": "token-scores"}


def is_older_run(earlier: dict[str, Any]) -> bool:
    """Whether the run with this identity began in format 1 or 2, which learned no symbols."""
    return bool(earlier) and not earlier.get("symbols")


def known_labels(earlier: dict[str, Any]) -> tuple[str, ...]:
    """The labels to read the data by.

    Formats 1 and 2 read a `ClassLabel` column as numbers, which a known label "0" makes us do too.
    """
    return ("0",) if is_older_run(earlier) else ()


def migrated_split(rows: Rows, settings: FitSettings, earlier: dict[str, Any]) -> Split | None:
    """The split that a run with this identity began with, or None if today's rules made it."""
    if not is_older_run(earlier):
        return None
    inherited, seed = rows.inheritance(settings, scores_data=not rows.valid), settings.seed
    if rows.valid:
        return replace(split_with_overlap(rows, inherited, seed), is_older_run=True)
    for train, held in _earlier_hold_outs(rows, inherited, seed):  # noqa: B007
        if digest(train) == earlier.get("train"):
            break
    return replace(rows.split(train, held, inherited, seed), is_older_run=True)


def _earlier_hold_outs(
    rows: Rows, inherited: Inheritance, seed: int
) -> Iterator[tuple[list[Example], list[Example]]]:
    """The hold-out of format 2, then that of format 1, which ignored what the base had seen.

    Both formats let near copies fall on different sides.
    """
    task, examples, trained = rows.task, rows.dataset.examples, inherited.record.train
    strata, is_seen = task.strata(examples), [fingerprint(row) in trained for row in examples]
    have_unseen = {stratum for stratum, seen in zip(strata, is_seen, strict=True) if not seen}
    train_only = {row for row, seen in enumerate(is_seen) if seen and strata[row] in have_unseen}
    preferred = inherited.validated_rows(examples)
    with suppress(DataError):
        yield hold_out(task, examples, seed, train_only=train_only, preferred=preferred, near=False)
    yield hold_out(task, examples, seed, near=False)


def migrated_steps(folder: Path, notes: dict[str, Any] | None) -> Iterator[tuple[str, Any]]:
    """Each step's name and result. A `fit` in format 1 has a checkpoint and no `notes`."""
    if notes is None:
        yield "folds", []
        yield "heads", None
        return
    if "max_drop" in notes["identity"]:
        log.warning("An earlier Alberti began this search, so it starts again.")
        return
    for key, value in notes.items():
        if key == "note beginning":
            yield "folds", value["folds"]
            yield "heads", _frozen_model(value, read_tensors(folder / "heads.safetensors"))
        elif key.startswith("note fold "):
            outputs = list(np.array(value["outputs"], np.float32)[:, None])
            yield f"fold-{key.split()[-1]}", value | {"outputs": outputs, "model": None}
        elif key.startswith("note runs "):
            yield f"runs-{key.split()[-1]}", value
        elif key in NOTES:
            yield NOTES[key], value
    for file, step in TENSOR_FILES.items():
        if (path := folder / f"{file}.safetensors").is_file():
            yield step, read_tensors(path)
    for stage in sorted(path.parent for path in folder.glob("stage-*/config.json")):
        yield stage.name, replace(checkpoint.read(stage), folder=None)


def _frozen_model(record: dict[str, Any], tensors: Weights) -> dict[str, Any] | None:
    if "designs" not in record:
        return None

    def group(name: str) -> Weights:
        prefix = f"{name}/"
        return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}

    def initial_head(number: int) -> dict[str, Any]:
        means, deviations = group(f"mean {number}"), group(f"deviation {number}")
        scales = [{"layer": k, "mean": means[k], "deviation": deviations[k]} for k in sorted(means)]
        sink = {"state": tensors[key]} if (key := f"sink {number}") in tensors else None
        return {"weights": group(f"start {number}"), "input_scales": scales, "sink": sink}

    return {
        "reads": record["designs"][0],
        "head": group("best"),
        "outputs": list(tensors["outputs"][:, None]),
        "has_learned": record["learned"],
        "tuning_reads": record["designs"][1],
        "initial_heads": [*map(initial_head, range(len(record["folds"]) + 1))],
        "fold_head": {},
    }
