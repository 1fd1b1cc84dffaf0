"""Loading a teacher: on Alberti's engine if that can run it, and else with transformers."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import tokenizers

from alberti.checkpoint import Description, foreign, hub
from alberti.checkpoint.description import read_json
from alberti.checkpoint.families import UnsupportedNetwork
from alberti.checkpoint.hub_errors import explain
from alberti.checkpoint.sentence_transformers import with_their_settings
from alberti.config import Head
from alberti.errors import ModelError, require
from alberti.presets import PRESETS
from alberti.tasks import Task, is_assumed, no_head, task_of
from alberti.tasks.embed import Embed, UnsupportedPooling
from alberti.text import Tokenizer
from alberti.text.specials import Template, UnsupportedSetting
from alberti.training.bases import read_trainable
from alberti.training.teacher.foreign import (
    ForeignClassifier,
    ForeignEmbedder,
    ForeignTagger,
    ForeignTeacher,
)
from alberti.training.teacher.interface import Teacher
from alberti.training.teacher.native import NativeTeacher

log = logging.getLogger("alberti")

EXTRA = "teachers"
UNSUPPORTED = (UnsupportedNetwork, UnsupportedPooling, UnsupportedSetting)
KINDS: dict[str, type[ForeignTeacher]] = {
    "sequence": ForeignClassifier,
    "token": ForeignTagger,
    "pool": ForeignEmbedder,
}


def load_teacher(name: str, wanted: str | None) -> Teacher:
    """Load a teacher. `wanted` is the task that the user has named, if any."""
    try:
        model = read_trainable(name)
        task = task_of(model, name, wanted)
    except (ModelError, UnsupportedPooling) as error:
        if not isinstance(error.__cause__ or error, UNSUPPORTED):
            raise
    else:
        if is_assumed(task, model, wanted):
            raise no_head(name)
        return NativeTeacher.of(model, _teachable(task, name))
    return _foreign_teacher(name, wanted)


def _foreign_teacher(name: str, wanted: str | None) -> Teacher:
    source, folder = _settings_folder(name)
    task = _foreign_task(name, folder, wanted)
    transformers = require("transformers", EXTRA)
    embedders = require("sentence_transformers", EXTRA) if task.head_kind == "pool" else None
    log.info(f"Alberti cannot run {name} itself, so transformers does, to teach a small encoder.")
    revision = None if Path(source).is_dir() else folder.name
    options = {"revision": revision, "trust_remote_code": False}
    try:
        if embedders:
            network = _embedder(embedders, source, options)
            words, length = network.tokenizer, network.max_seq_length
            width = len(network.encode("a", show_progress_bar=False))
        else:
            kind = getattr(transformers, f"AutoModel{foreign.ARCHITECTURES[task.head_kind]}")
            network = _with_all_weights(kind, source, options)
            words = transformers.AutoTokenizer.from_pretrained(source, **options)
            length = min(words.model_max_length, _usable_positions(network))
            width = len(task.labels)
    except Exception as error:  # Each model, and each of its libraries, has errors of its own.
        raise _not_loaded(name, error) from error
    if task.head_kind == "token" and not words.is_fast:
        raise ModelError(
            f"The tokenizer of {name} cannot say where its tokens lie in a text, which a tagger "
            "needs. Choose a model that has a tokenizer.json."
        )
    if embedders:  # The student cuts a long text where the teacher does, or else reads windows.
        task = replace(task, truncate=length <= task.max_length)
    return KINDS[task.head_kind](
        name=hub.pinned_name(folder) or folder.resolve().name,
        task=replace(task, max_length=min(task.max_length, length)),
        head=Head(task.head_kind, width),
        tokenizer=_in_our_template(words),
        network=network,
        their_tokenizer=words,
        max_length=length,
    )


def _settings_folder(name: str) -> tuple[str, Path]:
    """What the libraries call the model, and a folder that has at least its settings."""
    from huggingface_hub import snapshot_download

    if (folder := Path(name).expanduser()).is_dir():
        return str(folder), folder
    repo, _, revision = name.partition("@")
    files = [hub.CONFIG, f"*/{hub.CONFIG}", *hub.SETTINGS]
    try:
        return repo, Path(snapshot_download(repo, revision=revision or None, allow_patterns=files))
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        raise ModelError(explain(error, repo, revision or None)) from error


def _foreign_task(name: str, folder: Path, wanted: str | None) -> Task:
    """A foreign model's task, found as for our own. A stock config stands in for its shape."""
    shape = PRESETS["base"]
    head, settings = foreign.parse_head(read_json(folder / hub.CONFIG), shape)
    found = with_their_settings(Description(config=shape, head=head, task=settings), folder)
    if found.task.get("name") == "embed":  # The teacher applies its own pooling and its prompt.
        kept = found.task.keys() - {"pooling", "prompt", "prompts"}
        found = replace(found, task={key: found.task[key] for key in kept})
    if wanted != "embed" and (not found.head or found.head.kind in ("choice", "span", "mask")):
        raise ModelError(
            f"Only transformers can run {name}, and such a teacher must be a classifier, a tagger, "
            "a reranker or an embedder. Tune it in transformers first, or give --task embed."
        )
    return _teachable(task_of(found, name, wanted), name)


def _teachable(task: Task, name: str) -> Task:
    """The task as a student can learn it: one number for a text, and vectors by their direction."""
    if task.loss_kind == "squared" and len(task.labels) > 1:
        raise ModelError(
            f"{name} gives {len(task.labels)} numbers for a text, and Alberti's scorers learn one. "
            "Label your texts with it, and give each number's column to `alberti build`."
        )
    if not isinstance(task, Embed) or task.similarity == "cosine":
        return task
    log.warning(
        f"{name} compares vectors by the measure {task.similarity!r}, but the new model learns "
        "their cosine. To keep the measure, use `alberti quantize` on a model that Alberti runs."
    )
    return replace(task, similarity="cosine")


def _with_all_weights(
    kind: Any, source: str, options: dict[str, Any], unused: str | tuple[()] = ()
) -> Any:
    """Load a model of this class. Raises if a weight is made up, unless its prefix is `unused`."""
    network, report = kind.from_pretrained(
        source, dtype="float32", output_loading_info=True, **options
    )
    if missing := [name for name in report["missing_keys"] if not name.startswith(unused)]:
        raise ValueError(f"its weights lack {min(missing)}")
    return network.eval()


def _embedder(library: Any, source: str, options: dict[str, Any]) -> Any:
    network = library.SentenceTransformer(
        source, device="cpu", model_kwargs={"dtype": "float32"}, **options
    )
    # The library does not report missing weights. A model that calls itself a BERT, but brings its
    # own code, lacks many of a BERT's.
    _with_all_weights(type(network.transformers_model), source, options, unused="pooler.")
    words = network.tokenizer
    if words.pad_token is None:  # Padding is masked, so any token will do.
        words.pad_token = words.convert_ids_to_tokens(0)
    return network


def _usable_positions(network: Any) -> int:
    """How many tokens a model can read. RoBERTa and its kin count from after the padding's id."""
    if (positions := getattr(network.config, "max_position_embeddings", None) or 0) <= 0:
        return Task.max_length
    embeddings = getattr(network.base_model, "embeddings", None)
    padding = getattr(getattr(embeddings, "position_embeddings", None), "padding_idx", None)
    return positions if padding is None else positions - padding - 1


def _not_loaded(name: str, error: Exception) -> ModelError:
    if "trust_remote_code" in str(error):
        return ModelError(
            f"{name} needs code of its own, which Alberti never runs. Choose another teacher, or "
            "label your texts with it and give those to `alberti build`."
        )
    cause = str(error).strip().partition("\n")[0].rstrip(".")
    return ModelError(
        f"transformers cannot load {name}: {cause}. Copy the model again, or upgrade transformers."
    )


def _in_our_template(theirs: Any) -> Tokenizer:
    """Their tokenizer as our `Tokenizer`, to measure texts and to find a tagger's words.

    Its special tokens are only placeholders. A tokenizer that is written in Python has no backend
    to copy, so whole words stand in.
    """
    if theirs.is_fast:
        backend = tokenizers.Tokenizer.from_str(theirs.backend_tokenizer.to_str())
    else:
        backend = tokenizers.Tokenizer(tokenizers.models.WordLevel({"[UNK]": 0}, "[UNK]"))
        backend.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    marker = min(backend.get_added_tokens_decoder(), default=0)
    settings = {"unk_token": theirs.unk_token or backend.id_to_token(marker)}
    return Tokenizer(backend, settings, Template(marker, marker))
