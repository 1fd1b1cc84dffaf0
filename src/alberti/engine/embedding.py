"""The encoder for work that has no model yet: auditing labels, and choosing rows to label."""

from collections.abc import Sequence

from alberti import checkpoint
from alberti.data import Example
from alberti.engine.predictor import Predictor
from alberti.errors import ModelError
from alberti.tasks.coverage import MULTILINGUAL, has_english_letters, is_english

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"


def encoder_name(examples: Sequence[Example], names: Sequence[str] = ()) -> str:
    """The hub id of a sentence encoder for the language of these texts and label names."""
    in_english = is_english(examples) and has_english_letters([*map(Example, names)])
    return ENGLISH if in_english else MULTILINGUAL


def sentence_encoder(
    examples: Sequence[Example],
    base: checkpoint.Model | None,
    threads: int | None,
    names: Sequence[str] = (),
) -> Predictor:
    """Load `base` as an embedder, or without one the sentence encoder that suits the language."""
    if base:
        return Predictor(base, task="embed", threads=threads)
    try:
        return Predictor(encoder_name(examples, names), task="embed", threads=threads)
    except ModelError as error:
        raise ModelError(f"{error} Or name another encoder with --base.") from error
