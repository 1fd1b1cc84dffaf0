"""The first half of `build` for labels with few rows or none, where tuning would overfit.

The encoder stays frozen and whole. Its head learns from the rows, the names and unlabelled text.
"""

import logging
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from alberti.checkpoint import Checkpoint
from alberti.compression.reference import FEWEST_JUDGED, JUDGED_SHARE
from alberti.data import Example
from alberti.engine.embedding import encoder_name
from alberti.options import changed, warn_of_unused
from alberti.pipeline.progress import stages
from alberti.pipeline.run import Run
from alberti.training import bases
from alberti.training.bases import BaseChoice
from alberti.training.data import Scored, distinct
from alberti.training.encoders import fetched_encoders
from alberti.training.few_shot import FewShot
from alberti.training.heads.carried import OUTPUT
from alberti.training.heads.frozen import frozen_checkpoint
from alberti.training.heads.states import FrozenEncoder
from alberti.training.job import Job, layers_within, too_large, with_small_words
from alberti.training.learning_curve import Halving
from alberti.training.linear import Linear, LinearTargets
from alberti.training.loop.session import Summary
from alberti.training.report import FROZEN, Outcome
from alberti.training.scarce_labels import labels_without_rows
from alberti.training.settings import FitSettings
from alberti.training.split import FEWEST_ROWS, Split

log = logging.getLogger("alberti")

ENCODING_SHARE = 0.6  # of the time that is left
MOST_TEXTS, TEXTS_AT_ONCE = 20_000, 250
TUNING_SETTINGS = (
    *("epochs", "max_steps", "lr", "batch_size", "warmup", "schedule", "weight_decay", "dropout"),
    *("patience", "layer_decay", "freeze_layers", "freeze", "exit_share", "keep_shape"),
)


@dataclass(frozen=True)
class Heads:
    """The fitted few-shot heads, with their out-of-fold outputs."""

    saved: Linear
    first_fold: Linear | None
    outputs: list[np.ndarray]  # for the rows of each fold in turn
    halving: Halving | None
    uses_names: bool
    texts: int  # unlabelled ones that it learned from
    has_harder_rows: bool = False  # whether the labelled rows are harder than those texts


def few_shot_base(split: Split, settings: FitSettings, megabytes: float | None) -> BaseChoice:
    """Choose the encoder: the named base, or for `auto` a sentence encoder for the language."""
    name, reason = settings.base, "It was named."
    if bases.is_auto(name):
        name = encoder_name([*split.examples, *split.unlabelled], split.name_texts())
        reason = "The labels have few rows, and its vectors need no tuning."
    model = fetched_encoders([name], settings, ())[name]
    if model.task.get("name") != "embed":
        log.warning(f"{name} is no sentence encoder, so names tell it little. Try --base auto.")
    model = replace(model, config=replace(model.config, pooling="mean", exits=True))
    model, _ = with_small_words(model, split)
    if not (layers := layers_within(model, split, megabytes)):
        raise too_large(name, megabytes)
    return BaseChoice(name, layers, reason)


def fit_few_shot(run: Run, job: Job, settings: FitSettings) -> Outcome:
    """Fit a linear head to the frozen encoder, and score it on the folds."""
    split = job.split
    warn_of_unused(changed(settings, TUNING_SETTINGS), "a model without tuning")
    stages.info("Fitting a head to the frozen encoder.")
    heads = run.step("few-shot", _heads, job, settings, run.cluster.device, run.left)
    parameters = heads.saved.weight.size + heads.saved.bias.size
    summary = Summary(retries=0, trainable_parameters=parameters, seconds=round(run.budget.spent))
    # The exits are judged on unlabelled texts. With too few of those, a fold's model stands in.
    fold_models = []
    if heads.first_fold and split.cross_validates and JUDGED_SHARE * heads.texts < FEWEST_JUDGED:
        fold_models.append(_with_head(job, heads.first_fold))
    if heads.has_harder_rows:  # They were picked, though their file does not say so.
        job = replace(job, split=split.as_picked())
    return Outcome(
        job,
        _with_head(job, heads.saved),
        Scored.of_first(job.scored_rows(), heads.outputs),
        summary,
        kept=FROZEN,
        facts={"used_names": heads.uses_names, "unlabelled_texts": heads.texts},
        fold_models=fold_models,
        halving=heads.halving,
    )


def _heads(job: Job, settings: FitSettings, device: torch.device, seconds: float) -> Heads:
    split, task, encoder = job.split, job.task, FrozenEncoder(job.base, device, settings.precision)
    deadline = time.monotonic() + ENCODING_SHARE * seconds

    def states(examples: Sequence[Example], deadline: float = np.inf) -> np.ndarray:
        found = [np.zeros((0, job.base.config.hidden_size), np.float32)]
        for start in range(0, len(examples), TEXTS_AT_ONCE):
            if start == 0 or time.monotonic() < deadline:
                items = task.encode(examples[start : start + TEXTS_AT_ONCE], job.base.tokenizer)
                found.append(encoder.encode(items).mean[-1].copy())
        return np.concatenate(found)

    labelled, names = states(split.examples), states([*map(Example, split.name_texts())])
    pool = distinct(split.unlabelled)
    pool = random.Random(settings.seed).sample(pool, min(len(pool), MOST_TEXTS))
    texts = states(pool, deadline)
    if missed := len(pool) - len(texts):
        log.warning(f"There was no time to learn from {missed:,} of the unlabelled texts.")
    labels = np.zeros((0, len(task.labels)), np.float32)
    if split.examples:
        labels = LinearTargets.of("softmax", job.rows.targets(task), len(task.labels)).values
    folds = [np.array(fold) for fold in split.folds if fold]
    learner = FewShot.of(np.r_[labelled, texts], labels, names)
    if folds and not labels_without_rows(split):
        learner = learner.with_names_if_they_help(folds)
    uses_names = bool(len(learner.names))
    if not folds:
        return Heads(learner.head(), None, [], None, uses_names, len(texts))

    by_fold = [learner.head(held_out=fold) for fold in folds]
    logits = np.concatenate([head(labelled[f]) for head, f in zip(by_fold, folds, strict=True)])
    saved = learner.head() if split.cross_validates else by_fold[0]
    halving = None
    if len(split.train) >= FEWEST_ROWS:
        halving = Halving.measure(task, job.rows, folds, learner.seed_logits)
    can_compare = len(texts) >= FEWEST_JUDGED and not split.has_valid
    are_harder = can_compare and learner.has_harder_rows(folds)
    outputs = list(logits[:, None])  # Each row has one read.
    return Heads(saved, by_fold[0], outputs, halving, uses_names, len(texts), are_harder)


def _with_head(job: Job, output: Linear) -> Checkpoint:
    return frozen_checkpoint(job.base, job.task, job.base.weights | output.tensors(OUTPUT))
