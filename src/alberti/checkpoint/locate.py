"""From a folder's name or a hub id to a folder on disk."""

import logging
import os
import re
from pathlib import Path

from alberti.checkpoint.weights import WEIGHT_FILES, shard_names
from alberti.errors import ModelError
from alberti.text.vocabularies import LOADERS

Model = str | os.PathLike[str]

log = logging.getLogger("alberti")
HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
SETTINGS = (
    "tokenizer_config.json",
    "split.json",
    "modules.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
)


def locate(model: Model, *, weights: bool = True) -> Path:
    """A folder wins over a hub id, and a cached model is used without asking the hub."""
    path = Path(model).expanduser()
    if path.is_dir():
        return path
    if path.exists():
        raise ModelError(f"{model} is a file. Give the folder that holds the model's config.json.")
    if not isinstance(model, str) or not HUB_ID.fullmatch(model):
        raise ModelError(f"There is no model folder {model}. Check the path.")
    return _cached(model, weights) or _download(model, weights)


def _cached(repo: str, weights: bool) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(repo, "config.json")
    except ValueError:  # not a valid id
        return None
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    if not weights:
        return folder
    name = next((name for name in WEIGHT_FILES if (folder / name).is_file()), None)
    if name is None or not any((folder / name).is_file() for name in LOADERS):
        return None
    return (
        folder if all((folder / shard).is_file() for shard in shard_names(folder, name)) else None
    )


def _download(repo: str, weights: bool) -> Path:
    from huggingface_hub import hf_hub_download, list_repo_files

    try:
        folder = Path(hf_hub_download(repo, "config.json")).parent
        if not weights:
            return folder
        present = set(list_repo_files(repo))
        log.info("Downloading %s; later runs use the cached copy.", repo)
        # Repositories hold the same weights in several formats: fetch only the best one.
        tokenizer = [name for name in LOADERS if name in present][:1]
        for name in [*present.intersection(SETTINGS), *tokenizer]:
            hf_hub_download(repo, name)
        for name in [name for name in WEIGHT_FILES if name in present][:1]:
            hf_hub_download(repo, name)
            for shard in shard_names(folder, name):
                hf_hub_download(repo, shard)
    except ModelError:
        raise
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        raise ModelError(
            f"There is no model folder {repo}, and the hub gave no model of that name "
            f"({type(error).__name__}). Check the spelling, the network and, for a private "
            "model, your token."
        ) from error
    return folder
