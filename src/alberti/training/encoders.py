"""`auto`: the encoder and the depth that should score best, for a base and a student alike.

A probe is a ridge regression from one layer's frozen states to the labels. Its score is the share
of their variance that it explains, on rows that are left out in turn.
"""

import logging
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from alberti.analysis.ridge import fit_ridge
from alberti.checkpoint import Checkpoint
from alberti.errors import ModelError
from alberti.tasks import Task
from alberti.training import bases, defaults
from alberti.training.bases import BaseChoice
from alberti.training.cut import cut_config, most_work_left, sizes_for
from alberti.training.data import EncodedRows
from alberti.training.heads.carried import is_ready, knows_labels
from alberti.training.heads.states import FrozenEncoder
from alberti.training.job import WORD_BITS, layers_within, symbol_texts, too_large
from alberti.training.linear import LinearTargets
from alberti.training.settings import FitSettings
from alberti.training.split import Split

log = logging.getLogger("alberti")

PROBING_SHARE, TRAINING_SHARE, SCORING_SHARE = 0.12, 0.6, 0.05  # of the time
FEWEST_PROBED_ROWS, MOST_PROBED_ROWS = 64, 1200
FEWEST_SCORED_ROWS = 100
WEAK_PROBE = 0.15  # Only under this score is a wide encoder probed too, which takes far longer.
# What a probe must score to pay for a billion operations a token. ALBERT takes 0.17 billion, so it
# must lead e5 by 0.045, and e5 must lead MiniLM by 0.007.
PRICE_OF_WORK = 0.35
WIDEST_CUT = 768  # Observing a wider encoder takes gigabytes.
LEAST_DEPTH = 2 / 3  # of an encoder's layers. A probe cannot show what tuning adds to late ones.


@dataclass(frozen=True)
class EncoderCandidate:
    """An encoder that `auto` may choose, with its measured speed and its limits on depth."""

    name: str
    model: Checkpoint
    encoder: FrozenEncoder
    rows: EncodedRows  # some training rows, in its own tokens
    row_seconds: float  # to encode an average one
    fitting: int  # the most layers that fit in the size
    affordable: int  # the most of those that there is time to train
    cuts: bool
    scored_rows: int | None

    @property
    def layers(self) -> int:
        return len(self.model.config.passes)

    @property
    def fewest_layers(self) -> int:
        """The least depth that it may keep. An encoder with shared weights must keep all passes."""
        return self.layers if self.model.config.ffn_count < self.layers else 1

    def suits(self, task: Task) -> bool:
        """Whether it can do the task. One that knows the task must fit whole to keep its head."""
        if not bases.suits_attention(self.model, task):
            return False
        return self.fitting == self.layers or not knows_labels(self.model, task)

    def choice(self, layers: int, reason: str) -> BaseChoice:
        return BaseChoice(self.name, layers, reason, self.cuts, self.scored_rows)


def can_cut(model: Checkpoint, task: Task, settings: FitSettings) -> bool:
    """Whether the encoder may be pruned.

    Multiple choice, masks and embeddings have no expected drop to choose a size by.
    """
    is_suited = task.head_kind in ("sequence", "token", "span") and not settings.sets_layers
    return is_suited and model.config.hidden_size <= WIDEST_CUT


def named_choice(split: Split, settings: FitSettings, megabytes: float | None) -> BaseChoice | None:
    """How `build` treats a base that the user names, or None to tune it as `fit` does.

    The base is pruned unless it knows the task already. One that is ready for the task gets a
    choice too, so that it takes the task's shortcuts and is kept untuned if tuning harms it.
    """
    model, task = bases.load_base(settings.base, settings), split.task
    cuts = can_cut(model, task, settings) and not knows_labels(model, task)
    if not (cuts or is_ready(model, task)):
        return None
    layers = layers_within(_at_its_smallest(model) if cuts else model, split, megabytes)
    return BaseChoice(settings.base, layers, "It was named.", cuts) if layers else None


def probe_score(states: np.ndarray, targets: np.ndarray) -> float:
    """The leave-one-out R^2 of a ridge regression from the states to the targets."""
    if not (variance := float(targets.var(0).mean())):
        return 0.0
    standardised = (states - states.mean(0)) / states.std(0).clip(1e-6)
    errors = fit_ridge(standardised, targets).left_out - targets
    return 1 - float(np.square(errors).mean()) / variance


def choose_encoder(
    names: Sequence[str],
    split: Split,
    settings: FitSettings,
    device: torch.device,
    seconds: float,
    megabytes: float | None = None,
) -> BaseChoice:
    """Choose the encoder and depth to tune in `seconds`. `names` has the most capable first."""
    candidates = _load_candidates(names, split, settings, device, seconds, megabytes)
    candidates = [each for each in candidates if each.suits(split.task)] or candidates
    first = candidates[0]
    if knows_labels(first.model, split.task):
        return first.choice(first.fitting, "It knows the task already.")
    in_time = [each for each in candidates if each.affordable >= each.fewest_layers]
    if in_time and split.task.head_kind == "sequence":  # Probes say little of single tokens.
        return _by_probes(in_time, split.task, PROBING_SHARE * seconds)
    for each in candidates:
        if each.affordable >= each.fitting:
            return each.choice(each.fitting, "It is the most capable one that trains in the time.")
    fastest = min(candidates, key=lambda each: each.row_seconds)
    layers = max(fastest.affordable, fastest.fewest_layers, math.ceil(fastest.fitting / 2))
    return fastest.choice(layers, "None trains whole in the time, and this one is the fastest.")


def _load_candidates(
    names: Sequence[str],
    split: Split,
    settings: FitSettings,
    device: torch.device,
    seconds: float,
    megabytes: float | None,
) -> list[EncoderCandidate]:
    task, train = split.task, split.train
    sample = random.Random(settings.seed).sample(train, min(len(train), MOST_PROBED_ROWS))
    # A run that is cut short still learns most of what it would, if it sees every row.
    planned = defaults.examples_seen(len(train), task, settings)
    examples = max(min(planned, len(train)), planned / 2)
    candidates = []
    for name, model in fetched_encoders(names, settings, symbol_texts(split)).items():
        cuts = can_cut(model, task, settings)
        fitting = layers_within(_at_its_smallest(model) if cuts else model, split, megabytes)
        rows = EncodedRows.of(sample, bases.with_base(task, model, settings), model.tokenizer)
        encoder = FrozenEncoder(model, device, settings.precision)
        row_seconds = encoder.seconds_per_token(rows.items) * rows.tokens / len(rows)
        training_seconds = defaults.TRAINING_COST * examples * row_seconds
        if cuts:
            training_seconds *= most_work_left(model.config, rows.tokens // len(rows))
        share_in_time = TRAINING_SHARE * seconds / training_seconds
        affordable = int(min(fitting, share_in_time * len(model.config.passes)))
        # The second half of `build` scores these rows twice more.
        in_time = max(FEWEST_SCORED_ROWS, SCORING_SHARE * seconds / row_seconds)
        scored = int(min(len(split.held_out), in_time)) if task.is_slow_to_score else None
        candidate = EncoderCandidate(
            name, model, encoder, rows, row_seconds, fitting, affordable, cuts, scored
        )
        if fitting >= candidate.fewest_layers:
            candidates.append(candidate)
    if not candidates:
        raise too_large("The smallest encoder", megabytes)
    return candidates


def fetched_encoders(
    names: Sequence[str], settings: FitSettings, texts: Sequence[str]
) -> dict[str, Checkpoint]:
    """Load the named encoders that are cached or can be downloaded. Raises if there is none."""
    models, failures = {}, {}
    for name in names:
        try:
            models[name] = bases.load_base(name, settings, texts)
        except ModelError as error:
            failures[name] = error
    if not models:
        name = min(failures, key=lambda name: name in bases.WIDE_ENCODERS)  # Advise a small one.
        raise ModelError(
            f"{failures[name]} To work without a network, fetch it where there is one, with "
            f"`alberti predict {name} --task embed -t test`, and copy the hub's cache."
        )
    for name in failures:
        log.warning(f"{name} is not cached, and could not be fetched. Going on without it.")
    return models


def _at_its_smallest(model: Checkpoint) -> Checkpoint:
    shape = cut_config(model.config, sizes_for(model.config)[0])
    return replace(model, config=replace(shape, exits=True, pooling="mean", word_bits=WORD_BITS))


def _by_probes(candidates: Sequence[EncoderCandidate], task: Task, seconds: float) -> BaseChoice:
    small = [each for each in candidates if each.name not in bases.WIDE_ENCODERS] or candidates
    count = int(max(FEWEST_PROBED_ROWS, seconds / sum(each.row_seconds for each in small)))
    labelled = small[0].rows.first(count)
    targets = LinearTargets.of(task.loss_kind, labelled.targets(task), len(task.labels)).values
    probes = {each.name: _best_probe(each, targets) for each in small}
    if max(score for score, _ in probes.values()) < WEAK_PROBE:
        probes |= {e.name: _best_probe(e, targets) for e in candidates if e.name not in probes}

    def worth(each: EncoderCandidate) -> float:
        work = each.model.config.flops_per_token(each.rows.tokens // len(each.rows)) / 1e9
        return probes[each.name][0] - PRICE_OF_WORK * work

    best = max((each for each in candidates if each.name in probes), key=worth)
    score, layers = probes.pop(best.name)
    reason = f"Frozen, it explains {score:.0%} of the variance in {len(targets):,} rows' labels."
    others = (f"{bases.shown_name(name)} explains {own:.0%}." for name, (own, _) in probes.items())
    return best.choice(layers, " ".join([reason, *others]))


def _best_probe(candidate: EncoderCandidate, targets: np.ndarray) -> tuple[float, int]:
    """The best score of any layer that there is time for, and the depth to keep."""
    states = candidate.encoder.encode(candidate.rows.items[: len(targets)]).mean
    scores = np.array([probe_score(layer, targets) for layer in states[: candidate.affordable]])
    fewest = max(candidate.fewest_layers, math.ceil(LEAST_DEPTH * len(scores)))
    depth = fewest + int(scores[fewest - 1 :].argmax())  # the best of those that are deep enough
    return float(scores.max()), depth
