"""Which encoder the teacher teaches, and how many of its layers."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from alberti.checkpoint import Checkpoint
from alberti.checkpoint.scripts import with_used_scripts
from alberti.checkpoint.speed_settings import first_passes
from alberti.compression.settings import AUTO, NONE, Goal
from alberti.data import Example
from alberti.distillation.data import TeacherData
from alberti.distillation.mean_exits import with_new_exits
from alberti.engine.network import Network
from alberti.errors import ModelError, UsageError
from alberti.quantization.sizes import megabytes_in_int8
from alberti.quantization.words import with_coarse_words
from alberti.tasks.coverage import unknown_share
from alberti.training import bases
from alberti.training.finetune import probes
from alberti.training.teacher.settings import StudentOptions
from alberti.training.teacher.students import is_preset, make_student

log = logging.getLogger("alberti")

LEAST_SAVING = 3  # the teacher's work over a student's, before any exit
MORE_UNKNOWN = 0.03  # the share of characters that a student may lack, beyond the teacher's
WORD_BITS = 5  # words are half of a small encoder, and it trains with them as they will be stored
NGRAM_MEGABYTES = 0.3  # the least that is kept free for exit 0
UNKNOWN = "not known"
TEACHER, CUT_TEACHER = "teacher", "teacher, cut and trained"


@dataclass(frozen=True)
class Student:
    name: str
    model: Checkpoint  # with new exits
    revision: str = UNKNOWN
    licence: str = UNKNOWN
    whole_vocabulary: int | None = None  # before any script was dropped; None for the teacher's
    from_preset: bool = False  # if so, its weights are random

    @property
    def layers(self) -> int:
        return len(self.model.config.passes)

    def credit(self) -> dict[str, str]:
        return {"name": self.name, "revision": self.revision, "licence": self.licence}

    def cut(self, layers: int) -> "Student":
        return replace(self, model=first_passes(self.model, layers))


def available_students(data: TeacherData, goal: Goal, seed: int) -> list[Student]:
    """Those that suit the teacher, the text and the size, each as deep as it may be."""
    if goal.student == NONE:
        return []
    if goal.student != AUTO:
        return [_named_student(data, goal, seed)]
    students, teacher = [], data.teacher
    # None is fetched for a teacher that is hardly wider.
    if teacher.config.hidden_size >= 1.5 * bases.SMALL_WIDTH and data.task.head_kind != "mask":
        names = bases.small_encoders(data.train)
        listed = (_listed_student(name, data, seed) for name in names)
        students = [fit for each in listed if each and (fit := _within_size(each, goal))]
    if students:
        return students
    log.info("No listed student suits this teacher, text and size, so its own weights are used.")
    # Exits make better use of a classifier's first passes than training them again would.
    if data.task.classifies or len(teacher.config.passes) == 1:
        return []
    own = Student(CUT_TEACHER, with_new_exits(teacher, data))
    fitting = _within_size(own.cut(own.layers // 2), goal)
    return [fitting] if fitting else []


def choose_student(
    students: Sequence[Student], data: TeacherData, tokens: float
) -> tuple[str, int]:
    """The name of a student, and its layers: the fewest whose probe is nearly the best of all.

    Frozen states say little about pairs, tokens or grammar. Then the first student is taken whole.
    Each probe reads about `tokens` tokens.
    """
    if probes.can_probe(data.task, data.train[0]):
        rows = data.train[: probes.probe_rows(data.task, tokens / data.row_tokens())]
        options = [(each.name, n) for each in students for n in range(1, each.layers + 1)]
        scores = [score for each in students for score in _probe(each.model, data, rows)]
        if (index := probes.cheapest_good(scores, [n for _, n in options])) is not None:
            return options[index]
    return students[0].name, students[0].layers


def _probe(student: Checkpoint, data: TeacherData, rows: Sequence[Example]) -> np.ndarray:
    """`[layers]`, on training rows. The rows that will give the verdict play no part."""
    task = data.task_for(student.config)
    items = task.encode(rows, student.tokenizer)
    network = Network.of(student, threads=torch.get_num_threads())
    states = np.stack([windows.mean(0) for windows in network.trace(items)], 1)  # [layers, rows, H]
    return probes.probe_scores(states, probes.probe_targets(task, rows, items))


def _listed_student(name: str, data: TeacherData, seed: int) -> Student | None:
    try:
        student = _load(name, data, seed)
    except ModelError:
        log.warning(
            f"The student {name} is not cached, and could not be fetched from the hub. "
            "Going on without it."
        )
        return None
    if problem := _vocabulary_problem(student, data):
        log.warning(f"{problem} Name a small encoder for this language with --student.")
        return None
    per_layer = data.row_flops(student.model) / student.layers
    layers = min(student.layers, int(data.row_flops(data.teacher) / LEAST_SAVING / per_layer))
    return student.cut(layers) if layers else None


def _named_student(data: TeacherData, goal: Goal, seed: int) -> Student:
    student = _load(goal.student, data, seed)
    if data.task.head_kind == "mask" and student.model.tokenizer != data.teacher.tokenizer:
        raise UsageError(
            "A student that fills masks needs its teacher's words. Leave out --student."
        )
    if problem := _vocabulary_problem(student, data):
        raise UsageError(f"{problem} Name another --student, or none.")
    if (fitting := _within_size(student, goal)) is None:
        least = megabytes_in_int8(student.cut(1).model) + NGRAM_MEGABYTES
        raise UsageError(
            f"Even one layer of {goal.student} takes {least:.1f} MB. Allow that with "
            "--max-megabytes, or name a smaller --student."
        )
    return fitting


def _vocabulary_problem(student: Student, data: TeacherData) -> str | None:
    """A sentence, if the student's vocabulary covers much less of the text than the teacher's."""
    ours, theirs = (unknown_share(data.train, m.tokenizer) for m in (student.model, data.teacher))
    if ours <= theirs + MORE_UNKNOWN:
        return None
    return f"{student.name} cannot be the student: its vocabulary lacks {ours:.0%} of the text."


def _load(name: str, data: TeacherData, seed: int) -> Student:
    encoder = make_student(data.teacher, StudentOptions(student=name), seed)
    if is_preset(name):  # a preset is random, so its words must train, and cannot be rounded first
        return Student(name, with_new_exits(encoder, data), from_preset=True)
    model = with_used_scripts(with_new_exits(encoder, data), data.training_texts())
    model = with_coarse_words(model, WORD_BITS)
    words = encoder.config.vocab_size
    if Path(name).expanduser().is_dir():  # where it lies is no business of the card's
        return Student(Path(name).expanduser().resolve().name, model, whole_vocabulary=words)
    assert encoder.folder
    revision = encoder.folder.name  # the hub's cache names each snapshot by its commit
    repository = name.partition("@")[0]
    licence = bases.licence(repository) or UNKNOWN
    return Student(repository, model, revision, licence, words)


def _within_size(student: Student, goal: Goal) -> Student | None:
    """With as many layers as fit."""
    if goal.max_megabytes is None:
        return student
    cuts = map(student.cut, range(student.layers, 0, -1))
    room = goal.max_megabytes - NGRAM_MEGABYTES
    return next((cut for cut in cuts if megabytes_in_int8(cut.model) <= room), None)
