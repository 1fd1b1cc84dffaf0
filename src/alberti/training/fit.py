"""`fit`: from labelled examples to a model folder."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from alberti.analysis.card_scores import card_scores
from alberti.checkpoint import Checkpoint
from alberti.data import ReadOptions, Source
from alberti.tasks import Answer, Scores
from alberti.training import bag_of_words
from alberti.training.finetuning import FineTuning
from alberti.training.loop import Loop
from alberti.training.preparation import Prepared, digest, prepare, split_record
from alberti.training.run import Run
from alberti.training.session import session, summary, train
from alberti.training.settings import INCIDENTAL, Settings, to_toml

log = logging.getLogger("alberti")


def fit(
    data: Source,
    valid: Source | None,
    run: Run,
    settings: Settings,
    reading: ReadOptions,
    started: float,
) -> dict[str, Any]:
    """Carry out a run, and return the model's history."""
    with session(settings, run) as cluster:
        earlier = cluster.from_main(run.earlier_identity)
        prepared = prepare(data, valid, settings, reading, resumed_train=earlier.get("train"))
        objective = FineTuning(prepared, settings, cluster.device)
        cluster.from_main(lambda: run.open(_identity(prepared, settings)))
        if model := cluster.from_main(run.finished):
            return model.history
        if run.resume and not cluster.from_main(run.checkpoint.is_file):
            log.info(f"{run.folder} has no checkpoint, so the run starts from the beginning.")
        _describe(prepared, objective)
        rivals = rival_answers(prepared)
        loop = train(objective, cluster, run, settings, to_toml(settings, reading), started)
        result = tuned_model(objective, loop, rivals, run)
        cluster.from_main(lambda: run.publish(result))
        return result.history


def rival_answers(prepared: Prepared) -> dict[str, Sequence[Answer]]:
    """What simple models answer to the validation rows, by name."""
    task, train, valid, base = prepared.task, prepared.train, prepared.valid, prepared.base
    rivals = task.baselines(train.examples, valid.examples)
    if bag_of_words.suits(task):
        model = bag_of_words.fit_bag_of_words(
            task, train.examples, train.items, base.tokenizer, vocab_size=base.config.vocab_size
        )
        outputs = list(model.logits(valid.items)[:, None])
        rivals["bag of words"] = task.fair_answers(valid.examples, valid.items, outputs)
    return rivals


def _identity(prepared: Prepared, settings: Settings) -> dict[str, Any]:
    """What must be the same for a run to be resumed."""
    tokens = hashlib.sha256()
    for item in prepared.train.items:
        tokens.update(repr([sequence.ids for sequence in item.sequences]).encode())
    return {
        **{k: v for k, v in asdict(settings).items() if k not in (*INCIDENTAL, "base")},
        "train": digest(prepared.train.examples),
        "valid": digest(prepared.valid.examples),
        "weights": prepared.base.digest(),
        "tokens": tokens.hexdigest(),
    }


def _describe(prepared: Prepared, objective: FineTuning) -> None:
    tensors = list(objective.model.parameters())
    total = sum(p.numel() for p in tensors)
    trainable = sum(p.numel() for p in tensors if p.requires_grad)
    log.info(
        f"Task {prepared.task.name}: {len(prepared.train.items):,} rows to train on and "
        f"{len(prepared.valid.items):,} to validate; {trainable:,} of {total:,} parameters "
        "are trainable."
    )
    if "head.pooler.weight" in set(objective.new) - prepared.base.weights.keys():
        log.info("The base has no pooler, so a new one is trained with the head.")
    if extra := objective.model.encoder.config.parameters - prepared.base.config.parameters:
        log.warning(
            "The frozen passes and the trained ones each keep a copy of the shared block, so the "
            f"model will be larger than its base by {extra:,} parameters."
        )


def tuned_model(objective: FineTuning, loop: Loop, rivals: dict[str, Any], run: Run) -> Checkpoint:
    """The best weights, calibrated, with their scores beside those of the `rivals`' answers."""
    prepared, state, plan, settings = objective.prepared, loop.state, loop.plan, loop.settings
    valid = prepared.valid.first(plan.valid_rows)
    outputs = loop.best_outputs or loop.stepper.outputs(plan.valid_rows)  # none just after a resume
    assert outputs and state.best
    task = prepared.task.calibrated(valid.examples, valid.items, outputs)
    answers = {"model": prepared.task.fair_answers(valid.examples, valid.items, outputs), **rivals}
    scores = {}
    for name, given in answers.items():
        found = task.score(valid.examples, given[: plan.valid_rows])
        scores[name] = {"examples": plan.valid_rows} | {
            m: found[m] for m in task.metrics if m in found
        }
    warnings = _warnings(loop, scores, str(task.metric))
    for warning in warnings:
        log.warning(warning)
    base = prepared.chosen_base or settings.base
    base = Path(base).resolve().name if Path(base).exists() else base
    history = {
        "scores": scores,
        "validation": card_scores(task, valid.examples, answers["model"]),
        "warnings": state.collapses + warnings,
        "data": prepared.facts,
        "settings": {k: v for k, v in asdict(settings).items() if k not in INCIDENTAL}
        | {"base": base, "task": task.name, "metric": task.metric, "lr": state.lr}
        | {"precision": plan.precision, "max_length": task.max_length},
        "training": summary(loop),
        "identity": run.identity,
    }
    # --dropout belongs to the run. The base's own tells a later run how it was pretrained.
    config = replace(prepared.base.config, passes=objective.model.encoder.config.passes)
    return Checkpoint(
        config=config,
        head=task.head(config),
        task=task.settings(),
        history=history,
        weights=objective.final_weights(),
        tokenizer=prepared.base.tokenizer,
        split=split_record(prepared),
        sources=prepared.base.lineage,
    )


def _warnings(loop: Loop, scores: dict[str, Scores], metric: str) -> list[str]:
    state, own = loop.state, scores["model"][metric]
    warnings = []
    if state.best and state.best.constant:
        warnings.append(
            f"This model gives one answer for every row and is of no use: {state.step} steps are "
            "too few to learn from. Train for longer."
        )
    for name, rival in scores.items():
        if rival[metric] > own and name != "teacher":
            warnings.append(
                f"The model loses to the {name} baseline: {metric} {own:.3f} against "
                f"{rival[metric]:.3f}. Try more rows or more --epochs, and check the labels."
            )
    if state.skipped:
        warnings.append(f"{state.skipped} steps had a non-finite gradient and were skipped.")
    return warnings
