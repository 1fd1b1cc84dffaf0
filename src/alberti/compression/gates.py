"""Fitting the gates that `engine.gates` describes, with no out-of-scope text at hand.

Random runs of common words stand in for such text. They differ from the user's texts in the same
direction as real ones on other topics do, and a gate is the linear discriminant of the two.
"""

import random
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import torch

from alberti.checkpoint import Checkpoint, Weights
from alberti.config import GATE
from alberti.data import Example, LabelKind
from alberti.tasks import Item, Task
from alberti.text import Tokenizer
from alberti.training.augment import altered_copies
from alberti.training.linear import Linear
from alberti.training.running import shards, start_runner

HELD_BACK = 0.01  # the share of the texts in scope that a gate takes to be out of it
REAL_TEXTS = 800  # Altered copies make the training rows up to this many.
RANDOM_TEXTS, RANDOM_TOKENS = 150, (4, 12)  # how many there are, and their least and most tokens
RANK_OFFSET = 10  # in Zipf's law; it keeps the first few words from taking most of the draws


def with_gates(
    model: Checkpoint, task: Task, train: Sequence[Example], device: torch.device, seconds: float
) -> Checkpoint:
    """The model with a gate for each early exit, if it classifies single texts.

    Only the training rows say what is in scope, since unlabelled text has strangers among it.
    """
    if task.label_kind != LabelKind.CLASS or task.texts == 2 or not model.config.exits:
        return model
    deadline, runner = time.monotonic() + seconds, start_runner(model, device)
    texts = chain(train[:REAL_TEXTS], altered_copies(task, train, REAL_TEXTS - len(train), 0))
    items, states = [], []
    for shard in shards(task, model.tokenizer, texts):
        items += shard.items
        states += [own for own, _ in runner.trace(shard.items)]
        if time.monotonic() > deadline:
            break
    if not (random_texts := _random_texts(items, model.tokenizer)):
        return model
    inside = np.concatenate(states)  # [R, passes, H]
    outside = np.concatenate([own for own, _ in runner.trace(random_texts)])
    gates: Weights = {}
    for index in range(len(model.config.passes) - 1):
        gates |= _discriminant(inside[:, index], outside[:, index]).tensors(f"{GATE}.{index}")
    return replace(model, config=replace(model.config, gated=True), weights=model.weights | gates)


def _discriminant(inside: np.ndarray, outside: np.ndarray) -> Linear:
    """Fisher's direction from the states in scope to the others, with a shrunk covariance."""
    covariance = np.cov(inside, rowvar=False, bias=True)
    covariance += (covariance.diagonal().mean() + 1e-6) * np.eye(len(covariance))
    direction = np.linalg.solve(covariance, outside.mean(0) - inside.mean(0))
    limit = np.quantile(inside @ direction, 1 - HELD_BACK, method="higher")
    return Linear(direction[None], -limit[None])


def _random_texts(items: Sequence[Item], tokenizer: Tokenizer) -> list[Item]:
    """Words that are spelled with the letters of these items, drawn by Zipf's law.

    A vocabulary lists its words roughly from common to rare, so a word's place gives its rank.
    SentencePiece's mark `▁` for the start of a word is no letter, so it is stripped first.
    """
    used = {token for item in items for tokens in item.sequences for token in tokens.ids}
    letters = {c for token in used - tokenizer.added_ids for c in tokenizer.token(token)}
    spellings = ((token, tokenizer.token(token).lstrip("▁")) for token in range(tokenizer.size))
    words = [token for token, word in spellings if word.isalpha() and letters.issuperset(word)]
    if not words:
        return []
    chance = random.Random(0)
    ceilings = np.cumsum(1 / (RANK_OFFSET + np.arange(len(words)))).tolist()
    lengths = [chance.randint(*RANDOM_TOKENS) for _ in range(RANDOM_TEXTS)]
    drawn = (chance.choices(words, cum_weights=ceilings, k=length) for length in lengths)
    return [Item([tokenizer.join(ids)]) for ids in drawn]
