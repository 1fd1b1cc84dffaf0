"""Asking a teacher for its outputs, a shard at a time, so that a resumed run asks nothing twice."""

import logging
import math
import time
from collections.abc import Iterable
from itertools import islice

from alberti.checkpoint import Checkpoint
from alberti.compression.reference import is_cross_validated
from alberti.data import Example
from alberti.data.copies import fingerprint
from alberti.pipeline.run import Run
from alberti.tasks import Task
from alberti.training.data import Scored
from alberti.training.loop.progress import LOG_SECONDS
from alberti.training.running import shards
from alberti.training.split import FEWEST_ROWS, Split
from alberti.training.teacher.checks import refuse_if_labels_swapped
from alberti.training.teacher.interface import Teacher, TeacherOutput
from alberti.training.teacher.lessons import Lessons
from alberti.training.teacher.projection import fit_projection

log = logging.getLogger("alberti")

LABELLING_SHARE, SCORING_SHARE, PROJECTING_SHARE = 0.25, 0.1, 0.1  # of the time that is left
MAX_BYTES = 2 << 30
TIMED_ROWS = 12


def scoring_in_time(run: Run, teacher: Teacher, split: Split) -> Split:
    """The split, less the held-out rows that the teacher has no time to answer."""
    speed = run.step("teacher-speed", teacher.texts_per_second, split.examples[:TIMED_ROWS])
    rows = min(len(split.held_out), max(FEWEST_ROWS, SCORING_SHARE * run.left * speed))
    if (count := run.step("judged", lambda: int(rows))) >= len(split.held_out):
        return split
    log.warning(
        f"There is time to judge by only {count:,} of the {len(split.held_out):,} validation "
        "rows. A larger --time-budget would use more."
    )
    return split.scoring_only(count)


def held_out_answers(run: Run, teacher: Teacher, split: Split) -> Scored:
    """The teacher's outputs for the held-out rows: its folds' if it trained on those rows."""
    rows, stored = teacher.encode(split.held_out), teacher.record.cross_validated
    if is_cross_validated(teacher.record, split):
        return Scored(rows, [stored[fingerprint(row)][None] for row in rows.examples])
    return Scored(rows, run.step("held-out", teacher.outputs, rows))


def check_label_order(run: Run, teacher: Teacher, split: Split) -> None:
    """Refuse a classifier from elsewhere whose labels mean something else in the data."""
    if split.task.loss_kind == "softmax" and not teacher.record.train:
        refuse_if_labels_swapped(split.task, held_out_answers(run, teacher, split))


def label_texts(
    run: Run, teacher: Teacher, texts: Iterable[Example]
) -> tuple[list[Example], list[TeacherOutput]]:
    """The first `texts` and the teacher's outputs for them, as far as time and memory allow."""
    seconds = LABELLING_SHARE * run.left
    return run.cluster.from_main(lambda: _label(run, teacher, texts, seconds))


def projected(run: Run, student: Checkpoint, task: Task, lessons: Lessons) -> Checkpoint:
    """An embedder's student, with the projection that best gives its teacher's vectors."""
    known = lessons.examples, [each.outputs for each in lessons.outputs]
    limits = run.cluster.device, PROJECTING_SHARE * run.left
    projection = run.step("projection", fit_projection, student, task, *known, *limits)
    return projection.applied_to(student, task)


def _label(
    run: Run, teacher: Teacher, texts: Iterable[Example], seconds: float
) -> tuple[list[Example], list[TeacherOutput]]:
    steps, device = run.steps, run.cluster.device
    known = steps.read("lessons") if steps.has("lessons") else None  # the count, if finished
    deadline, logged = math.inf if known else time.monotonic() + seconds, time.monotonic()
    examples, outputs, size = list[Example](), list[TeacherOutput](), 0
    for number, shard in enumerate(shards(teacher.task, teacher.tokenizer, islice(texts, known))):
        if outputs and time.monotonic() > deadline and not steps.has(f"lessons-{number}"):
            break
        found = steps.cached(f"lessons-{number}", teacher.lessons, shard, device)
        examples += shard.examples
        outputs += found
        if (size := size + sum(array.nbytes for own in found for array in own)) > MAX_BYTES:
            log.info(f"The teacher's outputs fill {MAX_BYTES >> 30} GB, so it labels no more.")
            break
        if time.monotonic() - logged > LOG_SECONDS:
            log.info(f"The teacher has labelled {len(outputs):,} texts.")
            logged = time.monotonic()
    steps.write("lessons", len(outputs))
    log.info(f"The teacher labelled {len(outputs):,} texts.")
    return examples, outputs
