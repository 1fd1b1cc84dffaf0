"""Which steps of a `tokenizers` pipeline the C runtime can follow, and in what order."""

import json
import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import tokenizers

from alberti.text.vocabularies import SPACE, normalizer_steps

CLASS = r"\[([^\[\]\\]|\\.)+\]"
ONE_CHARACTER = re.compile(rf"{CLASS}(\|{CLASS})*")


class Kind(StrEnum):
    """A letter each, so that `ORDER` can be a regular expression."""

    REPLACE = "r"  # one character by another
    BLANK_FIRST = "b"  # a character at the start of a line, by a space
    QUOTE = "q"  # two backticks or two apostrophes, by a double quote
    EACH = "c"  # any other change of each character by itself
    MAP = "p"  # SentencePiece's precompiled map
    SQUEEZE = "s"  # a run of spaces, by one
    SQUEEZE_TO_MARK = "S"
    STRIP_END = "e"
    SPLIT = "w"  # into words, at characters that are dropped or stand alone
    MARK = "m"  # SentencePiece's mark for the start of a word
    OTHER = "?"


ORDER = re.compile("r*b?q*[rc]*p?[rc]*([se]*|e?S)w*m?")
PLAIN_KINDS = {
    **dict.fromkeys(["BertNormalizer", "Lowercase", "NFD", "NFKD", "StripAccents"], Kind.EACH),
    **dict.fromkeys(["BertPreTokenizer", "WhitespaceSplit"], Kind.SPLIT),
    "Precompiled": Kind.MAP,
}


@dataclass(frozen=True)
class Step:
    kind: Kind
    state: dict[str, Any]  # as in tokenizer.json
    stage: Any  # the library's normaliser or pre-tokenizer


def runnable_steps(backend: tokenizers.Tokenizer) -> list[Step] | None:
    """Those of the normaliser and then of the pre-tokenizer, or None if C cannot follow them."""
    splitters: Any = backend.pre_tokenizer
    if not isinstance(splitters, tokenizers.pre_tokenizers.Sequence):
        splitters = [] if splitters is None else [splitters]
    steps = []
    for stage in (*normalizer_steps(backend), *splitters):
        state = json.loads(stage.__getstate__())
        steps.append(Step(_kind(state), state, stage))
    return steps if ORDER.fullmatch("".join(step.kind for step in steps)) else None


def _kind(state: dict[str, Any]) -> Kind:
    match state:
        case {"type": "Replace", "pattern": {"String": "``" | "''"}, "content": '"'}:
            return Kind.QUOTE
        case {"type": "Replace", "pattern": {"Regex": r"\s+" | " {2,}"}, "content": " "}:
            return Kind.SQUEEZE
        case {"type": "Replace", "pattern": {"Regex": " {2,}"}} if state["content"] == SPACE:
            return Kind.SQUEEZE_TO_MARK
        case {"type": "Replace", "pattern": {"Regex": regex}, "content": content}:
            if content == " " and re.fullmatch(rf"\^{CLASS}", regex):
                return Kind.BLANK_FIRST
            if len(content) == 1 and ONE_CHARACTER.fullmatch(regex):
                return Kind.REPLACE
        case {"type": "Strip", "strip_left": False, "strip_right": True}:
            return Kind.STRIP_END
        case {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated"}:
            if ONE_CHARACTER.fullmatch(regex):
                return Kind.SPLIT
        case {"type": "Metaspace", "split": True} if state["replacement"] == SPACE:
            return Kind.MARK
    return PLAIN_KINDS.get(state["type"], Kind.OTHER)
