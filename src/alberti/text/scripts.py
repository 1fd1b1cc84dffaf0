"""Writing systems: which ones texts use, and a vocabulary without the tokens of the others."""

import json
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import tokenizers

from alberti.text.tokenizer import Tokenizer

MAIN_SHARE = 0.05  # of the tokens in the texts; a script with this many keeps all of its tokens


@cache
def script_of(character: str) -> str | None:
    """Such as LATIN or CJK. Digits, punctuation and symbols belong to every script, so to none."""
    if unicodedata.category(character)[0] not in "LM":
        return None
    # A letter's Unicode name starts with its script, as in CYRILLIC SMALL LETTER A.
    script = unicodedata.name(character, "UNNAMED").replace("-", " ").split()[0]
    return None if script in ("COMBINING", "MODIFIER", "VARIATION") else script


def tokens_for_scripts(tokenizer: Tokenizer, texts: Sequence[str]) -> list[int]:
    """The ids that are worth keeping for texts like these, which get the same tokens from them.

    A main script keeps every token. A rare one, such as Latin in Chinese reviews, keeps those
    that the texts use and its single letters, so that any word in it can still be spelled.
    """
    seen = Counter(index for ids in tokenizer.encode(texts) for index in ids)
    spellings = [tokenizer.spelling(index) for index in range(tokenizer.size)]
    scripts = [{*filter(None, map(script_of, spelling))} for spelling in spellings]
    counts: Counter[str] = Counter()
    for index, count in seen.items():
        if index != tokenizer.unknown:
            counts.update(dict.fromkeys(scripts[index], count))
    main = {script for script, count in counts.items() if count >= MAIN_SHARE * counts.total()}
    needed = {*seen, *tokenizer.added_ids, tokenizer.unknown, tokenizer.pad}
    return [
        index
        for index, (spelling, own) in enumerate(zip(spellings, scripts, strict=True))
        if index in needed or own <= main or (len(spelling) == 1 and own <= counts.keys())
    ]


def with_only_tokens(tokenizer: Tokenizer, kept: Sequence[int]) -> Tokenizer | None:
    """Renumbered in the order of `kept`. None for byte pairs, which are built from one another."""
    state, numbers = json.loads(tokenizer.serialised()), {old: new for new, old in enumerate(kept)}
    model = state["model"]
    if model["type"] == "Unigram" and not model.get("byte_fallback"):
        model["vocab"] = [entry for old, entry in enumerate(model["vocab"]) if old in numbers]
        model["unk_id"] = numbers[model["unk_id"]]
    elif model["type"] == "WordPiece":
        model["vocab"] = {t: numbers[old] for t, old in model["vocab"].items() if old in numbers}
    else:
        return None
    for token in state["added_tokens"]:
        token["id"] = numbers[token["id"]]
    template = replace(tokenizer.template, cls=numbers[tokenizer.cls], sep=numbers[tokenizer.sep])
    backend = tokenizers.Tokenizer.from_str(json.dumps(state))
    return Tokenizer(backend, tokenizer.special_tokens, template)
