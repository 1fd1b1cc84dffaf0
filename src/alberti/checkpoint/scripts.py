"""A multilingual model without the word vectors of scripts that its data does not use."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from alberti.checkpoint.folder import Checkpoint
from alberti.checkpoint.packed_words import WORDS
from alberti.text.scripts import is_multilingual, tokens_for_scripts, with_only_tokens

log = logging.getLogger("alberti")

LEAST_SAVING = 0.25  # of the vocabulary; less is not worth the loss of any script


def with_used_scripts(
    model: Checkpoint, texts: Sequence[str], most: int | None = None
) -> Checkpoint:
    """A model with the same outputs for these `texts`. It reads other scripts as unknown tokens.

    To keep at most `most` tokens, those least like the texts are dropped, and read in pieces.
    A model is returned as it is if it has few words to lose, or if more than its float word
    embedding depends on the ids: a mask head, exit 0 or int8 scales.
    """
    if model.int8 or model.config.ngrams or (model.head and model.head.kind == "mask"):
        return model
    if not is_multilingual(model.tokenizer):
        return model
    if prompt := model.task.get("prompt"):  # the model reads it before every text
        texts = [prompt + text for text in texts]
    texts = [*texts, *model.task.get("prompts", {}).values()]
    kept, size = tokens_for_scripts(model.tokenizer, texts, most), model.tokenizer.size
    if len(kept) > (1 - LEAST_SAVING) * size:
        return model
    if (tokenizer := with_only_tokens(model.tokenizer, kept)) is None:
        return model
    log.info(
        f"Keeping {len(kept):,} of {size:,} word vectors: the others are for scripts and "
        "languages that the data hardly uses."
    )
    return replace(
        model,
        config=replace(model.config, vocab_size=len(kept)),
        weights=model.weights | {WORDS: model.weights[WORDS][kept]},
        tokenizer=tokenizer,
    )
