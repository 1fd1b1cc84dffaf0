"""Arguments that several public functions share."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from alberti import checkpoint
from alberti.data import ReadOptions, Source
from alberti.engine import Predictor
from alberti.errors import UsageError
from alberti.options import build

ModelOrPredictor = checkpoint.Model | Predictor

LOADING = (
    "threads",
    "device",
    "task",
    "truncate",
    "pooling",
    "no_answer_threshold",
    "depth",
    "exit_threshold",
    "keep_tokens",
)


def read_options(given: Mapping[str, Any]) -> ReadOptions:
    [options] = build([ReadOptions], given)
    return options


def split_options(
    model: ModelOrPredictor, given: Mapping[str, Any]
) -> tuple[Predictor, ReadOptions]:
    """Load the model with those options that `load` takes. The rest are for reading the data."""
    loading = {k: v for k, v in given.items() if k in LOADING}
    reading = read_options({k: v for k, v in given.items() if k not in loading})
    if not isinstance(model, Predictor):
        return Predictor(model, **loading), reading
    if loading:
        raise UsageError(f"The model is loaded already. Give {', '.join(loading)} to alberti.load.")
    return model, reading


def output_file(output: str | os.PathLike[str], data: Source) -> Path:
    path = Path(output).expanduser()
    if isinstance(data, str | os.PathLike) and path.resolve() == Path(data).expanduser().resolve():
        raise UsageError(f"{output} is the input file, and would be lost. Give another name.")
    return path
