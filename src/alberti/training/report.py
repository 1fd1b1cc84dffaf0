"""A finished model, with its scores beside those of its baselines."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from alberti.analysis.card_scores import card_scores
from alberti.checkpoint import Checkpoint
from alberti.data import Example
from alberti.tasks import Answer, Scores, Task
from alberti.training import bases
from alberti.training.data import Scored
from alberti.training.job import Job
from alberti.training.learning_curve import Halving, more_labels
from alberti.training.loop.session import Summary
from alberti.training.rivals import Baselines, best_rival
from alberti.training.settings import TuningSettings

log = logging.getLogger("alberti")

FROZEN, TUNED, TEACHER = "frozen encoder", "tuned encoder", "teacher"
LEAKED_ROWS = "validation_rows_that_trained_the_base"  # a key of the facts


@dataclass(frozen=True)
class Outcome:
    """A trained or frozen model, with its held-out outputs and the record of its training."""

    job: Job
    model: Checkpoint
    scored: Scored  # the first of the job's scored rows, by models that did not train on them
    summary: Summary
    kept: str | None = None  # FROZEN or TUNED, if there was a choice
    folds_run: int | None = None  # None if all were
    facts: dict[str, Any] = field(default_factory=dict)  # more for the history's `training`
    used: dict[str, Any] = field(default_factory=dict)  # settings that the run chose
    notes: Sequence[str] = ()  # warnings that have been given already
    rivals: Baselines = field(default_factory=dict)
    fold_models: Sequence[Checkpoint] = ()  # those of the first folds, to judge exits by
    halving: Halving | None = None  # of the frozen encoder's head, if it learned from the rows


def finished_model(outcome: Outcome, settings: TuningSettings, baselines: Baselines) -> Checkpoint:
    """The outcome's model with its history, and calibrated on the scored rows if there are any."""
    job, scored, split = outcome.job, outcome.scored, outcome.job.split
    task = scored.calibrate(job.task) if scored.outputs else job.task
    used: dict[str, Any] = {"task": task.name, "metric": task.metric, "max_length": task.max_length}
    used |= {"base": bases.shown_name(job.name)} | outcome.used
    rows = {"training_rows": len(split.labelled_train), "validation_rows": len(split.held_out)}
    history: dict[str, Any] = {
        "scores": {},
        "warnings": [*outcome.notes, *split.warnings],
        "data": split.facts | rows,
        "settings": settings.identity() | used,
        "training": _training_facts(outcome),
    }
    if split.descriptions:
        history["label_descriptions"] = dict(split.descriptions)
    if job.choice:
        history["encoder"] = bases.credit(job.name, job.base)
    return replace(
        outcome.model,
        head=task.head(outcome.model.config),
        task=task.settings(),
        history=_with_scores(history, outcome, task, baselines) if scored.outputs else history,
        split=split.record(),
        sources=job.base.lineage,
        folder=None,
    )


def merged_history(
    tuning: dict[str, Any], compression: dict[str, Any], unlabelled: int, seconds: float
) -> dict[str, Any]:
    """One history for both halves of `build`. Its scores and intervals are the saved model's."""
    scores = dict(tuning["scores"])
    training = tuning["training"] | {"seconds": round(seconds)}
    if scores and (validation := compression.get("validation")):
        metrics = validation["metrics"]
        own = {name: metrics[name]["score"] for name in scores["model"] if name in metrics}
        scores["model"] = {"examples": validation["examples"]} | own
        if "score_interval" in training:
            training["score_interval"] = metrics[tuning["settings"]["metric"]]["interval"]
    return (tuning | compression) | {
        "scores": scores,
        "warnings": list(dict.fromkeys([*tuning["warnings"], *compression["warnings"]])),
        "data": tuning["data"] | {"unlabelled": unlabelled},
        "training": training,
    }


def _training_facts(outcome: Outcome) -> dict[str, Any]:
    facts, split, choice = asdict(outcome.summary), outcome.job.split, outcome.job.choice
    if outcome.kept:
        facts["kept"] = outcome.kept
    if split.cross_validates:
        facts |= {"folds": len(split.folds), "folds_run": outcome.folds_run or len(split.folds)}
    if choice:
        facts |= {"base_layers": choice.layers, "why_this_base": choice.reason}
    return facts | outcome.facts


def _with_scores(
    history: dict[str, Any], outcome: Outcome, task: Task, baselines: Baselines
) -> dict[str, Any]:
    """The history with the scores of the model and its rivals, if its rows are a fair sample."""
    split, facts, training = outcome.job.split, dict(history["data"]), dict(history["training"])
    examples, answers = outcome.scored.rows.examples, outcome.scored.answers(outcome.job.task)
    scores = {
        name: _scores(task, examples, given)
        for name, given in {"model": answers, **baselines, **outcome.rivals}.items()
    }
    validation = card_scores(task, examples, answers)
    warnings = _warnings(
        task, scores["model"], outcome.summary, task.is_constant(examples, answers)
    )
    if TEACHER not in scores and (leaked := split.inherited.leaks(examples)):
        facts[LEAKED_ROWS] = leaked
        warnings.append(
            f"{leaked:,} of the {len(examples):,} validation rows trained the base, so they "
            "flatter the scores. Give rows that it never saw, with --valid."
        )
    history = history | {"data": facts, "training": training}
    if split.gives_score:
        if split.cross_validates:
            training["score_interval"] = validation["metrics"][task.metric]["interval"]
        history |= {"scores": scores, "validation": validation}
        if baselines and TEACHER not in baselines:
            history["rival"] = asdict(best_rival(task, examples, answers, baselines))
    if task.labels and TEACHER not in baselines:
        train = split.labelled_train
        history["more_labels"] = more_labels(task, train, examples, answers, outcome.halving)
    for warning in warnings:
        log.warning(warning)
    return history | {"warnings": history["warnings"] + warnings}


def _scores(task: Task, examples: Sequence[Example], answers: Sequence[Answer]) -> Scores:
    count = min(len(examples), len(answers))
    found = task.score(examples[:count], answers[:count])
    return {"examples": count} | {
        name: found[name] for name in (*task.metrics, "unseen_f1", "unseen_share") if name in found
    }


def _warnings(task: Task, scores: Scores, summary: Summary, is_constant: bool) -> list[str]:
    warnings = task.caveats(scores)
    if is_constant:
        warnings.append(
            f"This model gives one answer for every row and is of no use: {summary.steps} "
            "steps are too few to learn from. Train for longer."
        )
    if skipped := summary.skipped_steps:
        warnings.append(f"{skipped} steps had a non-finite gradient and were skipped.")
    return warnings
