"""`compress`, the second half of `build`: from a tuned model to the fastest that keeps its score.

    int8 -> teach the exits -> thresholds -> save

A wide teacher also gets a student, which then goes the same way. If only transformers can run the
teacher, that student is all that there is to save.
"""

from dataclasses import replace
from typing import Any

from alberti.compression import verdict
from alberti.compression.report import Sweep
from alberti.compression.settings import SearchGoal, SearchSettings
from alberti.compression.speeds import SpeedBaseline
from alberti.errors import CheckFailed, DataError, UsageError
from alberti.pipeline.fastest import confirmed_if_strict, fastest
from alberti.pipeline.migration import is_older_run
from alberti.pipeline.progress import progress_line
from alberti.pipeline.run import Run, start_run
from alberti.pipeline.student import (
    CUT_TEACHER,
    chosen_student,
    named_student,
    student_settings,
    taught_student,
    wants_small_encoder,
)
from alberti.pipeline.sweep import sweep
from alberti.pipeline.teacher import (
    check_label_order,
    held_out_answers,
    scoring_in_memory,
    scoring_in_time,
)
from alberti.training import bases
from alberti.training.job import Job, layers_within
from alberti.training.loop.folder import RunFolder
from alberti.training.reading import Sources
from alberti.training.settings import AUTO, FitSettings
from alberti.training.split import FEWEST_ROWS, Split
from alberti.training.teacher.checks import refuse_if_memorised
from alberti.training.teacher.interface import Teacher
from alberti.training.teacher.native import NativeTeacher
from alberti.training.teacher.reading import MAY_BE_SEEN, read_teacher, teacher_identity

# If there is a student: the shares of the time by which the teacher's sweep and its tuning end.
TEACHER_SHARE, STUDENT_SHARE = 0.5, 0.85


def compress(
    name: str,
    sources: Sources,
    folder: RunFolder,
    settings: SearchSettings,
    goal: SearchGoal,
    started: float,
) -> dict[str, Any]:
    """Compress the tuned model `name`, save the result in `folder`, and return its history."""
    with start_run(settings, folder, started) as run, progress_line(run.budget):
        if run.cluster.size > 1:
            raise UsageError("compress times models on one machine. Run it without torchrun.")
        is_older = is_older_run(run.earlier)
        teacher, split = read_teacher(
            name, sources, settings, settings.seed, prefer_ranking=True, is_older_run=is_older
        )
        if len(split.held_out) < FEWEST_ROWS:
            raise DataError(
                f"compress needs at least {FEWEST_ROWS} rows to judge by. Give more, or --valid."
            )
        student = named_student(teacher, split, goal, settings.seed)
        if not (student or wants_small_encoder(teacher, split, goal)):
            _refuse_if_too_large(teacher, split, goal.max_megabytes)

        identity = teacher_identity(teacher, split) | goal.identity()
        identity |= {"seed": settings.seed, "metric": split.task.metric}
        identity["student"] = None if goal.student == AUTO else goal.student
        if finished := run.begin(identity, toml=None):
            return confirmed_if_strict(finished.history, goal)

        with run.resumable():
            # Keep as many held-out rows as the teacher can answer, and check it on them.
            split = scoring_in_time(run, teacher, scoring_in_memory(teacher, split))
            check_label_order(run, teacher, split)

            tuning = student_settings(settings, goal)
            if student:
                student = replace(student, split=student.split.scoring_only(len(split.held_out)))
            else:
                student = chosen_student(run.until(STUDENT_SHARE), teacher, split, tuning, goal)
            if student and student.name != CUT_TEACHER and MAY_BE_SEEN in split.warnings:
                remedy = ", or keep to its own weights with --student none" if teacher.model else ""
                refuse_if_memorised(student, held_out_answers(run, teacher, split), remedy)

            sweeps = []
            if teacher.model:
                teachers_run = run.until(TEACHER_SHARE) if student else run
                sweeps += [sweep(teachers_run, "the teacher", teacher.model, split, goal)]
            if student:
                sweeps += _sweep_student(run, student, teacher, split, sweeps, tuning, goal)
            if not sweeps:
                raise CheckFailed(
                    "There is no student, so nothing was written. Allow more --time-budget."
                )
            fast = fastest(run, sweeps, SpeedBaseline("the fp32 teacher", teacher), goal)
        return run.save(fast)


def _sweep_student(
    run: Run,
    student: Job,
    teacher: Teacher,
    split: Split,
    teachers_sweeps: list[Sweep],
    settings: FitSettings,
    goal: SearchGoal,
) -> list[Sweep]:
    """Train the student and sweep its settings. The list is empty if training gave no model."""
    labeller = teacher
    if teachers_sweeps and run.cluster.device.type == "cpu":  # There it labels faster in int8.
        labeller = NativeTeacher.of(teachers_sweeps[0].plain.candidate.model, teacher.task)
    training = run.until(STUDENT_SHARE)
    model = run.shared_step(
        "taught", taught_student, training, student, labeller, split, settings, goal
    )
    if model is None:
        return []
    credit = bases.credit(student.name, student.base)
    answers = held_out_answers(run, teacher, split)
    has_fallback = any(verdict.choose(each.verdicts, goal) for each in teachers_sweeps)
    own = sweep(run, credit["name"], model, student.split, goal, answers, has_fallback=has_fallback)
    return [replace(own, facts={"teacher": teacher.name, "student": credit})]


def _refuse_if_too_large(teacher: Teacher, split: Split, megabytes: float | None) -> None:
    if teacher.model and not layers_within(teacher.model, split, megabytes):
        raise UsageError(
            f"No model fits in {megabytes:g} MB: even one pass of the teacher takes more in int8. "
            "Allow a larger --max-megabytes, or name a smaller --student."
        )
