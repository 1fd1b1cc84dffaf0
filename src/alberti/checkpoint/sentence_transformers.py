"""The files by which sentence-transformers says how a model embeds or ranks, in both directions."""

import json
import logging
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from alberti.checkpoint.description import Description, read_json
from alberti.checkpoint.stored import typed
from alberti.config import Head
from alberti.errors import ModelError, UsageError
from alberti.text.settings import encoder_settings

log = logging.getLogger("alberti")

MODULES, POOLING = "modules.json", "1_Pooling/config.json"
ENCODER, GENERAL = "sentence_bert_config.json", "config_sentence_transformers.json"
FILES = (MODULES, POOLING, ENCODER, GENERAL)
MODES = {"mean_tokens": "mean", "cls_token": "first", "cls": "first"}
SCORE_FUNCTIONS = {"regress": "Sigmoid", "multilabel": "Sigmoid", "classify": "Softmax"}
# The keys of the encoder's module that we follow, or that change no output. Any other that is set,
# such as `processor_kwargs` or `model_kwargs`, is refused by name.
UNDERSTOOD = {
    *("max_seq_length", "do_lower_case", "transformer_task", "modality_config"),
    *("module_output_name", "unpad_inputs", "backend"),
    *("trust_remote_code", "attn_implementation", "dtype", "torch_dtype"),
}


def with_their_settings(found: Description, folder: Path) -> Description:
    """The model as sentence-transformers would run it, if that library saved it."""
    if not found.interchangeable:
        return found
    try:
        if (folder / MODULES).is_file():
            modules = {
                entry["type"].rsplit(".", 1)[-1]: Path(entry["path"]).name
                for entry in read_json(folder / MODULES)
            }
            general, encoder = _read_optional(folder / GENERAL), encoder_settings(folder)
        elif general := _older_cross_encoder(found, folder):
            modules, encoder = {}, {}
        else:
            return found
        unsupported = sorted(modules.keys() - {"Transformer", "Pooling", "Normalize"})
        unsupported += _not_understood(encoder)
        if general.get("model_type") == "CrossEncoder":
            head, settings = found.head, _ranking(found, general, unsupported, folder)
        else:
            head = Head("pool", found.config.hidden_size)
            settings = _embedding(folder, modules, general, unsupported)
        if (prompts := _named_prompts(general)) and not _default_prompt(general):
            _warn_once(
                f"{folder} has the prompts {', '.join(map(repr, prompts))}, and none is its "
                "default. Alberti adds only a default prompt, so put theirs before your texts: "
                f"{', '.join(map(repr, prompts.values()))}."
            )
        length = typed(encoder.get("max_seq_length"), int | None, "max_seq_length")
        length = length or _read_optional(folder / "tokenizer_config.json").get("model_max_length")
        most = found.config.max_positions
        settings["max_length"] = int(min(length or most, most))
    except (OSError, LookupError, TypeError, ValueError, AttributeError, UsageError) as error:
        raise ModelError(
            f"The sentence-transformers settings in {folder} are damaged or incomplete "
            f"({error!r}). Copy the whole folder again."
        ) from error
    own = found.task if head == found.head else {}
    # It cuts long texts, so we do too, and stored vectors stay comparable. Files that we wrote
    # have no version, and there the model's own setting holds.
    if "truncate" not in own or "__version__" in general:
        settings["truncate"] = True
    theirs = ("prompt", "prompts", "similarity")  # These are in `settings` only where they are set.
    task = {name: value for name, value in own.items() if name not in theirs} | settings
    return replace(found, head=head, task=task, history=found.history if own else {})


def write_embedding_settings(model: Description, folder: Path) -> None:
    """Write the files in their oldest form, which every version of the library reads."""
    task = model.task
    pooling = task.get("pooling", "mean")
    if pooling not in MODES.values():  # Only config.json can name such a pooling.
        return
    modules = {"Transformer": "", "Pooling": "1_Pooling"}
    modules |= {"Normalize": "2_Normalize"} if task.get("normalize") else {}
    prompt, prompts = task.get("prompt"), task.get("prompts", {})
    default = next((name for name in prompts if prompts[name] == prompt), "default")
    files = {
        MODULES: [
            {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for i, (kind, path) in enumerate(modules.items())
        ],
        POOLING: {
            "word_embedding_dimension": model.config.hidden_size,
            "pooling_mode_cls_token": pooling == "first",
            "pooling_mode_mean_tokens": pooling == "mean",
        },
        ENCODER: {"max_seq_length": task.get("max_length", model.config.max_positions)},
        GENERAL: {
            "prompts": prompts | ({default: prompt} if prompt else {}),
            "default_prompt_name": default if prompt else None,
            **({"similarity_fn_name": task["similarity"]} if "similarity" in task else {}),
        },
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content, indent=2) + "\n")


def _read_optional(path: Path) -> dict[str, Any]:
    return {**read_json(path)} if path.is_file() else {}


def _older_cross_encoder(found: Description, folder: Path) -> dict[str, Any]:
    """Before it wrote modules.json, a CrossEncoder kept its one setting in config.json."""
    # The key may be left from an older head.
    if found.head is None or found.head.kind != "sequence":
        return {}
    config = _read_optional(folder / "config.json")
    function = (config.get("sentence_transformers") or {}).get("activation_fn")
    function = function or config.get("sbert_ce_default_activation_function")
    return {"model_type": "CrossEncoder", "activation_fn": function} if function else {}


def _not_understood(settings: dict[str, Any]) -> list[str]:
    """A group of options, such as `model_kwargs`, counts if any option in it does."""
    return [
        name
        for name, value in settings.items()
        if name not in UNDERSTOOD
        and (value.keys() - UNDERSTOOD if isinstance(value, dict) else value)
    ]


@cache  # A command reads a model's description several times.
def _warn_once(message: str) -> None:
    log.warning(message)


def _named_prompts(general: dict[str, Any]) -> dict[str, str]:
    """The library saves an empty `query` and `document` with every model."""
    return {name: text for name, text in (general.get("prompts") or {}).items() if text}


def _default_prompt(general: dict[str, Any]) -> str:
    name = general.get("default_prompt_name")
    return (general["prompts"][name] or "") if name else ""


def _embedding(
    folder: Path, modules: dict[str, str], general: dict[str, Any], unsupported: list[str]
) -> dict[str, Any]:
    """An embedder's task settings. Unsupported steps are appended to the name of its pooling.

    The task then refuses them by name, but the encoder can still be tuned, or run with a pooling
    that the user chooses.
    """
    pooling = read_json(folder / modules["Pooling"] / "config.json") if "Pooling" in modules else {}
    prefix, prompt = "pooling_mode_", _default_prompt(general)
    modes = [key.removeprefix(prefix) for key in pooling if key.startswith(prefix) and pooling[key]]
    if named := pooling.get("pooling_mode"):
        modes = [named] if isinstance(named, str) else named
    steps = [*(MODES.get(mode, mode) for mode in modes or ["nothing"]), *unsupported]
    if prompt and not pooling.get("include_prompt", True):
        steps.append("include_prompt: false")
    if general.get("truncate_dim"):
        steps.append("truncate_dim")
    normalize, similarity = "Normalize" in modules, general.get("similarity_fn_name") or "cosine"
    settings = {"name": "embed", "pooling": " + ".join(steps), "normalize": normalize}
    if similarity != "cosine" and not (similarity == "dot" and normalize):
        settings["similarity"] = similarity
    prompts = {"prompt": prompt, "prompts": _named_prompts(general)}
    return settings | {name: value for name, value in prompts.items() if value}


def _ranking(
    found: Description, general: dict[str, Any], unsupported: list[str], folder: Path
) -> dict[str, Any]:
    """A CrossEncoder is transformers' classifier of pairs, with a function on its outputs."""
    is_single = found.task.get("name") == "regress"
    function = general.get("activation_fn") or ("Sigmoid" if is_single else "Identity")
    function = function.rsplit(".", 1)[-1]
    if function not in ("Identity", SCORE_FUNCTIONS.get(found.task.get("name", ""))):
        unsupported = [*unsupported, f"the activation_fn {function}"]
    if _default_prompt(general):
        unsupported = [*unsupported, "default_prompt_name"]
    if unsupported:
        source = MODULES if (folder / MODULES).is_file() else "that setting in config.json"
        raise ModelError(
            f"The CrossEncoder in {folder} uses {' and '.join(unsupported)}, which Alberti "
            f"cannot do. To run it as transformers would, use a copy without {source}."
        )
    return {"sigmoid": True} if is_single and function == "Sigmoid" else {}
