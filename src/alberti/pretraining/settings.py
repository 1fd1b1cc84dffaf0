"""The settings of `pretrain`, beside those that it shares with `fit`."""

from dataclasses import dataclass

from alberti.options import POSITIVE, Checked, one_of, setting
from alberti.presets import PRESETS

DEFAULTS = {"max_length": 128, "batch_size": 32, "patience": 0}
IDLE_HEAD = "untrained sentence head"  # a baseline of runs with no sentence loss
PAPER = {
    "init": "plain",
    "optimizer": "lamb",
    "lr": 0.00176,
    "batch_size": 4096,
    "max_steps": 125_000,
    "warmup": 3125 / 125_000,
    "max_length": 512,
}


@dataclass(frozen=True, kw_only=True)
class Pretraining(Checked):
    base: str | None = setting(None, "Model", "A folder or a hub id, to pretrain further.")
    preset: str | None = setting(
        None,
        "Model",
        f"Start from nothing: {', '.join(PRESETS)}. tiny without --base.",
        one_of(*PRESETS),
    )
    layers: int | None = setting(
        None, "Model", "Passes. With --base, grow it to this many.", POSITIVE
    )
    share: str | None = setting(
        None, "Model", "all, attention, ffn or none.", one_of("all", "attention", "ffn", "none")
    )
    groups: int | None = setting(None, "Model", "Groups of passes that share.", POSITIVE)
    inner: int | None = setting(None, "Model", "Blocks in one pass.", POSITIVE)
    embedding_size: int | None = setting(None, "Model", "The width E of embeddings.", POSITIVE)
    hidden_size: int | None = setting(None, "Model", "The width H of blocks.", POSITIVE)
    init: str | None = setting(
        None,
        "Model",
        "From nothing, start primed by the corpus (the default), or from plain noise.",
        one_of("primed", "plain"),
    )

    tokenizer: str | None = setting(None, "Tokenizer", "A folder or hub id with one. Else trained.")
    vocab_size: int | None = setting(None, "Tokenizer", "The preset's by default.", POSITIVE)
    keep_case: bool = setting(False, "Tokenizer", "Do not lower the case.")
    keep_accents: bool = setting(False, "Tokenizer", "Keep accents even if the text has few.")
    cache: str | None = setting(
        None, "Tokenizer", "Where prepared corpora are kept.", incidental=True
    )

    sentence_loss: str | None = setting(
        None, "Objective", "sop (the default), nsp or none.", one_of("sop", "nsp", "none")
    )
    optimizer: str | None = setting(
        None,
        "Objective",
        "lamb, the default from nothing with batches of 256 or more, or adamw.",
        one_of("lamb", "adamw"),
    )
