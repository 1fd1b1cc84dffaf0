"""From a folder's name or a hub id to a folder on disk."""

import os
from pathlib import Path

from alberti.checkpoint import hub
from alberti.errors import ModelError

Model = str | os.PathLike[str]


def locate(model: Model, *, weights: bool = True) -> Path:
    """A folder wins over a hub id, which may be pinned as `name@revision`."""
    path = Path(model).expanduser()
    if path.is_dir():
        return path
    if path.exists():
        raise ModelError(f"{model} is a file. Give the folder that holds the model's config.json.")
    if not isinstance(model, str) or not (found := hub.HUB_ID.fullmatch(model)):
        raise ModelError(f"There is no model folder {model}. Check the path.")
    return hub.fetch(found["repo"], found["revision"], weights=weights)
