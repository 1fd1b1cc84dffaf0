"""The training runs of one `fit`: on its training rows, or on each fold and then on all rows."""

import logging
import random
import shutil
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from alberti.pipeline.run import ResumeState
from alberti.training import defaults
from alberti.training.finetune.tuning_setup import TuningSetup
from alberti.training.loop.clock import SAVING_SECONDS
from alberti.training.loop.cluster import Cluster
from alberti.training.loop.folder import RunFolder
from alberti.training.loop.planning import OutOfTime
from alberti.training.loop.schedule import Validation
from alberti.training.loop.session import train
from alberti.training.objective import FineTuning
from alberti.training.reading import TrainingData
from alberti.training.report import Outcome, tuned_outcome
from alberti.training.settings import FitSettings
from alberti.training.tune import FittedHead, build_fine_tuning

log = logging.getLogger("alberti")

FOLD_FLOPS = 3e13  # for all folds together, without a time budget: a few minutes of two cores
FOLD_TIME_SHARE = 0.4  # of the time that is left, so that the run on all rows can still follow
FINAL_RUN_COST = 1.25  # against a fold's
HEALTH_CHECK_ROWS = 64


@dataclass(frozen=True)
class FoldResult:
    outputs: np.ndarray  # `[rows, C]`, for the fold's rows
    collapses: list[str]
    seconds: float


InDoubt = Callable[[Sequence[FoldResult]], bool]


@dataclass(frozen=True)
class Tuner:
    prepared: TrainingData
    setup: TuningSetup
    settings: FitSettings
    cluster: Cluster
    run: RunFolder
    state: ResumeState
    toml: str  # the settings, to be saved with the run

    def tune(self) -> Outcome:
        """The main run. After folds it trains on all rows, and keeps its last step."""
        prepared, validation = self.prepared, Validation.OFTEN
        if self.setup.folds:
            prepared, validation = _with_health_check_rows(prepared), Validation.HEALTH
            log.info(f"Training on all {len(prepared.train.items):,} rows.")
        before = self._first_reached("seconds")
        objective, settings = self._objective(prepared, fold=None), self._with_time(share=1)
        self._describe(objective)
        trained = train(objective, self.cluster, self.run, settings, self.toml, validation)
        outcome = tuned_outcome(objective, trained)
        seconds = round(before + outcome.training["seconds"])
        return replace(outcome, training=outcome.training | {"seconds": seconds})

    def cross_validate(self, is_in_doubt: InDoubt) -> list[FoldResult]:
        """Tune without each fold in turn, for as many as the time or the work allows.

        The limit on work, unlike a time budget, gives way while the result is in doubt.
        """
        results: list[FoldResult] = []
        for number in range(len(self.setup.folds)):
            decide = partial(self._has_room_for_another, results, is_in_doubt)
            if not self.cluster.from_main(
                partial(self.state.get_or_compute, f"runs {number}", decide)
            ):
                break
            try:
                results.append(self._fold(number))
            except OutOfTime:
                if not results:
                    raise
                log.warning(f"The time budget leaves no room for fold {number + 1} or later ones.")
                break
        return results

    def _fold(self, number: int) -> FoldResult:
        key, folds = f"fold {number}", self.setup.folds
        if (record := self.cluster.from_main(lambda: self.state.get(key))) is None:
            log.info(f"Cross-validating: fold {number + 1} of {len(folds)}.")
            runs_left = len(folds) - number + FINAL_RUN_COST
            share = 1 / runs_left if self.settings.folds else FOLD_TIME_SHARE
            before = self._first_reached(f"start of {key}")
            record = self._train_fold(number, self._with_time(share))
            self.state.catch_up(before + record["seconds"])
            self.cluster.from_main(lambda: self.state.setdefault(key, record))
            self.cluster.from_main(lambda: shutil.rmtree(self.state.folder / f"fold-{number}"))
        outputs = np.array(record["outputs"], np.float32)
        return FoldResult(outputs, record["collapses"], record["seconds"])

    def _train_fold(self, number: int, settings: FitSettings) -> dict[str, Any]:
        split = self.prepared.fold(self.setup.folds[number])
        objective = self._objective(_with_health_check_rows(split), number)
        folder = self.state.folder / f"fold-{number}"
        with closing(RunFolder(folder, resume=True, overwrite=False)) as run:
            self.cluster.from_main(lambda: run.open({}))
            trained = train(objective, self.cluster, run, settings, "", Validation.HEALTH)
        outputs = trained.stepper.outputs(
            len(split.valid.items), of=replace(objective, prepared=split)
        )
        assert outputs
        return {
            "outputs": [self.prepared.task.logits(rows).tolist() for rows in outputs],
            "collapses": trained.state.collapses,
            "seconds": trained.seconds,
        }

    def _has_room_for_another(self, done: list[FoldResult], is_in_doubt: InDoubt) -> bool:
        if self.settings.folds or not done:
            return True
        if budget := self.settings.budget_seconds:
            return FOLD_TIME_SHARE * (budget - self.state.seconds) > done[-1].seconds
        train, config = self.prepared.train, self._in_tuned_design(self.prepared).base.config
        length = train.tokens / len(train.items)
        examples = defaults.examples_seen(len(train.items), self.prepared.task, self.settings)
        flops = 3 * examples * length * config.flops_per_token(round(length))
        work = (len(done) + 1) * flops * (1 - 1 / len(self.setup.folds))
        return work <= FOLD_FLOPS or is_in_doubt(done)

    def _objective(self, prepared: TrainingData, fold: int | None) -> FineTuning:
        head = FittedHead()
        if frozen := self.setup.frozen:
            head = frozen.initial_head if fold is None else frozen.initial_heads_of_folds[fold]
        return build_fine_tuning(
            self._in_tuned_design(prepared),
            self.settings,
            self.cluster.device,
            head,
            few_rows=bool(self.setup.folds),
        )

    def _in_tuned_design(self, prepared: TrainingData) -> TrainingData:
        if (frozen := self.setup.frozen) is None:
            return prepared
        return replace(prepared, base=frozen.tuned_design.applied_to(prepared.base))

    def _with_time(self, share: float) -> FitSettings:
        """The settings of a run that gets this share of the time that is left."""
        if (budget := self.settings.budget_seconds) is None:
            return self.settings
        # Each run keeps time back for saving a model, and only the last one saves any.
        left = self.cluster.from_main(lambda: budget - SAVING_SECONDS - self.state.seconds)
        return replace(self.settings, time_budget=f"{max(0, share * left) + SAVING_SECONDS:.1f}s")

    def _first_reached(self, key: str) -> float:
        """The seconds that had been spent when the run first came here, before any interruption."""
        return self.cluster.from_main(lambda: self.state.setdefault(key, self.state.seconds))

    def _describe(self, objective: FineTuning) -> None:
        base, tensors = self.prepared.base, list(objective.model.parameters())
        total = sum(p.numel() for p in tensors)
        trainable = sum(p.numel() for p in tensors if p.requires_grad)
        log.info(f"{trainable:,} of {total:,} parameters are trainable.")
        if "head.pooler.weight" in objective.model.named_weights().keys() - base.weights.keys():
            log.info("The base has no pooler, so a new one is trained with the head.")
        extra = objective.model.encoder.config.parameters - base.config.parameters
        if extra and self.settings.freeze_layers:
            log.warning(
                "The frozen passes and the trained ones each keep a copy of the shared block, so "
                f"the model will be larger than its base by {extra:,} parameters."
            )


def _with_health_check_rows(prepared: TrainingData) -> TrainingData:
    """Validate on some training rows. They reveal a collapse, and held-out rows steer nothing."""
    rows = range(len(prepared.train.items))
    sample = random.Random(0).sample(rows, min(HEALTH_CHECK_ROWS, len(rows)))
    return replace(prepared, valid=prepared.train.rows(sample))
