"""`distill`: one student as the user describes it, tuned with a teacher's outputs as targets.

read -> make the student -> the teacher labels texts -> prune and tune, in stages -> save
"""

import logging
import math
from dataclasses import asdict, replace
from itertools import chain, islice
from typing import Any

from alberti.checkpoint import Checkpoint, Weights
from alberti.compression.exits import fit_exits, trace, with_exits
from alberti.config import Config
from alberti.data.copies import fingerprint
from alberti.options import changed, warn_of_unused
from alberti.pipeline.migration import is_older_run
from alberti.pipeline.run import Run, start_run
from alberti.pipeline.teacher import (
    check_label_order,
    held_out_answers,
    label_texts,
    projected,
    scoring_in_time,
)
from alberti.pipeline.tuning import trained_outcome
from alberti.tasks import Answer
from alberti.training import defaults
from alberti.training.augment import altered_copies
from alberti.training.bases import lengthened, small_encoders
from alberti.training.cut import cut, observe, steps_down
from alberti.training.heads.start import InitialHead
from alberti.training.job import Job, symbol_texts
from alberti.training.loop.folder import RunFolder
from alberti.training.loop.schedule import Validation, planned_steps
from alberti.training.objective import FineTuning
from alberti.training.reading import Sources
from alberti.training.report import TEACHER, Outcome, finished_model
from alberti.training.settings import FitSettings, TuningSettings
from alberti.training.settings_file import to_toml
from alberti.training.split import Split
from alberti.training.teacher.interface import Teacher
from alberti.training.teacher.reading import read_teacher, teacher_identity
from alberti.training.teacher.settings import StudentOptions
from alberti.training.teacher.students import RANDOM_START_RATE, is_preset, make_student
from alberti.training.teacher.token_scores import fit_token_scores, with_token_scores
from alberti.training.teacher.transfer_set import TransferSet
from alberti.training.teacher.units import Units
from alberti.training.tune import Hyperparameters, make_objective

log = logging.getLogger("alberti")

RATE_FACTOR = 2  # Soft targets allow a higher learning rate than labels do.
EXITS_SHARE, TOKEN_SCORES_SHARE = 0.1, 0.02  # of the time that is left
TOKEN_SCORE_ROWS = 2000
OBSERVED_TOKENS = 4000  # before each of the small cuts


def distill(
    name: str,
    sources: Sources,
    folder: RunFolder,
    settings: TuningSettings,
    options: StudentOptions,
    started: float,
) -> dict[str, Any]:
    """Distil the teacher `name`, save the student in `folder`, and return its history."""
    with start_run(settings, folder, started) as run:
        is_older = is_older_run(run.earlier)
        teacher, split = read_teacher(name, sources, settings, settings.seed, is_older_run=is_older)
        split.task.warn_of_ignored(options)
        if teacher.model is None:
            options = _for_foreign_teacher(options, split)
        student = _student(teacher, split, options, settings)

        identity = settings.identity() | options.identity() | teacher_identity(teacher, split)
        if finished := run.begin(identity, to_toml(settings, options, sources.reading)):
            return finished.history

        with run.resumable():
            if settings.budget_seconds:
                split = scoring_in_time(run, teacher, split)
            check_label_order(run, teacher, split)

            # A student that is a part of its teacher starts with exits that were fitted to that.
            if teacher.model and not options.student:
                fitted = _with_fitted_parts(run, teacher.model, split, options)
                student = _student(replace(teacher, model=fitted), split, options, settings)
            transfer_set = _transfer_set(run, teacher, split, settings, options)
            if teacher.head.kind == "pool" and teacher.model is None:
                student = projected(run, student, split.task, transfer_set)
            student = transfer_set.units.applied_to(student)

            length = settings.max_length or min(split.task.max_length, student.config.max_positions)
            task = replace(split.task, max_length=length)
            facts = split.facts | {"texts_labelled_by_the_teacher": len(transfer_set.examples)}
            job = Job.of(name, student, replace(split, task=task, facts=facts))
            outcome = _prune_and_tune(run, job, transfer_set, settings)
            answers = held_out_answers(run, teacher, split).answers(split.task)
            model = _finished_student(outcome, transfer_set, answers, settings)
        return run.save(model)


def _prune_and_tune(
    run: Run, job: Job, transfer_set: TransferSet, settings: TuningSettings
) -> Outcome:
    """Train the student in stages, each of which prunes it a little first.

    Without pruning there is one stage. The stages share the steps and the time equally.
    """
    student, options, rows = job.base, transfer_set.options, len(transfer_set.examples)
    shapes = list(steps_down(student.config, options.ffn_size, options.heads)) or [student.config]
    epochs = defaults.epochs(rows, len(job.task.labels), settings.batch_size)
    steps, _ = planned_steps(rows, settings, epochs)
    of_stage = replace(
        FitSettings(**asdict(settings)), epochs=None, max_steps=math.ceil(steps / len(shapes))
    )
    rate = RATE_FACTOR * defaults.learning_rate(student.config)
    if is_preset(options.student):
        rate = RANDOM_START_RATE
    hyper = Hyperparameters(rate=rate, epochs=epochs, exit_share=None)

    def objective_for(model: Checkpoint) -> FineTuning:
        data, targets = transfer_set.for_student(replace(job.data(), base=model))
        return make_objective(data, InitialHead(), hyper, of_stage, run.cluster.device, targets)

    def pruned(model: Checkpoint, shape: Config) -> Checkpoint:
        if shape == model.config:
            return model
        log.info(f"Pruning to {shape.ffn_size:,} FFN neurons and {shape.heads} heads.")
        whole = objective_for(model)
        return run.cluster.from_main(lambda: cut(model, observe(whole, OBSERVED_TOKENS), shape))

    def early_stage(model: Checkpoint, number: int) -> Checkpoint:
        objective = objective_for(pruned(model, shapes[number]))
        share = 1 / (len(shapes) - number)
        run.train(objective, of_stage, Validation.ONCE, share=share, stage=f"stage-{number}")
        return objective.trained_model()

    for number in range(len(shapes) - 1):
        student = run.shared_step(f"stage-{number}", early_stage, student, number)
    objective = objective_for(pruned(student, shapes[-1]))
    trained = run.train(objective, of_stage, Validation.OFTEN)
    return trained_outcome(run, job, objective, trained)


def _finished_student(
    outcome: Outcome,
    transfer_set: TransferSet,
    teachers_answers: list[Answer],
    settings: TuningSettings,
) -> Checkpoint:
    """The student in its teacher's units, with its scores beside the teacher's."""
    to_teachers_units = transfer_set.units.inverse()
    outputs = [to_teachers_units(own) for own in outcome.scored.outputs]
    outcome = replace(
        outcome,
        model=to_teachers_units.applied_to(outcome.model),
        scored=replace(outcome.scored, outputs=outputs),
        used=outcome.used | asdict(transfer_set.options),
    )
    model = finished_model(outcome, settings, {TEACHER: teachers_answers})
    # It knows the texts that its teacher labelled too, so `compress` must not judge it by them.
    seen = model.split.train.union(map(fingerprint, transfer_set.examples))
    return replace(model, split=replace(model.split, train=seen))


def _for_foreign_teacher(options: StudentOptions, split: Split) -> StudentOptions:
    """The options for a teacher that transformers runs, which gives no weights or hidden states."""
    warn_of_unused(changed(options, ["hidden_weight"]), "a teacher that transformers runs")
    student = options.student or small_encoders(split.train, split.task)[0]
    return replace(options, student=student, hidden_weight=0.0)


def _student(
    teacher: Teacher, split: Split, options: StudentOptions, settings: TuningSettings
) -> Checkpoint:
    # Only a model with full attention may drop tokens, so that setting is applied first.
    if teacher.model and settings.attention == "full":
        config = replace(teacher.model.config, pattern="full")
        teacher = replace(teacher, model=replace(teacher.model, config=config))
    student = make_student(teacher, options, settings.seed, symbol_texts(split))
    return lengthened(student, settings)


def _with_fitted_parts(
    run: Run, teacher: Checkpoint, split: Split, options: StudentOptions
) -> Checkpoint:
    """The teacher, with the exits and the score for tokens that its student begins with."""
    task, train, left = split.task, split.train, run.left

    def exits() -> Weights:
        if teacher.config.exits or not task.head(teacher.config).can_exit:
            return {}
        found = trace(teacher, task, train, [], run.cluster.device, EXITS_SHARE * left)
        return fit_exits(teacher, task, found, for_training=True)

    def token_scores() -> Weights:
        items = task.encode(train[:TOKEN_SCORE_ROWS], teacher.tokenizer)
        return fit_token_scores(teacher, items, TOKEN_SCORES_SHARE * left)

    scores = run.step("token-scores", token_scores) if options.keep_tokens < 1 else {}
    return with_exits(with_token_scores(teacher, scores), run.step("exits", exits))


def _transfer_set(
    run: Run, teacher: Teacher, split: Split, settings: TuningSettings, options: StudentOptions
) -> TransferSet:
    """The teacher's outputs for real and altered texts, but no more than the run can train on."""
    train, real = split.train, [*split.train, *split.unlabelled]
    copies = altered_copies(split.task, real, options.augment * len(real), settings.seed)
    most = settings.max_steps * settings.batch_size if settings.max_steps else None
    examples, outputs = label_texts(run, teacher, islice(chain(real, copies), most))
    if (missed := len(real) - max(len(train), len(examples))) > 0:
        log.warning(
            f"The run is too short for {missed:,} of the unlabelled texts, which come after the "
            "labelled rows. Allow more steps or time."
        )
    units = Units() if split.is_older_run else Units.of_labels(split.task, train, outputs)
    return TransferSet(teacher, examples, outputs, min(len(train), len(examples)), options, units)
