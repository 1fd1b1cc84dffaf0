"""A text as a tokenizer gets it: valid UTF-8, with each letter and its accents as one character.

This is not a step of the tokenizer, where it would slow every text down.
"""

import re
import unicodedata

# Accents, the marks of Arabic and kana, and the letters that end a Korean syllable.
MARKS = "\u0300-\u036f\u0653-\u0655\u1160-\u11ff\u3099\u309a"
SURROGATES = "\ud800-\udfff"  # UTF-8 cannot encode a lone one, so it becomes U+FFFD.
ANY_SURROGATE, IRREGULAR = re.compile(f"[{SURROGATES}]"), re.compile(f"[{MARKS}{SURROGATES}]")
ACCENTED = re.compile(f".[{MARKS}]{{1,4}}")  # Sorting a long run of marks takes quadratic time.


def composed(text: str) -> str:
    if text.isascii() or not IRREGULAR.search(text):
        return text
    return ANY_SURROGATE.sub("\ufffd", ACCENTED.sub(_letter, text))


def origins(text: str) -> list[int]:
    """Where each character of the composed text starts in this one, and then the end."""
    gone: set[int] = set()
    for match in ACCENTED.finditer(text):
        gone.update(range(match.start() + 1, match.end() + 1 - len(_letter(match))))
    return [place for place in range(len(text) + 1) if place not in gone]


def compositions() -> list[tuple[str, str, str]]:
    """Sorted (letter, mark, composed letter) triples. Hangul is left out: C computes it."""
    apart = {each: unicodedata.normalize("NFD", each) for each in map(chr, range(0x3100))}
    plain = {parts[0] for parts in apart.values() if len(parts) > 1}
    marks = [
        mark for mark in re.findall(f"[{MARKS}]", "".join(apart)) if unicodedata.combining(mark)
    ]
    return [
        (letter, mark, both)
        for letter, parts in apart.items()
        if parts[0] in plain
        for mark in marks
        if len(both := unicodedata.normalize("NFC", letter + mark)) == 1
    ]


def _letter(match: re.Match[str]) -> str:
    return min(match[0], unicodedata.normalize("NFC", match[0]), key=len)
