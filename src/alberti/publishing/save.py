"""A model and its card, written whole or not at all."""

from dataclasses import replace
from pathlib import Path

from alberti.checkpoint import Checkpoint
from alberti.checkpoint.folder import write_files
from alberti.checkpoint.output import output_folder
from alberti.publishing.card import render_card


def save_model(model: Checkpoint, folder: Path, *, overwrite: bool = False) -> None:
    with output_folder(folder, overwrite=overwrite) as staging:
        fill_folder(model, staging)


def fill_folder(model: Checkpoint, staging: Path) -> None:
    """Write into an empty folder, whose files the caller then moves into place."""
    model = replace(model, sources=model.lineage)
    (staging / "README.md").write_text(render_card(model), encoding="utf-8")
    write_files(model, staging)
