"""Writing systems: which ones texts use, and a vocabulary without the tokens of the others."""

import json
import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from statistics import fmean

import tokenizers

from alberti.text.tokenizer import Tokenizer

MAIN_SHARE = 0.05  # of the tokens in the texts; a script with this many keeps all of its tokens
FOREIGN_SHARE = 0.25  # of a multilingual vocabulary, at least, is outside its largest script
SAMPLED_TOKENS = 5000
TEXTS_AT_ONCE = 2000


@cache
def script_of(character: str) -> str | None:
    """Such as LATIN or CJK. Digits, punctuation and symbols belong to every script, so to none."""
    if unicodedata.category(character)[0] not in "LM":
        return None
    # A letter's Unicode name starts with its script, as in CYRILLIC SMALL LETTER A.
    script = unicodedata.name(character, "UNNAMED").replace("-", " ").split()[0]
    return None if script in ("COMBINING", "MODIFIER", "VARIATION") else script


def is_multilingual(tokenizer: Tokenizer) -> bool:
    """Whether much of the vocabulary is outside its largest script, going by a sample of it."""
    size = tokenizer.size
    sample = range(0, size, size // SAMPLED_TOKENS + 1)
    counts = Counter(s for index in sample for s in _scripts_in(tokenizer.spelling(index)))
    return counts.total() - max(counts.values(), default=0) >= FOREIGN_SHARE * len(sample)


def tokens_for_scripts(
    tokenizer: Tokenizer, texts: Sequence[str], most: int | None = None
) -> list[int]:
    """The ids that are worth keeping for texts like these. They include all that the texts use.

    A main script keeps every token. A rare one, such as Latin in Chinese reviews, keeps those
    that the texts use and its single letters, so that any word in it can still be spelled. The
    letters A to Z always stay, since names and codes bring them into every language.

    Many languages share a script. If that makes over `most` tokens, the ones kept are those whose
    character trigrams are commonest in the texts.
    """
    seen: Counter[int] = Counter()
    for start in range(0, len(texts), TEXTS_AT_ONCE):
        seen.update(chain.from_iterable(tokenizer.encode(texts[start : start + TEXTS_AT_ONCE])))
    spellings = [tokenizer.spelling(index) for index in range(tokenizer.size)]
    scripts = [_scripts_in(spelling) for spelling in spellings]
    counts: Counter[str] = Counter()
    for index, count in seen.items():
        if index != tokenizer.unknown:
            counts.update(dict.fromkeys(scripts[index], count))
    main = {script for script, count in counts.items() if count >= MAIN_SHARE * counts.total()}
    needed = {*seen, *tokenizer.added_ids, tokenizer.unknown, tokenizer.pad}
    needed |= {
        index
        for index, spelling in enumerate(spellings)
        if len(spelling) == 1 and (spelling.isascii() or scripts[index] <= counts.keys())
    }
    others = [index for index, own in enumerate(scripts) if index not in needed and own <= main]
    if most and len(needed) + len(others) > most:
        usual = Counter(chain.from_iterable(_trigrams(text) for text in texts[:TEXTS_AT_ONCE]))

        def likeness(index: int) -> float:
            counts = [math.log1p(usual[each]) for each in _trigrams(spellings[index])]
            return fmean(counts) if counts else math.inf  # The shortest pieces spell any word.

        others = sorted(others, key=likeness, reverse=True)[: max(0, most - len(needed))]
    return sorted({*needed, *others})


def with_only_tokens(tokenizer: Tokenizer, kept: Sequence[int]) -> Tokenizer | None:
    """A tokenizer of the `kept` tokens, renumbered. None for BPE, whose merges need them all."""
    state = json.loads(tokenizer.serialised())
    numbers = {old: new for new, old in enumerate(kept)}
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
    return Tokenizer(backend, tokenizer.settings, template)


def _trigrams(text: str) -> list[str]:
    text = text.lower()
    return [text[start : start + 3] for start in range(len(text) - 2)]


def _scripts_in(text: str) -> set[str]:
    return {script for character in text if (script := script_of(character))}
