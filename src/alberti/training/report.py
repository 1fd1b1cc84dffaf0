"""A finished model, with its scores beside those of its baselines."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from alberti.analysis.card_scores import card_scores
from alberti.checkpoint import Checkpoint, Weights
from alberti.config import Config
from alberti.data import Example
from alberti.tasks import Answer, Scores, Task
from alberti.training import bag_of_words
from alberti.training.loop.session import Trained
from alberti.training.objective import FineTuning
from alberti.training.reading import EncodedRows, TrainingData, split_record
from alberti.training.settings import TuningSettings

log = logging.getLogger("alberti")

FROZEN, TUNED, TEACHER = "frozen encoder", "tuned encoder", "teacher"

Baselines = Mapping[str, Sequence[Answer]]  # each one's answers to the first of the scored rows


@dataclass(frozen=True)
class Scored:
    """A model's outputs for rows that did not train it."""

    rows: EncodedRows
    outputs: Sequence[np.ndarray]

    def answers(self, task: Task) -> list[Any]:
        return task.fair_answers(self.rows.examples, self.rows.items, self.outputs)

    def score(self, task: Task) -> float:
        return task.score(self.rows.examples, self.answers(task))[str(task.metric)]

    def is_constant(self, task: Task) -> bool:
        return task.is_constant(self.rows.examples, self.answers(task))

    def first(self, count: int) -> "Scored":
        return Scored(self.rows.first(count), self.outputs[:count])


@dataclass(frozen=True)
class Outcome:
    """A model, and how it came about."""

    config: Config
    weights: Weights
    scored: Scored
    training: dict[str, Any]
    used: dict[str, Any] = field(default_factory=dict)  # settings that the run chose
    notes: Sequence[str] = ()  # warnings that have been given already
    planned_steps: int = 0  # before any time budget cut them


def tuned_outcome(objective: FineTuning, trained: Trained) -> Outcome:
    prepared, own = objective.prepared, objective.model.encoder.config
    return Outcome(
        # --dropout belongs to the run. The base's own tells a later run how it was pretrained.
        config=replace(prepared.base.config, passes=own.passes, exits=own.exits),
        weights=objective.final_weights(),
        scored=Scored(prepared.valid.first(len(trained.outputs)), trained.outputs),
        training=asdict(trained.summary()),
        used={"lr": trained.state.lr, "precision": trained.plan.precision},
        notes=trained.state.collapses,
        planned_steps=trained.plan.steps,
    )


def finished_model(
    prepared: TrainingData,
    outcome: Outcome,
    baselines: Baselines,
    settings: TuningSettings,
    identity: dict[str, Any],
) -> Checkpoint:
    """Calibrated on the scored rows, and with its history."""
    rows, answers = outcome.scored.rows, outcome.scored.answers(prepared.task)
    task = prepared.task.calibrated(rows.examples, rows.items, outcome.scored.outputs)
    scores = {
        name: _scores(task, rows.examples, given)
        for name, given in {"model": answers, **baselines}.items()
    }
    warnings = _warnings(task, scores, outcome.training, task.is_constant(rows.examples, answers))
    for warning in warnings:
        log.warning(warning)
    base = prepared.base_name
    base = Path(base).resolve().name if Path(base).exists() else base
    history = {
        "scores": scores,
        "validation": card_scores(task, rows.examples, answers),
        "warnings": [*outcome.notes, *warnings],
        "data": prepared.facts,
        "settings": settings.identity()
        | {"base": base, "task": task.name, "metric": task.metric, "max_length": task.max_length}
        | outcome.used,
        "training": outcome.training,
        "identity": identity,
    }
    return Checkpoint(
        config=outcome.config,
        head=task.head(outcome.config),
        task=task.settings(),
        history=history,
        weights=outcome.weights,
        tokenizer=prepared.base.tokenizer,
        split=split_record(prepared),
        sources=prepared.base.lineage,
    )


def baseline_answers(*splits: TrainingData) -> dict[str, Sequence[Answer]]:
    """What simple models answer to the validation rows of each split in turn, by name."""
    task, base = splits[0].task, splits[0].base
    baselines: dict[str, Sequence[Answer]] = {}
    for split in splits:
        for name, answers in task.baselines(split.train.examples, split.valid.examples).items():
            baselines[name] = [*baselines.get(name, ()), *answers]
    if task.classifies:
        outputs: list[np.ndarray] = []
        for split in splits:
            train, words = split.train, base.config.vocab_size
            model = bag_of_words.fit_bag_of_words(
                task, train.examples, train.items, base.tokenizer, vocab_size=words
            )
            outputs += list(model.logits(split.valid.items)[:, None])
        rows = EncodedRows.joined([split.valid for split in splits])
        baselines["bag of words"] = Scored(rows, outputs).answers(task)
    return baselines


def _scores(task: Task, examples: Sequence[Example], answers: Sequence[Answer]) -> Scores:
    count = min(len(examples), len(answers))
    found = task.score(examples[:count], answers[:count])
    return {"examples": count} | {name: found[name] for name in task.metrics if name in found}


def _warnings(
    task: Task, scores: dict[str, Scores], training: dict[str, Any], is_constant: bool
) -> list[str]:
    metric, warnings = str(task.metric), []
    own = scores["model"][metric]
    if is_constant:
        warnings.append(
            f"This model gives one answer for every row and is of no use: {training['steps']} "
            "steps are too few to learn from. Train for longer."
        )
    for name, baseline in scores.items():
        if baseline[metric] > own and name not in (FROZEN, TUNED, TEACHER):
            warnings.append(
                f"The model loses to the {name} baseline: {metric} {own:.3f} against "
                f"{baseline[metric]:.3f}. Try more rows or more --epochs, and check the labels."
            )
    if skipped := training["skipped_steps"]:
        warnings.append(f"{skipped} steps had a non-finite gradient and were skipped.")
    return warnings
