"""`--base auto`: the encoder and the depth that should score best within the time budget."""

import logging
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from alberti.data import Example
from alberti.errors import ModelError
from alberti.tasks import Item, Task
from alberti.training import bases, defaults
from alberti.training.bases import BaseChoice
from alberti.training.finetune import probes
from alberti.training.heads.states import FrozenEncoder
from alberti.training.loop.progress import duration
from alberti.training.reading import load_base, with_base
from alberti.training.settings import FitSettings
from alberti.training.split import are_few

log = logging.getLogger("alberti")

PROBING_SHARE, TRAINING_SHARE = 0.12, 0.7  # of the time budget
# A probe cannot tell what tuning will add, and given many rows, tuning adds more to a deeper model.
FEWEST_LAYERS_FOR_MANY_ROWS = 6


@dataclass(frozen=True)
class Candidate:
    name: str
    encoder: FrozenEncoder
    items: list[Item]  # some training rows, in its own tokens
    layers: int
    row_seconds: float  # to encode an average row through all the layers
    affordable_layers: int  # how many of them there is time to train

    @property
    def stays_whole(self) -> bool:
        """ALBERT's passes share their weights, so it is tuned whole or not at all."""
        return self.name == bases.DEFAULT_BASE


@dataclass(frozen=True)
class Option:
    """A candidate cut to some depth, with the score of a linear probe there."""

    candidate: Candidate
    layers: int
    score: float

    @property
    def row_seconds(self) -> float:
        return self.candidate.row_seconds * self.layers / self.candidate.layers


def choose_base(
    task: Task, train: Sequence[Example], settings: FitSettings, device: torch.device, ranks: int
) -> BaseChoice:
    """Choose by linear probes, or take the most capable encoder if they tell nothing."""
    budget = settings.budget_seconds
    assert budget
    sample = random.Random(settings.seed).sample(list(train), min(len(train), probes.MOST_ROWS))
    # A run that is cut short still learns most of what it would, if it sees every row.
    planned = defaults.examples_seen(len(train), task, settings)
    examples = max(min(planned, len(train)), planned / 2)
    seconds_per_example = TRAINING_SHARE * budget * ranks / examples
    names = bases.candidate_bases(bases.AUTO, train)
    if task.head_kind == "mask":  # only the first has a head that fills masks
        names = names[:1]
    elif task.head_kind == "pool":  # the small encoders were pretrained to embed texts
        names = bases.small_encoders(train)
    candidates = _load_candidates(names, task, sample, settings, device, seconds_per_example)
    if probes.can_probe(task, sample[0]):
        seconds, few_rows = PROBING_SHARE * budget, are_few(len(train), task)
        if choice := _by_probes(candidates, task, sample, seconds, few_rows=few_rows):
            return choice
    return _by_capability(candidates, budget)


def _load_candidates(
    names: Sequence[str],
    task: Task,
    sample: Sequence[Example],
    settings: FitSettings,
    device: torch.device,
    seconds_per_example: float,
) -> list[Candidate]:
    candidates, failures = [], []
    for name in names:
        try:
            base = load_base(name, settings)
        except ModelError as error:
            failures.append(error)
            log.warning(f"{name} is not cached, and could not be fetched. Going on without it.")
            continue
        items = with_base(task, base, settings).encode(sample, base.tokenizer)
        encoder = FrozenEncoder(base, device, settings.precision)
        row_seconds = encoder.seconds_per_token(items) * float(np.mean([i.size for i in items]))
        layers = len(base.config.passes)
        affordable = int(layers * seconds_per_example / (defaults.TRAINING_COST * row_seconds))
        candidates.append(
            Candidate(name, encoder, items, layers, row_seconds, min(layers, affordable))
        )
    if not candidates:
        raise failures[0]
    return candidates


def _by_probes(
    candidates: Sequence[Candidate],
    task: Task,
    sample: Sequence[Example],
    seconds: float,
    *,
    few_rows: bool,
) -> BaseChoice | None:
    """The best probe for few rows, and for many the cheapest that is nearly as good.

    Returns None if no probe tells much.
    """
    probed = [
        each
        for each in candidates
        if each.affordable_layers >= (each.layers if each.stays_whole else 1)
    ]
    if not probed:
        return None
    rows = probes.probe_rows(task, seconds / sum(each.row_seconds for each in probed))
    targets = probes.probe_targets(task, sample[:rows], probed[0].items[:rows])
    options = [
        option for each in probed for option in _options(each, rows, targets, few_rows=few_rows)
    ]
    scores, costs = [each.score for each in options], [each.row_seconds for each in options]
    index = probes.cheapest_good(scores, costs, 1.0 if few_rows else probes.NEARLY_BEST)
    if index is None:
        return None
    best = options[index]
    reason = (
        f"Frozen, it explains {best.score:.0%} of the variance in {len(targets):,} rows' labels."
    )
    for other in candidates:
        if other is not best.candidate:
            own = [option.score for option in options if option.candidate is other]
            found = f"explains up to {max(own):.0%}" if own else "is too slow for the time budget"
            reason += f" {other.name} {found}."
    return BaseChoice(best.candidate.name, best.layers, reason)


def _options(
    candidate: Candidate, rows: int, targets: np.ndarray, *, few_rows: bool
) -> list[Option]:
    affordable = candidate.affordable_layers
    states = candidate.encoder.encode(candidate.items[:rows]).mean[:affordable]
    if candidate.stays_whole:  # it scores as its best pass does
        return [
            Option(candidate, candidate.layers, probes.probe_scores(states[::-2], targets).max())
        ]
    fewest = 1 if few_rows else min(FEWEST_LAYERS_FOR_MANY_ROWS, affordable)
    scores = probes.probe_scores(states[fewest - 1 :], targets)
    return [Option(candidate, layers, score) for layers, score in enumerate(scores, fewest)]


def _by_capability(candidates: Sequence[Candidate], budget: float) -> BaseChoice:
    start = "Frozen encoders say little about this task, and"
    for each in candidates:
        if each.affordable_layers == each.layers:
            reason = f"{start} this is the most capable one that trains in {duration(budget)}."
            return BaseChoice(each.name, each.layers, reason)
    fastest = min(candidates, key=lambda each: each.row_seconds)
    fewest = fastest.layers if fastest.stays_whole else math.ceil(fastest.layers / 2)
    reason = f"None trains whole in {duration(budget)}, and this one is the fastest."
    return BaseChoice(fastest.name, max(fastest.affordable_layers, fewest), reason)
