"""`distill`: one student, as the user describes it."""

import logging
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from alberti import checkpoint
from alberti.checkpoint import Checkpoint
from alberti.compression.course import Course, load_course
from alberti.compression.distillation import RATE_FACTOR, Distillation
from alberti.compression.exits import fitted_exits, with_exits
from alberti.compression.lessons import Lesson, prepare_lessons, transfer_texts
from alberti.compression.notes import Notes
from alberti.compression.pruning import Widths, pruned, pruning_steps
from alberti.compression.ranking import ranked
from alberti.compression.settings import FOR_DISTILL, Teaching
from alberti.compression.students import make_student
from alberti.data import ReadOptions, Source
from alberti.data.split import fingerprint
from alberti.engine.network import Network
from alberti.training import defaults
from alberti.training.cluster import Cluster
from alberti.training.fit import tuned_model
from alberti.training.preparation import lengthened
from alberti.training.run import Run
from alberti.training.schedule import planned_steps
from alberti.training.session import session, train
from alberti.training.settings import INCIDENTAL, Settings, to_toml

log = logging.getLogger("alberti")

LABELLING_SHARE = 0.25  # of a time budget


@dataclass(frozen=True)
class School:
    """All that training a student takes, whichever student it is."""

    course: Course
    lessons: Sequence[Lesson]
    teaching: Teaching
    cluster: Cluster
    rate_factor: float = RATE_FACTOR  # times the rate of `fit`

    def objective(self, student: Checkpoint, settings: Settings) -> Distillation:
        material = student, self.course, self.lessons, settings, self.teaching
        return Distillation(*material, self.cluster.device, self.rate_factor)

    def prune(self, student: Checkpoint, widths: Widths, settings: Settings) -> Checkpoint:
        log.info("Pruning to {:,} FFN neurons and {} heads.".format(*widths))
        return self.cluster.from_main(lambda: pruned(self.objective(student, settings), widths))

    def stage(self, student: Checkpoint, folder: Path, settings: Settings) -> Checkpoint:
        """Train in a folder of its own, or go on there, or recall what was finished there."""
        with closing(Run(folder, resume=True, overwrite=False)) as run:
            self.cluster.from_main(lambda: run.open({}))
            if not self.cluster.from_main(run.finished):
                objective = self.objective(student, settings)
                loop = train(
                    objective, self.cluster, run, settings, "", time.monotonic(), once=True
                )
                model = tuned_model(objective, loop, {}, run)
                self.cluster.from_main(lambda: run.publish(model))
        return self.cluster.from_main(lambda: checkpoint.read(folder))


def distill(
    sources: tuple[Source, Source | None, Source | None],
    run: Run,
    chosen: tuple[Settings, Teaching, ReadOptions],
    started: float,
) -> dict[str, Any]:
    """Carry out a run, and return the student's history."""
    settings, teaching, reading = chosen
    with session(settings, run) as cluster:
        course = load_course(sources, settings, reading)
        student = _student(course.teacher, teaching, settings)
        own = {
            k: v for k, v in asdict(settings).items() if k in FOR_DISTILL and k not in INCIDENTAL
        }
        identity = own | asdict(teaching) | course.identity()
        cluster.from_main(lambda: run.open(identity))
        if finished := cluster.from_main(run.finished):
            return finished.history
        notes = cluster.from_main(lambda: Notes(run, started))
        budget = settings.seconds("time_budget")
        if budget:
            course = replace(
                course,
                held=course.held[: cluster.from_main(partial(_judged, course, notes, budget))],
            )
        if not teaching.student:
            start = cluster.from_main(lambda: _start(course, teaching, notes, budget))
            student = _student(start, teaching, settings)
        lessons = cluster.from_main(lambda: _lessons(course, settings, teaching, notes, budget))
        school = School(course, lessons, teaching, cluster)
        rival = cluster.from_main(lambda: _teachers_answers(course))
        steps: list[Widths | None] = [
            *pruning_steps(student.config, teaching.ffn_size, teaching.heads)
        ]
        steps = steps or [None]
        epochs = defaults.epochs(len(lessons), len(course.task.labels), settings.batch_size)
        total = planned_steps(len(lessons), settings, epochs)[0]
        for number, widths in enumerate(steps):
            share = replace(settings, epochs=None, max_steps=-(-total // len(steps)))
            if budget:
                left = (budget - notes.seconds) / (len(steps) - number)
                seconds = cluster.from_main(partial(notes.keep, f"seconds {number}", left))
                share = replace(share, time_budget=f"{max(1, seconds):.1f}s")
            student = school.prune(student, widths, settings) if widths else student
            if number < len(steps) - 1:
                student = school.stage(student, notes.folder / f"stage-{number}", share)
        objective = school.objective(student, share)
        toml = to_toml(settings, teaching, reading, only=FOR_DISTILL)
        loop = train(objective, cluster, run, share, toml, time.monotonic())
        model = tuned_model(objective, loop, {"teacher": rival}, run)
        model.history["settings"] |= asdict(teaching)
        model.history["warnings"] += course.warnings
        model.history["data"] = course.facts | {"texts_labelled_by_the_teacher": len(lessons)}
        model.split["train"] = _known_to(course, model.split["train"])
        cluster.from_main(lambda: run.publish(model))
        cluster.from_main(lambda: shutil.rmtree(notes.folder))
        return model.history


def _student(start: Checkpoint, teaching: Teaching, settings: Settings) -> Checkpoint:
    if settings.attention == "full":  # first, since only then may it drop tokens
        start = replace(start, config=replace(start.config, pattern="full"))
    return lengthened(make_student(start, teaching, settings.seed), settings)


def _known_to(course: Course, taught: Iterable[str]) -> list[str]:
    """A student knows its teacher's rows too, so `compress` must not judge it by them."""
    teachers = checkpoint.read_split(course.teacher.folder)["train"]
    return sorted({*taught, *(teachers or map(fingerprint, course.train))})


def _start(course: Course, teaching: Teaching, notes: Notes, budget: float | None) -> Checkpoint:
    """The teacher, with the exits and the score for tokens that its student begins with."""
    teacher = course.teacher
    exits = fitted_exits(course, teacher, notes, budget).to_train
    if teaching.keep_tokens < 1:
        items = course.task.encode(course.train[:2000], teacher.tokenizer)
        teacher = ranked(teacher, items, notes.folder / "ranking.safetensors", budget)
    return with_exits(teacher, exits)


def _lessons(
    course: Course, settings: Settings, teaching: Teaching, notes: Notes, budget: float | None
) -> list[Lesson]:
    """No more than the run can use."""
    texts = transfer_texts(course, teaching.augment, settings.seed)
    most = settings.max_steps and settings.max_steps * settings.batch_size
    seconds = LABELLING_SHARE * budget if budget else None
    lessons = prepare_lessons(course, course.teacher, texts, notes, most=most, seconds=seconds)
    if (used := max(0, len(lessons) - len(course.train))) < len(course.texts):
        log.warning(
            f"The run is too short for {len(course.texts) - used:,} of the unlabelled texts, "
            "which come after the labelled rows. Allow more steps or time."
        )
    return lessons


def _judged(course: Course, notes: Notes, budget: float) -> int:
    threads = torch.get_num_threads()
    return notes.recall(
        "judged", lambda: course.rows_to_score(budget, course.tokens_a_second(threads))
    )


def _teachers_answers(course: Course) -> list[Any]:
    teacher, task = course.teacher, course.task
    head, threads = task.head(teacher.config), torch.get_num_threads()
    items = task.encode(course.held, teacher.tokenizer)
    outputs = Network(teacher.config, head, teacher.weights, threads=threads).outputs(items)
    return task.answers(course.held, items, outputs)
