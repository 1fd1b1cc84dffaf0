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
from alberti.tasks.parts.answering import batches_by_output
from alberti.training.data import Scored
from alberti.training.loop.progress import LOG_SECONDS
from alberti.training.running import shards
from alberti.training.split import FEWEST_ROWS, Split
from alberti.training.teacher.checks import refuse_if_labels_swapped
from alberti.training.teacher.interface import Teacher, TeacherOutput
from alberti.training.teacher.projection import fit_projection
from alberti.training.teacher.transfer_set import TransferSet

log = logging.getLogger("alberti")

LABELLING_SHARE, SCORING_SHARE, PROJECTING_SHARE = 0.25, 0.1, 0.1  # of the time that is left
MAX_BYTES = 2 << 30  # of the outputs that a student learns from
COPIES_WITH_EXITS = 4  # About this many sets of outputs are in memory while exits are compared.
TIMED_ROWS = 12


def scoring_in_memory(teacher: Teacher, split: Split) -> Split:
    """The split, less the held-out rows whose outputs would not fit in memory.

    A mask head has an output for every word of the vocabulary.
    """
    head, items = teacher.head, teacher.encode(split.held_out).items
    copies = COPIES_WITH_EXITS if head.can_exit else 1
    return split.scoring_only(next(batches_by_output(items, copies * head.outputs)).stop)


def scoring_in_time(run: Run, teacher: Teacher, split: Split) -> Split:
    """The split, less the held-out rows that the teacher has no time to answer."""
    speed = run.step("teacher-speed", teacher.texts_per_second, split.examples[:TIMED_ROWS])
    rows = min(len(split.held_out), max(FEWEST_ROWS, SCORING_SHARE * run.left * speed))
    count = run.step("judged", lambda: int(rows))  # It is stored, since it depends on the clock.
    return split.scoring_in_time(count)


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


def projected(run: Run, student: Checkpoint, task: Task, transfer_set: TransferSet) -> Checkpoint:
    """An embedder's student, with the projection that best gives its teacher's vectors."""
    examples, vectors = transfer_set.examples, [each.outputs for each in transfer_set.outputs]
    device, seconds = run.cluster.device, PROJECTING_SHARE * run.left
    projection = run.step(
        "projection", fit_projection, student, task, examples, vectors, device, seconds
    )
    return projection.applied_to(student, task)


def _label(
    run: Run, teacher: Teacher, texts: Iterable[Example], seconds: float
) -> tuple[list[Example], list[TeacherOutput]]:
    steps, logged = run.steps, time.monotonic()
    deadline = logged + seconds
    # Stored runs call the transfer set "lessons".
    if steps.has("lessons"):  # Labelling had finished, so a resumed run takes the same texts.
        texts, deadline = islice(texts, steps.read("lessons")), math.inf
    examples: list[Example] = []
    outputs: list[TeacherOutput] = []
    size = 0
    for number, shard in enumerate(shards(teacher.task, teacher.tokenizer, texts)):
        step = f"lessons-{number}"
        if outputs and time.monotonic() > deadline and not steps.has(step):
            break
        found = steps.cached(step, teacher.soft_targets, shard, run.cluster.device)
        examples += shard.examples
        outputs += found
        size += sum(each.outputs.nbytes + each.states.nbytes for each in found)
        if size > MAX_BYTES:
            log.info(f"The teacher's outputs fill {MAX_BYTES >> 30} GB, so it labels no more.")
            break
        if time.monotonic() - logged > LOG_SECONDS:
            log.info(f"The teacher has labelled {len(outputs):,} texts.")
            logged = time.monotonic()
    steps.write("lessons", len(outputs))
    log.info(f"The teacher labelled {len(outputs):,} texts.")
    return examples, outputs
