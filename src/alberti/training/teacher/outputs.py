"""What the teacher makes of each text, computed once and cached on disk."""

import hashlib
import logging
import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from alberti.checkpoint import Checkpoint
from alberti.checkpoint.weights import read_tensors, write_tensors
from alberti.data import Example
from alberti.distillation.data import TeacherData
from alberti.files import atomic_file
from alberti.pipeline.run import ResumeState
from alberti.tasks import Item
from alberti.training.loop.progress import LOG_SECONDS
from alberti.training.reading import digest
from alberti.training.teacher.augment import augmented
from alberti.training.teacher.running import CPU, start_teacher

log = logging.getLogger("alberti")

MATCHED = 3  # hidden states a text, evenly spaced over the passes
SHARD_TOKENS = 4096
MAX_BYTES = 2 << 30

Shard = tuple[list[Example], list[Item]]


class TeacherOutput(NamedTuple):
    example: Example
    # Both are empty for a labelled row that the teacher was not asked about.
    outputs: np.ndarray = np.empty(0)  # [the teacher's reads, C]; for embeddings, [texts, H]
    states: np.ndarray = np.empty(0)  # [MATCHED, H]: the mean of the rows that it reads


def matched_passes(count: int) -> list[int]:
    """The layer map: a student's nth of these learns from the teacher's nth. They count from 0."""
    return [math.ceil(count * part / MATCHED) - 1 for part in range(1, MATCHED + 1)]


def transfer_texts(
    data: TeacherData, copies: int, seed: int, *, unlabelled_first: bool = False
) -> Iterator[Example]:
    """The labelled rows and the other real text, then altered copies of both."""
    real = [*data.unlabelled, *data.train] if unlabelled_first else [*data.train, *data.unlabelled]
    made = augmented(real, seed, pairs=data.task.head_kind in ("sequence", "pool"))
    return map(data.task.comparable, chain(real, islice(made, copies * len(real))))


def with_teachers_labels(data: TeacherData, rows: Sequence[TeacherOutput]) -> list[Example]:
    """The texts, each with the teacher's answer as its label."""
    task, examples = data.task, [row.example for row in rows]
    items = task.encode(examples, data.teacher.tokenizer)
    answers = task.answers(examples, items, [row.outputs for row in rows])
    return [*map(task.labelled, examples, answers)]


class TeacherCache:
    """A shard of texts is labelled once, whoever asks for it first."""

    def __init__(
        self, data: TeacherData, runner: Checkpoint, cache: Path, device: torch.device = CPU
    ) -> None:
        """`runner` is the teacher, or its int8 copy, which is the faster only on a CPU."""
        runner = runner if device.type == "cpu" else data.teacher
        assert runner.head
        self._teacher = start_teacher(runner, device)
        self._pools, self._passes = runner.head.kind == "pool", len(runner.config.passes)
        self._cache, self._name = cache, f"{data.teacher.digest()} {runner.int8}"

    def file(self, examples: Sequence[Example]) -> Path:
        key = hashlib.sha256((self._name + digest(examples)).encode())
        return self._cache / key.hexdigest()[:32]

    def trace(
        self, examples: Sequence[Example], items: Sequence[Item]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each text's states `[R, passes, H]` and outputs `[R, C]`. The shard is then cached."""
        tensors: dict[str, np.ndarray] = {}
        for index, (rows, outputs) in enumerate(self._teacher.trace(items)):
            yield rows, outputs
            if self._pools:
                parts = np.split(outputs, [items[index].layout])
                outputs = np.stack([part.mean(0) for part in parts if len(part)])
            states = rows[:, matched_passes(self._passes)].mean(0).astype(np.float16, order="C")
            tensors |= {f"outputs {index}": outputs, f"states {index}": states}
        with atomic_file(self.file(examples)) as partial:
            write_tensors(tensors, partial)


def label_texts(
    data: TeacherData,
    cache: TeacherCache,
    texts: Iterator[Example],
    state: ResumeState,
    seconds: float | None,
) -> list[TeacherOutput]:
    """Label `texts`, as far as time and memory allow. A resumed run gets as many as it had."""
    known = state.get("lessons")  # the key that unfinished runs have stored
    deadline = math.inf if known or seconds is None else time.monotonic() + seconds
    found: list[TeacherOutput] = []
    size, logged = 0, time.monotonic()
    for examples, items in shards(data, islice(texts, known)):
        if not (path := cache.file(examples)).is_file():
            if found and time.monotonic() > deadline:
                break
            deque(cache.trace(examples, items), maxlen=0)
        tensors = read_tensors(path)
        found += [
            TeacherOutput(example, tensors[f"outputs {index}"], tensors[f"states {index}"])
            for index, example in enumerate(examples)
        ]
        if (size := size + path.stat().st_size) > MAX_BYTES:
            log.info(f"The teacher's outputs fill {MAX_BYTES >> 30} GB, so it labels no more.")
            break
        if time.monotonic() - logged > LOG_SECONDS:
            log.info(f"The teacher has labelled {len(found):,} texts.")
            logged = time.monotonic()
    state.setdefault("lessons", len(found))
    log.info(f"The teacher labelled {len(found):,} texts.")
    return found


def shards(data: TeacherData, texts: Iterator[Example]) -> Iterator[Shard]:
    examples: list[Example] = []
    items: list[Item] = []
    while more := list(islice(texts, 16)):
        examples += more
        items += data.task.encode(more, data.teacher.tokenizer)
        if sum(item.size for item in items) >= SHARD_TOKENS:
            yield examples, items
            examples, items = [], []
    if examples:
        yield examples, items
