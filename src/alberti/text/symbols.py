"""Emoji and other symbols that a vocabulary lacks, as new tokens of its own."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import tokenizers

from alberti.text.tokenizer import Tokenizer
from alberti.text.vocabularies import EMOJI, EMOJI_MARKS

FEWEST_TEXTS, MOST_SYMBOLS = 2, 1000
# By range, so that it also matches emoji that are newer than Python's Unicode tables.
ANY_EMOJI = re.compile(f"[{EMOJI}{EMOJI_MARKS}]")


def missing_symbols(tokenizer: Tokenizer, texts: Sequence[str]) -> list[str]:
    """The unknown symbols and punctuation that several texts use, as the normaliser spells them."""
    counts: Counter[str] = Counter()
    for character, count in sorted(Counter(chain.from_iterable(map(set, texts))).items()):
        if _is_symbol(character):
            counts.update(dict.fromkeys(filter(_is_symbol, tokenizer.normalised(character)), count))
    often = [symbol for symbol, count in counts.most_common() if count >= FEWEST_TEXTS]
    pairs = zip(often, tokenizer.encode(often), strict=True)
    return sorted([symbol for symbol, ids in pairs if tokenizer.unknown in ids][:MOST_SYMBOLS])


def with_tokens(tokenizer: Tokenizer, symbols: Sequence[str]) -> Tokenizer:
    """Append the symbols to the vocabulary itself, since added tokens would slow every text."""
    if not symbols:
        return tokenizer
    state = json.loads(tokenizer.serialised())
    model = state["model"]
    # Added tokens go in too, or the library would number them anew after the symbols.
    tokens = [*map(tokenizer.token, range(tokenizer.size)), *symbols]
    if model["type"] == "Unigram":
        rarest = min(score for _, score in model["vocab"])
        model["vocab"] += [[token, rarest] for token in tokens[len(model["vocab"]) :]]
    else:
        model["vocab"] = {token: index for index, token in enumerate(tokens) if token}
    backend = tokenizers.Tokenizer.from_str(json.dumps(state))
    return Tokenizer(backend, tokenizer.settings, tokenizer.template)


def _is_symbol(character: str) -> bool:
    return unicodedata.category(character)[0] in "SP" or bool(ANY_EMOJI.match(character))
