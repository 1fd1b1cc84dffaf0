"""Whole-word n-gram masking, as in ALBERT."""

import random
from typing import NamedTuple

import numpy as np

from alberti.errors import ModelError
from alberti.text import Tokenizer
from alberti.text.vocabularies import BYTE_SPACE, SPACE, SPECIAL

SHARE = 0.15
SPAN_WEIGHTS = (6, 3, 2)  # of 1, 2 and 3 words: in proportion to 1/n


class Masked(NamedTuple):
    ids: list[int]
    places: list[int]  # in rising order
    hidden: list[int]  # the true tokens there


class Masker:
    def __init__(self, tokenizer: Tokenizer) -> None:
        if tokenizer.mask is None:
            raise ModelError("The tokenizer has no [MASK], so it cannot be pretrained with.")
        pieces = [tokenizer.token(index) for index in range(tokenizer.size)]
        spaced = any(piece.startswith(SPACE) and len(piece) > 1 for piece in pieces[:2000])
        self._mask = tokenizer.mask
        special = {*SPECIAL, *tokenizer.special_tokens.values()}
        self._special = np.array([p in special or p.startswith("[unused") for p in pieces])
        mark = BYTE_SPACE if tokenizer.is_byte_level else SPACE if spaced else None
        self._starts = np.array([p[:1] == mark if mark else p[:2] != "##" for p in pieces])
        self._ordinary = np.flatnonzero(~self._special).tolist()

    def __call__(self, ids: list[int], rng: random.Random) -> Masked:
        special = self._special[ids]
        begins = self._starts[ids] | special | np.roll(special, 1)
        bounds = [*np.flatnonzero(begins).tolist(), len(ids)]  # word n is bounds[n]:bounds[n + 1]
        # Whether each word can still be masked. Two more entries stop a span at the text's end.
        free = [*(~special[bounds[:-1]]).tolist(), False, False]
        # Rounded at random, so that short texts get 15% too.
        left = max(1, int(SHARE * np.count_nonzero(~special) + rng.random()))
        order = [word for word, usable in enumerate(free) if usable]
        rng.shuffle(order)
        places: list[int] = []
        [count] = rng.choices((1, 2, 3), SPAN_WEIGHTS)
        for word in order:
            # A drawn length is kept until it finds room, or long spans would be too rare.
            if all(free[word : word + count]):
                while count and bounds[word + count] - bounds[word] > left:
                    count -= 1
                free[word : word + count] = [False] * count
                places += range(bounds[word], bounds[word + count])
                left -= bounds[word + count] - bounds[word]
                [count] = rng.choices((1, 2, 3), SPAN_WEIGHTS)
            if not left:
                break
        if order and not places:  # every word is longer than the budget
            places += range(bounds[order[0]], bounds[order[0] + 1])
        places.sort()
        shown = list(ids)
        for place in places:  # 80% become [MASK], 10% a random token, and 10% stay as they are.
            if (draw := rng.random()) < 0.9:
                shown[place] = self._mask if draw < 0.8 else rng.choice(self._ordinary)
        return Masked(shown, places, [ids[place] for place in places])
