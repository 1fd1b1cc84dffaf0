"""Fill-mask: the likeliest tokens for each `[MASK]` in a text.

To train on plain text, or to score it, some of its tokens are hidden and then asked for.
"""

import random
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple, Self

import numpy as np

from alberti.config import Config, Head
from alberti.data import Dataset, Example, LabelKind
from alberti.data.copies import fingerprint
from alberti.errors import DataError, ModelError
from alberti.tasks.calibration import softmax
from alberti.tasks.parts.answering import Answer, AnswerOptions, Item
from alberti.tasks.parts.scoring import Scores
from alberti.tasks.parts.supervision import Target
from alberti.tasks.task import Task
from alberti.text import Tokenizer, Tokens
from alberti.text.specials import ANY_MASK

MASK = "[MASK]"
HIDDEN_SHARE = 0.15
SHOWN = 5


class MaskedTokens(NamedTuple):
    tokenizer: Tokenizer
    masks: int  # those that are read
    hidden: list[int]  # the true tokens, if they are known


@dataclass(frozen=True)
class Filler:
    token: str
    score: float


@dataclass(frozen=True)
class Masks(Answer):
    masks: list[list[Filler]]  # for each mask, the best first
    hidden: list[str] | None = None  # the true tokens, in scoring


@dataclass(frozen=True, kw_only=True)
class FillMask(Task):
    name = "mask"
    title = "Masked language model"
    label_kind = LabelKind.TEXT
    head_kind = "mask"
    loss_kind = "token"
    metrics = ("accuracy", "top_5_accuracy")
    fixed_shape = False
    pretrained = True

    texts: int | None = 1

    def sample_input(self) -> str:
        return '"Some [MASK]."'

    def head(self, config: Config) -> Head:
        return Head("mask", config.vocab_size)

    def for_data(self, dataset: Dataset) -> Self:
        return self

    def accepts(self, examples: Sequence[Example]) -> bool:
        return any(ANY_MASK.search(example.text) for example in examples)

    def comparable(self, example: Example) -> Example:
        return example if ANY_MASK.search(example.text) else replace(example, label="")

    def targets(self, examples: Sequence[Example], items: Sequence[Item]) -> list[Target]:
        return [Target(np.array(i.layout.hidden or [0]), len(i.layout.hidden)) for i in items]

    def encode(self, examples: Sequence[Example], tokenizer: Tokenizer) -> list[Item]:
        if tokenizer.mask is None:
            raise ModelError(f"The model's vocabulary has no {MASK}, so it cannot fill one.")
        own = tokenizer.token(tokenizer.mask)
        texts = [own.join(ANY_MASK.split(example.text)) for example in examples]
        encoded = zip(examples, tokenizer.encode(texts), strict=True)
        return [self._item(example, ids, tokenizer) for example, ids in encoded]

    def _item(self, example: Example, ids: list[int], tokenizer: Tokenizer) -> Item:
        room = self.max_length - tokenizer.special_count(pair=True)
        long = len(ids) > room
        ids = tokenizer.truncated(ids, room) if self.truncate else ids
        places = [place for place, token in enumerate(ids) if token == tokenizer.mask]
        hidden = _label_tokens(example, tokenizer)
        # An empty label asks for tokens to be hidden. The same text always hides the same ones.
        if example.label == "":
            count = min(len(ids), max(1, round(HIDDEN_SHARE * len(ids))))
            places = sorted(random.Random(fingerprint(example)).sample(range(len(ids)), count))
            hidden = [ids[place] for place in places]
            for place in places:
                ids[place] = tokenizer.mask or 0
        elif example.label and len(hidden) != len(places):
            raise DataError(
                f"Row {example.row} has {len(places)} {MASK}, but its label {example.label!r:.60} "
                f"is {len(hidden)} token(s) for this model. Give one {MASK} for each."
            )
        windows: list[Tokens] = []
        rest = np.array(places, np.int64)
        while len(rest):  # each window leaves a quarter of its room as context, on either side
            start = max(0, min(rest[0] - room // 4, len(ids) - room))
            stop = len(ids) if start + room >= len(ids) else start + room * 3 // 4
            reads, rest = np.split(rest, [np.searchsorted(rest, stop)])
            # Pretraining always showed two segments. Given one with several masks, ALBERT v2
            # answers nonsense; an empty second segment cures that.
            as_pair = len(places) > 1 and tokenizer.template.has_segments
            tokens = tokenizer.join(ids[start : start + room], [] if as_pair else None)
            windows.append(tokens._replace(reads=(1 + reads - start).tolist()))
        return Item(
            windows or [tokenizer.join([])],
            truncated=long and self.truncate,
            windowed=long and not self.truncate,
            layout=MaskedTokens(tokenizer, len(places), hidden),
        )

    def answer(
        self, example: Example, item: Item, outputs: np.ndarray, options: AnswerOptions
    ) -> Masks:
        tokenizer, count, hidden = item.layout
        shown = min(options.top_k or SHOWN, outputs.shape[1])
        masks, least = [], self.least_score(options) or 0
        for scores in map(softmax, outputs[:count]):
            best = sorted(np.argpartition(-scores, shown - 1)[:shown], key=lambda i: -scores[i])
            fillers = [Filler(tokenizer.spelling(int(i)), float(scores[i])) for i in best]
            masks.append([filler for filler in fillers if filler.score >= least])
        return Masks(masks, [*map(tokenizer.spelling, hidden)] or None)

    def score(self, examples: Sequence[Example], answers: Sequence[Masks]) -> Scores:
        hits = [
            (truth == fillers[0].token, any(truth == filler.token for filler in fillers))
            for answer in answers
            for truth, fillers in zip(answer.hidden or (), answer.masks, strict=False)
        ]
        first, within = np.mean(hits or [(False, False)], 0).tolist()
        return {"accuracy": first, "top_5_accuracy": within, "masks": len(hits)}

    def decision(self, answer: Masks) -> Hashable:
        return tuple(fillers[0].token for fillers in answer.masks)

    def truth(self, example: Example) -> Hashable:
        return example.label or example.text

    def is_right(self, example: Example, answer: Masks) -> bool:
        return self.decision(answer) == tuple(answer.hidden or ())

    def agreement(self, first: Sequence[Masks], second: Sequence[Masks]) -> float:
        """The mean probability that `first` gives the other's token, relative to its own best.

        Many tokens fit a gap almost equally, so exact agreement would be too strict.
        """
        shares = [
            next((f.score / ours[0].score for f in ours if f.token == theirs[0].token), 0)
            for a, b in zip(first, second, strict=True)
            for ours, theirs in zip(a.masks, b.masks, strict=True)
        ]
        return fmean(shares or [1])


def _label_tokens(example: Example, tokenizer: Tokenizer) -> list[int]:
    if not example.label:
        return []
    # A byte-level token holds the space before its word.
    spaced = tokenizer.is_byte_level and ANY_MASK.split(example.text)[0].endswith(" ")
    return tokenizer.encode([f" {example.label}" if spaced else example.label])[0]
