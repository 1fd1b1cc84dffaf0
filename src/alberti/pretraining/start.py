"""What pretraining starts from: a preset with a tokenizer, or a model, perhaps grown deeper."""

import hashlib
import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from alberti import checkpoint
from alberti.checkpoint import Checkpoint, Weights
from alberti.config import Block, Config, plan_passes
from alberti.corpus.store import made_once
from alberti.corpus.vocabulary import train_tokenizer
from alberti.errors import UsageError
from alberti.options import flag
from alberti.presets import PRESETS, preset
from alberti.pretraining.settings import Pretraining
from alberti.text import Tokenizer
from alberti.training.bases import load_base
from alberti.training.settings import LoopSettings

log = logging.getLogger("alberti")

_FOR_NEW_MODEL = ("preset", "inner", "embedding_size", "hidden_size", "tokenizer")
_FOR_TRAINED_TOKENIZER = ("vocab_size", "keep_case", "keep_accents")


def from_base(name: str, settings: LoopSettings, own: Pretraining) -> Checkpoint:
    _refuse(own, "--base", *_FOR_NEW_MODEL, *_FOR_TRAINED_TOKENIZER)
    if own.init == "primed":
        raise UsageError("--init primed does not go with --base, whose weights are the start.")
    base = load_base(name, settings)
    return grown(base, own) if own.layers or own.share or own.groups else base


def from_nothing(
    own: Pretraining, cache: Path, content: str, documents: Callable[[], Iterable[list[str]]]
) -> Checkpoint:
    """A checkpoint with no weights."""
    name = own.preset or "tiny"
    shape: dict[str, Any] = {"layers": own.layers, "share": own.share, "groups": own.groups or 1}
    config = preset(name, **shape, inner=own.inner or 1, embedding_size=own.embedding_size)
    if wide := own.hidden_size:
        narrow = own.embedding_size or (config.embedding_size if config.projection else wide)
        sizes: dict[str, Any] = {
            "hidden_size": wide,
            "ffn_size": 4 * wide,
            "heads": next(n for n in range(max(1, wide // 64), 0, -1) if wide % n == 0),
        }
        config = replace(config, **sizes, embedding_size=narrow, projection=narrow != wide)
    if own.tokenizer:
        _refuse(own, "--tokenizer", *_FOR_TRAINED_TOKENIZER)
        path = Path(own.tokenizer)
        tokenizer = Tokenizer.from_folder(
            path.parent if path.is_file() else checkpoint.locate(own.tokenizer)
        )
        tokenizer = tokenizer.with_plain_typography()
    else:
        size = own.vocab_size or PRESETS[name].vocab_size
        exact = own.vocab_size is not None
        choices = {"keep_case": own.keep_case, "keep_accents": own.keep_accents, "exact": exact}
        key = hashlib.sha256(f"{content} {size} {choices}".encode()).hexdigest()[:24]

        def train(folder: Path) -> None:
            log.info(f"Training a tokenizer of {size:,} tokens.")
            train_tokenizer(documents(), size, **choices).save(
                folder, max_length=config.max_positions
            )

        tokenizer = Tokenizer.from_folder(made_once(cache / f"tokenizer-{key}", train))
    return Checkpoint(
        config=replace(config, vocab_size=tokenizer.size), weights={}, tokenizer=tokenizer
    )


def grown(base: Checkpoint, own: Pretraining) -> Checkpoint:
    """Each new pass starts as the old pass at the same share of the depth."""
    old = base.config
    layers, inner = own.layers or len(old.passes), len(old.passes[0])
    share: Any = own.share or _sharing(old)
    groups = own.groups or (
        1 if share == "none" else min(old.attention_count, old.ffn_count) // inner
    )
    passes = plan_passes(layers, share=share, groups=groups, inner=inner)
    weights = {name: a for name, a in base.weights.items() if not name.startswith(Block._fields)}
    # The passes go in reverse, so that a shared block ends up with the weights of its first pass.
    for depth in reversed(range(layers)):
        sources = old.passes[depth * len(old.passes) // layers]
        for block, source in zip(passes[depth], sources, strict=False):
            weights |= _renamed(base.weights, "attention", source.attention, block.attention)
            weights |= _renamed(base.weights, "ffn", source.ffn, block.ffn)
    return replace(base, config=replace(old, passes=passes), weights=weights)


def _renamed(weights: Weights, part: str, old: int, new: int) -> Weights:
    """The tensors of one attention or FFN, under another number."""
    before, after = f"{part}.{old}.", f"{part}.{new}."
    own = (name for name in weights if name.startswith(before))
    return {after + name.removeprefix(before): weights[name] for name in own}


def _sharing(config: Config) -> str:
    """The value of `--share` that describes this model. An ALBERT of one pass shares all."""
    attention, ffn, blocks = config.attention_count, config.ffn_count, len(config.blocks)
    if attention != ffn:
        return "attention" if attention < ffn else "ffn"
    alone = len(config.passes) == 1 and config.family == "albert"
    return "none" if attention == blocks and not alone else "all"


def _refuse(own: Pretraining, other: str, *names: str) -> None:
    for name in names:
        if getattr(own, name):
            raise UsageError(f"{flag(name)} does not go with {other}, which settles it.")
