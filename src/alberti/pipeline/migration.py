"""The stages of an unfinished run in format 1 or 2, as the steps of today's format."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from alberti import checkpoint
from alberti.checkpoint import Weights
from alberti.checkpoint.weights import read_tensors

log = logging.getLogger("alberti")

NOTES = {"note lessons": "lessons", "note judged": "judged"}
TENSOR_FILES = {"exits-to_train": "exits", "ranking": "token-scores"}


def migrated_steps(folder: Path, notes: dict[str, Any] | None) -> Iterator[tuple[str, Any]]:
    """Each step's name and result. A `fit` in format 1 has a checkpoint and no `notes`."""
    if notes is None:
        yield from {"folds": [], "heads": None}.items()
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
        "outputs": tensors["outputs"],
        "has_learned": record["learned"],
        "tuning_reads": record["designs"][1],
        "initial_heads": [*map(initial_head, range(len(record["folds"]) + 1))],
        "fold_head": {},
    }
