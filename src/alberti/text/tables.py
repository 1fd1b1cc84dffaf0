"""A tokenizer as the arrays that `runtime/tokenizer.h` loads."""

import json

import numpy as np
import tokenizers
from tokenizers import models

from alberti.text.characters import Unsettled, character_sections
from alberti.text.steps import Kind, runnable_steps

# A token's kind, as in runtime/vocabulary.h.
PIECE, ADDED, ADDED_NORMALIZED = 1, 2, 3
TRIE_MASK, STRIPS_LEFT, STRIPS_RIGHT = 3, 4, 8
MARKINGS = [None, "never", "first", "always"]  # in the order of `Marking` in runtime/tokenizer.c


def tokenizer_sections(
    backend: tokenizers.Tokenizer, *, complete: bool
) -> dict[str, np.ndarray] | None:
    """The arrays by name, or None if C cannot do exactly what this tokenizer does."""
    model, steps = backend.model, runnable_steps(backend)
    if steps is None or (added := _added_tokens(backend)) is None:
        return None
    if isinstance(model, models.WordPiece):
        numbers = backend.get_vocab(with_added_tokens=False)
        tokens = sorted(numbers, key=numbers.__getitem__)
        ids = sorted(numbers.values())
        unknown, prefix = numbers.get(model.unk_token), model.continuing_subword_prefix
        longest, sections = model.max_input_chars_per_word, {}
    elif isinstance(model, models.Unigram):
        state = json.loads(model.__getstate__())
        tokens = [token for token, _ in state["vocab"]]
        ids = [*range(len(tokens))]
        unknown, prefix = None if state["byte_fallback"] else state["unk_id"], ""
        longest, sections = 0, {"scores": np.array([score for _, score in state["vocab"]])}
    else:
        return None

    kinds = bytes([PIECE]) * len(tokens) + bytes(kind for _, _, kind in added)
    text = "\0".join([*tokens, *(token for token, _, _ in added), ""])
    if unknown is None or text.count("\0") != len(kinds):
        return None
    try:
        sections |= character_sections(steps, None if complete else text)
    except Unsettled:
        return None
    scheme = next((step.state["prepend_scheme"] for step in steps if step.kind == Kind.MARK), None)
    sections |= {
        "tokens": np.frombuffer(text.encode(), np.uint8),
        "ids": np.array(ids + [index for _, index, _ in added], np.uint32),
        "kinds": np.frombuffer(kinds, np.uint8),
        "prefix": np.array([*map(ord, prefix)], np.uint32),
        "settings": np.array([unknown, MARKINGS.index(scheme), min(longest, 2**31)], np.uint32),
    }
    return {f"tokenizer.{name}": array for name, array in sections.items()}


def _added_tokens(backend: tokenizers.Tokenizer) -> list[tuple[str, int, int]] | None:
    """Each one's spelling, id and kind. None if one is matched by a rule that C lacks."""
    tokens = backend.get_added_tokens_decoder()
    strips_right = any(token.rstrip for token in tokens.values())
    added = []
    for index, token in sorted(tokens.items()):
        text = token.content
        if token.normalized and backend.normalizer:
            text = backend.normalizer.normalize_str(text)
        if token.single_word or not text or (strips_right and text[0].isspace()):
            return None
        trie = ADDED_NORMALIZED if token.normalized else ADDED
        added.append((text, index, trie | STRIPS_LEFT * token.lstrip | STRIPS_RIGHT * token.rstrip))
    # The library settles a tie by the order in which the tokens were added, which it does not tell.
    distinct = {(text, kind & TRIE_MASK) for text, _, kind in added}
    return added if len(distinct) == len(added) else None
