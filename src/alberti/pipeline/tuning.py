"""The runs of the loop that tune one base: for each fold, and for the model that is saved."""

import logging
import math
from dataclasses import dataclass, replace

import numpy as np

from alberti.checkpoint import Checkpoint
from alberti.checkpoint.speed_settings import first_passes
from alberti.config import Config
from alberti.nn.model import OUTPUTS
from alberti.pipeline.progress import stages
from alberti.pipeline.run import Run
from alberti.training.augment import altered_copies
from alberti.training.cut import MOST_TOKENS, cut, cut_by_evidence, observe
from alberti.training.data import EncodedRows, Scored, TrainingData
from alberti.training.heads.frozen import FrozenModel
from alberti.training.heads.scaling import exit_layers
from alberti.training.heads.start import InitialHead
from alberti.training.job import Job
from alberti.training.loop.schedule import Validation, planned_steps, steps_per_epoch
from alberti.training.loop.session import Trained
from alberti.training.objective import FineTuning
from alberti.training.report import Outcome
from alberti.training.settings import FitSettings
from alberti.training.split import are_few
from alberti.training.teacher.transfer_set import TransferSet
from alberti.training.tune import for_tuning, make_objective

log = logging.getLogger("alberti")

# Shares of the time that is left. Each leaves enough for the runs after it.
UNCUT_SHARE, FOLD_SHARE = 0.17, 0.4
LAST_RUN_COST = 1.25  # as a multiple of a fold's, since it trains on every row
# The uncut encoder takes this many steps, or this share of a long run, but at most an epoch.
UNCUT_STEPS, UNCUT_SHARE_OF_STEPS = 100, 0.1
HEALTH_CHECK_ROWS = 64
FEWEST_ROWS_FOR_EXITS = 60  # With fewer scored rows, hardly any exit threshold could pass.


@dataclass(frozen=True)
class FoldResult:
    outputs: list[np.ndarray]  # for the fold's rows
    collapses: list[str]
    seconds: float
    model: Checkpoint | None  # if its rows are to judge the exits


@dataclass(frozen=True)
class Tuner:
    """Runs the training loop for a job, and prunes the encoder first if the job cuts."""

    run: Run
    job: Job
    settings: FitSettings
    frozen: FrozenModel | None
    blank_head: InitialHead  # for a run that the frozen model has no head for
    transfer_set: TransferSet | None = None  # for a student
    megabytes: float | None = None  # the most that the model may take in int8

    def fold(self, number: int) -> FoldResult:
        """Tune without a fold's rows, and return the model's outputs for them."""
        data, folds = self.job.data(number), len(self.job.split.folds)
        objective = self._objective(_checking_health(data), number)
        stages.info(f"Tuning without fold {number + 1} of {folds}, to score the model on it.")
        # If the user asks for folds, all of them run, and they share the time with the last run.
        share = 1 / (folds - number + LAST_RUN_COST) if self.settings.folds else FOLD_SHARE
        trained = self.run.train(
            objective, self.settings, Validation.HEALTH, share=share, stage=f"fold-{number}"
        )
        on_fold = replace(objective, data=replace(objective.data, valid=data.valid))
        outputs = trained.stepper.outputs(len(data.valid), of=on_fold)
        assert outputs
        scored_before = sum(map(len, self.job.split.folds[:number]))
        judges_exits = objective.model.encoder.config.exits or scored_before < FEWEST_ROWS_FOR_EXITS
        model = objective.trained_model() if judges_exits else None
        return FoldResult(outputs, trained.state.collapses, trained.seconds, model)

    def last_run(self) -> Outcome:
        """Tune the model that is to be saved.

        After cross-validation no rows are held out, so it keeps its last step's weights and is
        scored on some training rows.
        """
        # A student is judged on the held-out rows, so they must not pick its weights too.
        validation = Validation.ONCE if self.transfer_set else Validation.OFTEN
        data = self.job.data()
        if self.job.split.cross_validates:
            data, validation = _checking_health(data), Validation.HEALTH
        objective = self._objective(data, None)
        stages.info(f"Tuning on {len(objective.data.train):,} rows.")
        self._describe(objective)
        trained = self.run.train(objective, self.settings, validation)
        return trained_outcome(self.run, self.job, objective, trained)

    def _objective(self, data: TrainingData, fold: int | None) -> FineTuning:
        if not self.job.cuts:
            return self._objective_from(data, self._head(fold))
        # The last run starts from the first fold's cut, which is not worth making twice.
        return self._continuing(data, self._cut_model(fold or 0))

    def _cut_model(self, fold: int) -> Checkpoint:
        """A fold's pruned model. All folds take the first one's shape, so their exits match."""
        shape = self._cut_model(0).config if fold else None
        uncut = self.run.shared_step(f"uncut-{fold}", self._uncut, fold)
        return self.run.step(f"cut-{fold}", self._cut, uncut, fold, shape)

    def _uncut(self, fold: int) -> Checkpoint:
        """Tune the whole encoder for up to an epoch, which shows what parts the task needs."""
        stages.info("Tuning the whole encoder for a moment, to see what can be cut.")
        objective = self._objective_from(_checking_health(self.job.data(fold)), self.blank_head)
        rows, settings = len(objective.sizes), self.settings
        planned, _ = planned_steps(rows, settings, objective.epochs)
        wanted = max(UNCUT_STEPS, int(UNCUT_SHARE_OF_STEPS * planned))
        steps = min(wanted, steps_per_epoch(rows, settings.batch_size), planned)
        brief = replace(settings, epochs=None, max_steps=steps)
        trained = self.run.train(
            objective, brief, Validation.NONE, share=UNCUT_SHARE, stage=f"uncut-{fold}"
        )
        tokens = trained.state.step * settings.batch_size * float(np.mean(objective.sizes))
        return replace(objective.trained_model(), history={"tokens": tokens})

    def _cut(self, uncut: Checkpoint, fold: int, shape: Config | None) -> Checkpoint:
        stages.info("Cutting neurons and heads.")
        data, task = self.job.data(fold), self.job.task
        tokens = min(MOST_TOKENS, uncut.history["tokens"])  # Cutting takes as long as tuning did.
        objective = self._continuing(data, uncut)
        if shape:
            return first_passes(cut(uncut, observe(objective, tokens), shape), len(shape.passes))
        # The sizes are compared on half as many tokens. Altered copies make up what the rows lack.
        rows = math.ceil(tokens * len(data.valid) / data.valid.tokens / 2)
        copies = list(
            altered_copies(task, data.valid.examples, rows - len(data.valid), self.settings.seed)
        )
        others = EncodedRows.of(copies, task, uncut.tokenizer)
        return cut_by_evidence(objective, others, tokens, self.megabytes)

    def _continuing(self, data: TrainingData, model: Checkpoint) -> FineTuning:
        """An objective that continues from an earlier stage's model.

        The exits still count as new layers, and so keep their higher learning rate.
        """
        exits = {name: array for name, array in model.weights.items() if name.startswith(OUTPUTS)}
        base = replace(self.job.base, config=model.config, weights=model.weights, task={})
        # If the cut took the last layers, an earlier exit has become the output layer.
        layers = zip(self.blank_head.input_scales, exit_layers(model.config), strict=False)
        scales = [replace(scale, layer=layer) for scale, layer in layers]
        return self._objective_from(replace(data, base=base), InitialHead(exits, scales))

    def _objective_from(self, data: TrainingData, head: InitialHead) -> FineTuning:
        job, distillation = self.job, None
        few_rows = job.split.cross_validates or (job.cuts and are_few(len(data.train), job.task))
        if self.frozen:
            data = replace(data, base=self.frozen.tuning_reads.applied_to(data.base))
        if self.transfer_set:
            data, distillation = self.transfer_set.for_student(data)
        data, head, hyper = for_tuning(data, self.settings, head, job.choice, few_rows=few_rows)
        device = self.run.cluster.device
        return make_objective(data, head, hyper, self.settings, device, distillation)

    def _head(self, fold: int | None) -> InitialHead:
        if self.frozen and self.frozen.initial_heads:
            return self.frozen.initial_heads[-1 if fold is None else fold]
        return self.blank_head

    def _describe(self, objective: FineTuning) -> None:
        base, tensors = self.job.base, list(objective.model.parameters())
        total = sum(p.numel() for p in tensors)
        trainable = sum(p.numel() for p in tensors if p.requires_grad)
        log.info(f"{trainable:,} of {total:,} parameters are trainable.")
        new_tensors = objective.model.named_weights().keys() - base.weights.keys()
        if "head.pooler.weight" in new_tensors:
            log.info("The base has no pooler, so a new one is trained with the head.")
        extra = objective.model.encoder.config.parameters - base.config.parameters
        if extra and self.settings.freeze_layers:
            log.warning(
                "The frozen passes and the trained ones each keep a copy of the shared block, so "
                f"the model will be larger than its base by {extra:,} parameters."
            )


def trained_outcome(run: Run, job: Job, objective: FineTuning, trained: Trained) -> Outcome:
    return Outcome(
        job,
        objective.trained_model(),
        Scored.of_first(objective.data.valid, trained.outputs),
        replace(trained.summary(), seconds=round(run.budget.spent)),
        used={"lr": trained.state.lr, "precision": trained.plan.precision},
        notes=trained.state.collapses,
    )


def _checking_health(data: TrainingData) -> TrainingData:
    """Validate on training rows, which reveal a collapse and keep the held-out rows unseen."""
    return replace(data, valid=data.train.shuffled(0).first(HEALTH_CHECK_ROWS))
