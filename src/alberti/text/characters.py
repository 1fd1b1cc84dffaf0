"""A table of what a tokenizer does to each character, got by asking its own steps.

`runtime/characters.h` reads the table, and says what each flag means.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from tokenizers import Regex, normalizers, pre_tokenizers

from alberti.text.composing import MARKS, compositions
from alberti.text.steps import Kind, Step
from alberti.text.vocabularies import SPACE as WORD_MARK

FLAG_BITS = 12
UNCERTAIN, COMPOSES, SEPARATES, ALONE, STRIPPED, SPACE = (1 << bit for bit in range(6))
INVISIBLE, BLANK_FIRST, BACKTICK, APOSTROPHE, MAPPED, CLINGS = (1 << bit for bit in range(6, 12))
CODE_POINTS, PAGE = 0x110000, 256
ITSELF, END_OF_FORM, LONGEST_FORM = CODE_POINTS, CODE_POINTS + 1, 32

# Latin, Greek, Cyrillic, punctuation, kana, full-width forms and emoji.
COMMON = [(0, 0x250), (0x370, 0x460), (0x1E00, 0x1F00), (0x2000, 0x20C0), (0x2600, 0x27C0)]
COMMON += [(0x3000, 0x3100), (0xFE0E, 0xFE10), (0xFEFF, 0xFF66), (0xFFFC, 0xFFFE)]
COMMON += [(0x1F1E6, 0x1F200), (0x1F300, 0x1F700), (0x1F900, 0x1FB00)]
# Planes 4 to 13 are unassigned, and 15 and 16 are private. Their first pages stand for the rest.
EVERY_KIND = [(0, 0xD800), (0xE000, 0x40100), (0xE0000, 0xE1000), (0xF0000, 0xF0100)]
EVERY_KIND += [(0xFFF00, 0x100000), (0x10FF00, CODE_POINTS)]

SEPARATOR = "|0"  # No step changes it, makes it, or joins it to a neighbour.
IS_MARK = re.compile(f"[{MARKS}]").match
CLINGING_LETTERS = "\u0e33\u0eb3\uff9e\uff9f"


class Unsettled(Exception):
    """The steps treat characters in a way that the table cannot hold."""


def character_sections(steps: Sequence[Step], known: str | None) -> dict[str, np.ndarray]:
    """The table for every character, or only for the common ones and those in `known`.

    The capitals of the `known` characters are covered too.
    """
    codes = set(chain.from_iterable(range(*r) for r in (EVERY_KIND if known is None else COMMON)))
    distinct = "".join(set(known or ""))
    codes.update(map(ord, distinct + distinct.upper() + WORD_MARK))
    characters = [*map(chr, sorted(codes))]
    forms, flags = _normal_forms(steps, characters)

    # Words are split after the normaliser, so what it writes needs flags too.
    written = sorted(set("".join(forms)).difference(characters))
    flags = np.append(flags, np.full(len(written), UNCERTAIN, np.uint32))
    characters, forms = characters + written, forms + written
    flags |= _splitting(steps, characters) | _flags(characters, _properties)

    places, joined = _places(characters, forms)
    entries = np.full(CODE_POINTS, UNCERTAIN, np.uint32)
    entries[[*map(ord, characters)]] = places << FLAG_BITS | flags
    pages = entries.reshape(-1, PAGE)
    if known is None:
        pages[0x400:0xE00] = pages[0xE10:0xF00] = pages[0x400]
        pages[0xF00:0xFFF] = pages[0x1000:0x10FF] = pages[0xF00]
    numbers: dict[bytes, int] = {}  # Each distinct page is stored once.
    index = [numbers.setdefault(page.tobytes(), len(numbers)) for page in pages]
    pairs = compositions() if known is None else []
    strips_end = any(step.kind == Kind.STRIP_END for step in steps)
    runs = (
        step.state["content"] for step in steps if step.kind in (Kind.SQUEEZE, Kind.SQUEEZE_TO_MARK)
    )
    return {
        "pages": np.array(index, np.uint16),
        "entries": np.frombuffer(b"".join(numbers), np.uint32),
        "forms": joined,
        "pairs": np.array([ord(a) << 42 | ord(b) << 21 | ord(c) for a, b, c in pairs], np.uint64),
        "spaces": np.array([strips_end, ord(next(runs, "\0"))], np.uint32),
    }


def _normal_forms(steps: Sequence[Step], characters: list[str]) -> tuple[list[str], np.ndarray]:
    """Each character's form, and the flags for the steps that look at its neighbours."""
    forms, flags = characters, np.zeros(len(characters), np.uint32)
    decomposes = False
    for step in steps:
        if step.kind == Kind.BLANK_FIRST:
            anywhere = normalizers.Replace(Regex(step.state["pattern"]["Regex"][1:]), "")
            flags |= _flags(_apply(anywhere, forms), lambda form: 0 if form else BLANK_FIRST)
        elif step.kind == Kind.QUOTE:
            quote = step.state["pattern"]["String"][0]
            flags[[form == quote for form in forms]] |= BACKTICK if quote == "`" else APOSTROPHE
        elif step.kind == Kind.MAP:
            before, forms = forms, _apply(step.stage, forms)
            flags |= _flags(zip(before, forms, strict=True), _mapping)
        elif step.kind in (Kind.REPLACE, Kind.EACH, Kind.SQUEEZE):
            forms = _apply(step.stage, forms)
            decomposes |= len(step.stage.normalize_str("가")) > 1
    if decomposes:  # NFD also reorders a run of marks, which a table of characters cannot do.
        flags |= _flags(forms, lambda form: UNCERTAIN * any(map(unicodedata.combining, form)))
    return forms, flags


def _apply(normalizer: Any, forms: list[str]) -> list[str]:
    """Normalise each form. One call for all is several times as fast as a call for each."""
    changed: list[str] = normalizer.normalize_str(SEPARATOR.join(["", *forms])).split(SEPARATOR)[1:]
    if len(changed) != len(forms):
        raise Unsettled
    return changed


def _flags(items: Iterable[Any], rule: Callable[[Any], int]) -> np.ndarray:
    return np.fromiter(map(rule, items), np.uint32)


def _mapping(change: tuple[str, str]) -> int:
    before, after = change
    flags = 0 if before == after else MAPPED if len(before) == 1 else UNCERTAIN
    # These categories hold all that extends a grapheme cluster, and more.
    if before and (
        unicodedata.category(before[0]) in ("Mn", "Mc", "Me", "Cf", "Cn", "Sk")
        or before[0] in CLINGING_LETTERS
    ):
        flags |= CLINGS * (not before[0].isascii())
    return flags


def _properties(character: str) -> int:
    if character.isspace():
        return SPACE | INVISIBLE | STRIPPED * (character not in "\x1c\x1d\x1e\x1f")
    if IS_MARK(character):
        return COMPOSES | UNCERTAIN | INVISIBLE * (not character.isprintable())
    return 0 if character.isprintable() else INVISIBLE


def _splitting(steps: Sequence[Step], characters: list[str]) -> np.ndarray:
    """Put each character between two letters, and see whether a word starts or ends at it."""
    splitter = pre_tokenizers.Sequence([step.stage for step in steps if step.kind == Kind.SPLIT])
    if len(splitter.pre_tokenize_str("aa")) != 1:
        raise Unsettled
    words = splitter.pre_tokenize_str("a".join(["", *characters, ""]))
    flags = np.zeros(2 * len(characters) + 2, np.uint32)
    flags[[end for _, (_, end) in words]] = SEPARATES
    flags[[start for _, (start, _) in words]] = ALONE
    return flags[1:-1:2]


def _places(characters: list[str], forms: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The distinct forms end to end, and the place of each character's; 0 if it is unchanged."""
    places, joined = np.zeros(len(forms), np.uint32), [END_OF_FORM]
    found: dict[tuple[int, ...], int] = {}
    for index, (character, form) in enumerate(zip(characters, forms, strict=True)):
        if form == character:
            continue
        if len(form) > LONGEST_FORM:
            raise Unsettled
        codes = tuple([ITSELF if each == character else ord(each) for each in form])
        if codes not in found:
            found[codes] = len(joined)
            joined += [*codes, END_OF_FORM]
        places[index] = found[codes]
    return places, np.array(joined, np.uint32)
