"""What the teacher makes of each text, computed on the engine and cached on disk."""

import hashlib
import logging
import math
import time
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
import torch

from alberti.checkpoint import Checkpoint
from alberti.compression.augment import augmented
from alberti.compression.course import Course
from alberti.compression.notes import Notes
from alberti.data import Example
from alberti.engine.network import Network
from alberti.files import atomic_file
from alberti.tasks import Item
from alberti.training.preparation import digest
from alberti.training.progress import LOG_SECONDS

log = logging.getLogger("alberti")

MATCHED = 3  # hidden states a text, evenly spaced over the passes
SHARD_TOKENS = 4096
MAX_BYTES = 2 << 30


class Lesson(NamedTuple):
    example: Example
    outputs: np.ndarray  # [the teacher's reads, C]; for embeddings, [texts, H]
    states: np.ndarray  # [MATCHED, H]: the mean of the rows that it reads


def matched_passes(count: int) -> list[int]:
    """The layer map: a student's nth of these learns from the teacher's nth. They count from 0."""
    return [-(-count * part // MATCHED) - 1 for part in range(1, MATCHED + 1)]


def transfer_texts(course: Course, copies: int, seed: int) -> Iterator[Example]:
    """Labelled rows first, then other real text, then altered copies of both."""
    real = [*course.train, *course.texts]
    made = augmented(real, seed, pairs=course.task.head_kind in ("sequence", "pool"))
    return map(course.task.probe, chain(real, islice(made, copies * len(real))))


def prepare_lessons(
    course: Course,
    teacher: Checkpoint,
    texts: Iterator[Example],
    notes: Notes,
    *,
    most: int | None,
    seconds: float | None,
) -> list[Lesson]:
    """Label `texts`, as far as the limits and memory allow. A resumed run gets as many as it had.

    `teacher` may be the course's int8 copy.
    """
    known = notes.get("lessons")
    deadline = math.inf if known or seconds is None else time.monotonic() + seconds
    lessons = _labelled(course, teacher, islice(texts, known or most), notes.folder, deadline)
    notes.keep("lessons", len(lessons))
    log.info(f"The teacher labelled {len(lessons):,} texts.")
    return lessons


def _labelled(
    course: Course, teacher: Checkpoint, texts: Iterator[Example], cache: Path, deadline: float
) -> list[Lesson]:
    assert teacher.head
    threads = torch.get_num_threads()
    network = Network(teacher.config, teacher.head, teacher.weights, threads=threads)
    weights, passes = teacher.digest(), len(teacher.config.passes)
    lessons: list[Lesson] = []
    size, logged = 0, time.monotonic()
    for examples, items in shards(course, texts):
        path = cache / hashlib.sha256((weights + digest(examples)).encode()).hexdigest()[:32]
        if not path.is_file():
            if lessons and time.monotonic() > deadline:
                break
            tensors: dict[str, np.ndarray] = {}
            for index, (item, rows) in enumerate(zip(items, network.trace(items), strict=True)):
                outputs = network.head(np.ascontiguousarray(rows[:, -1]), passes)
                if teacher.head.kind == "pool":
                    parts = np.split(outputs, [item.layout])
                    outputs = np.stack([part.mean(0) for part in parts if len(part)])
                states = rows[:, matched_passes(passes)].mean(0).astype(np.float16, order="C")
                tensors |= {f"outputs {index}": outputs, f"states {index}": states}
            with atomic_file(path) as partial:
                partial.write_bytes(safetensors.numpy.save(tensors))
        tensors = safetensors.numpy.load(path.read_bytes())
        lessons += [
            Lesson(example, tensors[f"outputs {index}"], tensors[f"states {index}"])
            for index, example in enumerate(examples)
        ]
        if (size := size + path.stat().st_size) > MAX_BYTES:
            log.info(f"The teacher's outputs fill {MAX_BYTES >> 30} GB, so it labels no more.")
            break
        if time.monotonic() - logged > LOG_SECONDS:
            log.info(f"The teacher has labelled {len(lessons):,} texts.")
            logged = time.monotonic()
    return lessons


def shards(
    course: Course, texts: Iterator[Example]
) -> Iterator[tuple[list[Example], Sequence[Item]]]:
    examples: list[Example] = []
    items: list[Item] = []
    while more := list(islice(texts, 16)):
        examples += more
        items += course.task.encode(more, course.teacher.tokenizer)
        if sum(item.size for item in items) >= SHARD_TOKENS:
            yield examples, items
            examples, items = [], []
    if examples:
        yield examples, items
