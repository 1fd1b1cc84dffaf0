"""A model folder, read whole and checked, or written whole."""

import hashlib
import logging
import math
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from alberti.checkpoint import description, hub
from alberti.checkpoint.contents import MODEL, OLDER_CONFIGS, WORK
from alberti.checkpoint.description import Description
from alberti.checkpoint.families import family_named
from alberti.checkpoint.locate import Model, locate
from alberti.checkpoint.names import from_transformers, to_transformers, transformers_name
from alberti.checkpoint.packed_words import pack_words, unpack_words
from alberti.checkpoint.sentence_transformers import with_their_settings, write_embedding_settings
from alberti.checkpoint.split_record import SplitRecord, write_split
from alberti.checkpoint.tensors import StoredTensors
from alberti.checkpoint.weights import Weights, read_weights, write_weights
from alberti.config import Config, Shapes, layer_shapes
from alberti.errors import ModelError
from alberti.text import Tokenizer
from alberti.text.settings import withholds_segments

log = logging.getLogger("alberti")

SAMPLED_WEIGHTS = 8
HALF_PRECISION = 2**-7  # Saving a weight as bfloat16 changes it by less than this share.


@dataclass(frozen=True, kw_only=True)
class Checkpoint(Description):
    """A model in memory. Weights have our names, and are float32 unless `int8`."""

    weights: Weights
    tokenizer: Tokenizer
    folder: Path | None = None  # where it was read from
    split: SplitRecord = field(default_factory=SplitRecord)  # to write; `read` leaves it empty

    @property
    def lineage(self) -> tuple[str, ...]:
        """The `sources` of a model that is made from this one. A folder gives only its name."""
        if self.folder is None:
            return self.sources
        return (*self.sources, hub.pinned_name(self.folder) or self.folder.resolve().name)

    def digest(self) -> str:
        """A hash of the weights."""
        total = hashlib.sha256()
        for _, array in sorted(self.weights.items()):
            total.update(np.ascontiguousarray(array).data)
        return total.hexdigest()


def read_description(model: Model) -> Description:
    """What a model is, without its weights."""
    return _describe(locate(model, weights=False))


def read(model: Model) -> Checkpoint:
    """Load a model. Its head is None unless the file holds all of a trained one."""
    folder = locate(model)
    found = _describe(folder)
    config, head = found.config, found.head
    stored = unpack_words(read_weights(folder), config)
    if found.interchangeable:
        stored = from_transformers(stored, config, found.skipped_positions)
    tensors = StoredTensors(stored, folder, found.int8)

    def stored_name(name: str) -> str:
        return transformers_name(name, config, head) if found.interchangeable else name

    def take(shapes: Shapes) -> Weights:
        return {name: tensors.checked(stored_name(name), shapes[name]) for name in shapes}

    def has(shapes: Shapes) -> bool:
        return all(stored_name(name) in stored for name in shapes)

    weights = take(config.shapes())
    wide = config.hidden_size
    pooler, order = layer_shapes("head.pooler", wide, wide), layer_shapes("head.order", 2, wide)
    if has(pooler):  # A pretrained pooler is a good start for a new head.
        weights |= take(pooler)
    if has(pooler | order):
        weights |= take(order)
    if head is not None and has(head.shapes(config)):
        weights |= take(head.shapes(config))
    else:
        found = replace(found, head=None, task={})
    if found.int8:
        weights |= tensors.int8_parts(weights, config.hidden_size)
    if found.head_sample and found.head:
        found = _unless_retrained(found, _head_sample(weights), folder)
    tokenizer = _read_tokenizer(folder, config)
    return Checkpoint(**vars(found), weights=weights, tokenizer=tokenizer, folder=folder)


def megabytes(folder: Path) -> float:
    """The size of a model's own files, without a run's logs or the user's files."""
    return sum(path.stat().st_size for path in MODEL.paths(folder) if path.is_file()) / 1e6


def write_files(checkpoint: Checkpoint, folder: Path) -> None:
    """The weights, the tokenizer and the config. `publishing` adds the card."""
    config, weights, tokenizer = checkpoint.config, checkpoint.weights, checkpoint.tokenizer
    if checkpoint.interchangeable:
        skipped = tokenizer.pad + 1 if family_named(config.family).skips_positions else 0
        weights = to_transformers(weights, config, checkpoint.head, skipped)
        if checkpoint.head and checkpoint.head.kind == "pool":
            write_embedding_settings(checkpoint, folder)
    write_weights(pack_words(weights, config), folder / MODEL.weights)
    length = checkpoint.task.get("max_length", config.max_positions)
    tokenizer.save(folder, max_length=length, segments=config.segments > 1)
    if checkpoint.split.train or checkpoint.split.valid:
        write_split(checkpoint.split, folder)
    rendered = description.render(checkpoint, tokenizer, _head_sample(checkpoint.weights))
    # A file name that is not UTF-8 has surrogates, whose escapes are valid JSON.
    (folder / MODEL.manifest).write_text(rendered, encoding="utf-8", errors="backslashreplace")


def _describe(folder: Path) -> Description:
    for name in (MODEL.manifest, *OLDER_CONFIGS):
        if (folder / name).is_file():
            return with_their_settings(description.parse(folder / name), folder)
    if (folder / WORK).is_dir():
        raise ModelError(f"{folder} holds a run that has not finished. Repeat it with --resume.")
    raise ModelError(f"{folder} is not a model folder: it has no config.json.")


def _head_sample(weights: Weights) -> list[float]:
    return np.ravel(weights.get("head.output.weight", ()))[:SAMPLED_WEIGHTS].tolist()


def _unless_retrained(found: Description, sample: list[float], folder: Path) -> Description:
    """Calibration and scores hold only for the weights that they were measured on."""
    pairs = zip(sample, found.head_sample, strict=False)
    if all(math.isclose(a, b, rel_tol=HALF_PRECISION, abs_tol=1e-7) for a, b in pairs):
        return found
    log.info(f"{folder} was trained further elsewhere, so its calibration and scores are not used.")
    calibration = ("temperature", "thresholds", "min_score", "min_scores")
    task = {k: v for k, v in found.task.items() if k not in calibration}
    if task.get("no_answer_threshold"):
        task["no_answer_threshold"] = 0.0
    return replace(found, task=task, history={})


def _read_tokenizer(folder: Path, config: Config) -> Tokenizer:
    tokenizer, rows = Tokenizer.from_folder(folder), config.vocab_size
    # Embeddings are often padded to a round size, but not by hundreds of rows.
    if not rows - 256 <= (size := tokenizer.size) <= rows:
        raise ModelError(
            f"The tokenizer in {folder} has {size:,} tokens, but the model's vocabulary has "
            f"{rows:,}. Use the tokenizer files that the model was trained with."
        )
    withheld = config.segments > 1 and withholds_segments(folder)
    takes_segments = family_named(config.family).has_segments and not withheld
    if tokenizer.template.has_segments and not takes_segments:
        return tokenizer.without_segments()
    return tokenizer
