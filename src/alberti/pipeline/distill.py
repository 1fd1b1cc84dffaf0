"""`distill`: one student, as the user describes it."""

import logging
import math
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import islice
from typing import Any

import torch

from alberti import checkpoint
from alberti.checkpoint import Checkpoint, Weights
from alberti.compression.exits import fit_exits, with_exits
from alberti.data import ReadOptions
from alberti.data.holdout import fingerprint
from alberti.distillation.build import build_distillation
from alberti.distillation.data import TeacherData
from alberti.distillation.objective import Distillation
from alberti.distillation.stage import train_stage
from alberti.pipeline.run import ResumeState
from alberti.training import defaults
from alberti.training.cut import Widths, pruned, pruning_steps
from alberti.training.loop.folder import RunFolder
from alberti.training.loop.schedule import planned_steps
from alberti.training.loop.session import session, train
from alberti.training.reading import lengthened
from alberti.training.report import TEACHER, finished_model, tuned_outcome
from alberti.training.settings import TuningSettings
from alberti.training.settings_file import to_toml
from alberti.training.teacher.outputs import (
    TeacherCache,
    TeacherOutput,
    label_texts,
    transfer_texts,
)
from alberti.training.teacher.reading import TeacherSources, load_teacher_data
from alberti.training.teacher.running import start_teacher
from alberti.training.teacher.settings import StudentOptions
from alberti.training.teacher.students import make_student
from alberti.training.teacher.token_scores import fit_token_scores, with_token_scores

log = logging.getLogger("alberti")

LABELLING_SHARE = 0.25  # of a time budget


def distill(
    sources: TeacherSources,
    run: RunFolder,
    settings: TuningSettings,
    options: StudentOptions,
    reading: ReadOptions,
    started: float,
) -> dict[str, Any]:
    """Carry out a run, and return the student's history."""
    with session(settings, run) as cluster:
        data, device = load_teacher_data(sources, settings, reading, settings.seed), cluster.device
        student = _student(data.teacher, options, settings)
        identity = settings.identity() | options.identity() | data.identity()
        cluster.from_main(lambda: run.open(identity))
        if finished := cluster.from_main(run.finished):
            return finished.history
        state = cluster.from_main(lambda: ResumeState.open(run, started))
        budget = settings.budget_seconds
        if budget:
            rows = cluster.from_main(partial(_rows_to_score, data, state, budget, device))
            data = replace(data, held_out=data.held_out[:rows])
        if not options.student:
            start = cluster.from_main(
                lambda: _with_fitted_parts(data, options, state, device, budget)
            )
            student = _student(start, options, settings)
        teacher_outputs = cluster.from_main(
            lambda: _teacher_outputs(data, settings, options, state, budget, device)
        )

        def objective_for(student: Checkpoint, settings: TuningSettings) -> Distillation:
            return build_distillation(student, data, teacher_outputs, settings, options, device)

        def prune(student: Checkpoint, widths: Widths) -> Checkpoint:
            log.info(f"Pruning to {widths.ffn_size:,} FFN neurons and {widths.heads} heads.")
            return cluster.from_main(lambda: pruned(objective_for(student, settings), widths))

        teachers_answers = cluster.from_main(lambda: _teachers_answers(data, device))
        # Each stage prunes a little and then trains. Without pruning there is one stage.
        cuts = pruning_steps(student.config, options.ffn_size, options.heads)
        stages: Sequence[Widths | None] = cuts or [None]
        epochs = defaults.epochs(len(teacher_outputs), len(data.task.labels), settings.batch_size)
        steps, _ = planned_steps(len(teacher_outputs), settings, epochs)
        stage = replace(settings, epochs=None, max_steps=math.ceil(steps / len(stages)))
        for number, widths in enumerate(stages):
            if budget:
                left = (budget - state.seconds) / (len(stages) - number)
                seconds = cluster.from_main(partial(state.setdefault, f"seconds {number}", left))
                stage = replace(stage, time_budget=f"{max(1, seconds):.1f}s")
            student = prune(student, widths) if widths else student
            if number < len(stages) - 1:
                build = partial(objective_for, student, stage)
                student = train_stage(build, state.folder / f"stage-{number}", stage, cluster)
        objective = objective_for(student, stage)
        toml = to_toml(settings, options, reading)
        outcome = tuned_outcome(objective, train(objective, cluster, run, stage, toml))
        baselines = {TEACHER: teachers_answers}
        model = finished_model(objective.prepared, outcome, baselines, stage, run.identity)
        model.history["settings"] |= asdict(options)
        model.history["warnings"] += data.warnings
        model.history["data"] = data.facts | {"texts_labelled_by_the_teacher": len(teacher_outputs)}
        model.split["train"] = _known_to(data, model.split["train"])
        cluster.from_main(lambda: run.publish(model))
        cluster.from_main(lambda: shutil.rmtree(state.folder))
        return model.history


def _student(start: Checkpoint, options: StudentOptions, settings: TuningSettings) -> Checkpoint:
    if settings.attention == "full":  # first, since only then may it drop tokens
        start = replace(start, config=replace(start.config, pattern="full"))
    return lengthened(make_student(start, options, settings.seed), settings)


def _known_to(data: TeacherData, taught: Iterable[str]) -> list[str]:
    """A student knows its teacher's rows too, so `compress` must not judge it by them."""
    teachers = checkpoint.read_split(data.teacher.folder)["train"]
    return sorted({*taught, *(teachers or map(fingerprint, data.train))})


def _with_fitted_parts(
    data: TeacherData,
    options: StudentOptions,
    state: ResumeState,
    device: torch.device,
    budget: float | None,
) -> Checkpoint:
    """The teacher, with the exits and the score for tokens that its student begins with."""
    teacher = data.teacher

    def exits_to_train() -> Weights:
        cache, texts = TeacherCache(data, teacher, state.folder, device), transfer_texts(data, 2, 0)
        return fit_exits(data, cache, texts, budget, for_training=True)

    def token_scores() -> Weights:
        items = data.task.encode(data.train[:2000], teacher.tokenizer)
        return fit_token_scores(teacher, items, budget)

    exits = state.load_or_compute_tensors("exits-to_train", exits_to_train)
    scores: Weights = {}
    if options.keep_tokens < 1:
        scores = state.load_or_compute_tensors("ranking", token_scores)
    return with_exits(with_token_scores(teacher, scores), exits)


def _teacher_outputs(
    data: TeacherData,
    settings: TuningSettings,
    options: StudentOptions,
    state: ResumeState,
    budget: float | None,
    device: torch.device,
) -> list[TeacherOutput]:
    """The teacher labels no more texts than the run can train on."""
    texts = transfer_texts(data, options.augment, settings.seed)
    most = settings.max_steps and settings.max_steps * settings.batch_size
    seconds = LABELLING_SHARE * budget if budget else None
    cache = TeacherCache(data, data.teacher, state.folder, device)
    teacher_outputs = label_texts(data, cache, islice(texts, most), state, seconds)
    if (used := max(0, len(teacher_outputs) - len(data.train))) < len(data.unlabelled):
        log.warning(
            f"The run is too short for {len(data.unlabelled) - used:,} of the unlabelled texts, "
            "which come after the labelled rows. Allow more steps or time."
        )
    return teacher_outputs


def _rows_to_score(
    data: TeacherData, state: ResumeState, budget: float, device: torch.device
) -> int:
    return state.get_or_compute(
        "judged", lambda: data.rows_to_score(budget, data.tokens_a_second(device))
    )


def _teachers_answers(data: TeacherData, device: torch.device) -> list[Any]:
    teacher, task = data.teacher, data.task
    items = task.encode(data.held_out, teacher.tokenizer)
    outputs = data.cross_validated_outputs() or start_teacher(teacher, device).outputs(items)
    return task.answers(data.held_out, items, outputs)
