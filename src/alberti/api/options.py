"""Arguments that several public functions share."""

from collections.abc import Mapping
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

from alberti import checkpoint
from alberti.checkpoint.contents import MODEL
from alberti.data import ReadOptions, Source
from alberti.data.formats.sources import reads_file
from alberti.engine import Predictor
from alberti.engine.options import LoadOptions
from alberti.errors import UsageError
from alberti.files import File, check_writable, is_same_file
from alberti.listing import would_list
from alberti.options import build, split_off

ModelOrPredictor = checkpoint.Model | Predictor


def read_options(given: Mapping[str, Any]) -> ReadOptions:
    [options] = build([ReadOptions], given)
    return options


def split_options(
    model: ModelOrPredictor, given: Mapping[str, Any]
) -> tuple[Predictor, ReadOptions]:
    """Load the model with those options that `load` takes. The rest are for reading the data."""
    loading, others = split_off(LoadOptions, given)
    reading = read_options(others)
    if not isinstance(model, Predictor):
        return Predictor(model, **loading), reading
    if settled := loading.keys() - {"label_names"}:
        raise UsageError(f"The model is loaded already. Give {', '.join(settled)} to alberti.load.")
    if loading.get("label_names"):  # A second copy is loaded, so the caller's keeps its labels.
        model = Predictor(model.folder, **asdict(model.options) | loading)
    return model, reading


def output_file(output: File, *sources: Source | None, model: Path | None = None) -> Path:
    """Refuse, before any work is done, a file that is read-only or that the command reads."""
    path = Path(output).expanduser()
    if any(reads_file(source, path) for source in sources):
        raise UsageError(f"{output} is the input file, and would be lost. Give another name.")
    for source in sources:
        if isinstance(source, str | PathLike) and would_list(Path(source).expanduser(), path):
            raise UsageError(
                f"{output} would become a part of the table {source}, which would then have rows "
                "twice. Write it in another folder."
            )
    if model and any(is_same_file(path, own) for own in MODEL.paths(model)):
        raise UsageError(f"Writing {output} would destroy the model {model}. Give another name.")
    check_writable(path)
    return path
