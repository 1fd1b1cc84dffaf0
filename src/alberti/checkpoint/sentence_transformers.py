"""A sentence-transformers folder's own way of making an embedding."""

from pathlib import Path
from typing import Any

from alberti.checkpoint.description import read_json
from alberti.errors import ModelError

MODES = {"mean_tokens": "mean", "cls_token": "first", "cls": "first"}


def embedding_settings(folder: Path) -> dict[str, Any]:
    """The settings of the task `embed`. A way that we lack keeps its name, to be refused by it."""
    try:
        modules = {
            entry["type"].rsplit(".", 1)[-1]: Path(entry["path"]).name
            for entry in read_json(folder / "modules.json")
        }
        pooling = read_json(folder / modules["Pooling"] / "config.json")
        modes = [key.removeprefix("pooling_mode_") for key, on in pooling.items() if on is True]
        modes = [mode for mode in modes if mode != "include_prompt"] or [pooling["pooling_mode"]]
        others = sorted(modules.keys() - {"Transformer", "Pooling", "Normalize"})
        settings = {
            "name": "embed",
            "pooling": " + ".join([*(MODES.get(mode, mode) for mode in modes), *others]),
            "normalize": "Normalize" in modules,
            "truncate": True,  # as it does itself, so that stored vectors stay comparable
        }
        own = folder / "sentence_bert_config.json"
        length = read_json(own).get("max_seq_length") if own.is_file() else None
    except (OSError, LookupError, TypeError, AttributeError) as error:
        raise ModelError(
            f"The sentence-transformers settings in {folder} are damaged or incomplete "
            f"({error!r}). Copy the whole folder again."
        ) from error
    return settings | ({"max_length": length} if length else {})
