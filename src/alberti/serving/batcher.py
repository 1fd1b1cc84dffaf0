"""One thread runs the model, on batches made of whatever requests are waiting.

Requests take turns by sequence, so a huge one delays its neighbours by a batch at most.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from alberti.analysis.explanation import omissions, reading_cost
from alberti.data import Example
from alberti.engine.predictor import Predictor, Row
from alberti.errors import AlbertiError
from alberti.serving.metrics import Metrics
from alberti.serving.refusals import Refusal, not_finite, overloaded
from alberti.tasks import Item
from alberti.tasks.parts.answering import MOST_OUTPUTS
from alberti.text import Tokens

log = logging.getLogger("alberti")

SMALL_BYTES = 20_000  # a request under this is never refused for the size of others
QUEUE_BYTES = 16_000_000
INPUT_BYTES = 400  # the least that an input counts as, since its answer takes memory too
MOST_MASKS = 512  # in a request: each is scored against the whole vocabulary

Turns = Iterator[tuple[Tokens, float]]  # sequences, each with its cost in tokens


@dataclass(eq=False)
class Job:
    """A request's inputs. `convert` turns each row into a result; cancel `future` to drop it."""

    inputs: Sequence[Any]
    convert: Callable[[Row], Any]
    truncate: bool | None  # None leaves it to the model
    explain: bool
    size: int  # in bytes

    def __post_init__(self) -> None:
        self.future: Future[list[Any]] = Future()
        self.tokens = self.truncated = 0
        self._results: list[Any] = []
        # Inputs that are not yet answered, each with its item and its number of omissions.
        self._open: deque[tuple[Example, Item, int]] = deque()
        self._lengths: deque[int] = deque()  # in sequences, of each item or omission under way
        self._computed: list[tuple[np.ndarray, int]] = []  # whole items of the first open input
        self._parts: list[tuple[np.ndarray, int]] = []  # sequences of its next item

    def sequences(self, predictor: Predictor) -> Turns:
        """Each input, and each of its omissions, is tokenized only when its turn comes."""
        masks = 0
        for number, value in enumerate(self.inputs, 1):
            example = predictor.task.example(value, number)
            [item] = predictor.encode([example], truncate=self.truncate)
            masks += item.reads * (predictor.task.head_kind == "mask")
            if item.reads * predictor.width > MOST_OUTPUTS or masks > MOST_MASKS:
                raise Refusal(413, f"At input {number}, too many outputs are asked for. Send less.")
            others = omissions(example, item) if self.explain else []
            self._open.append((example, item, len(others)))
            self.truncated += item.truncated
            yield from self._turns(example, item)
            for other in others:
                yield from self._turns(other, *predictor.encode([other], truncate=self.truncate))

    def _turns(self, example: Example, item: Item) -> Turns:
        self._lengths.append(len(item.sequences))
        self.tokens += item.size
        cost_of_a_token = reading_cost(example, item) / item.size
        return ((tokens, cost_of_a_token * len(tokens.ids)) for tokens in item.sequences)

    def receive(self, part: tuple[np.ndarray, int]) -> None:
        if not np.isfinite(part[0]).all():
            raise not_finite()
        self._parts.append(part)
        if len(self._parts) == self._lengths[0]:
            self._lengths.popleft()
            (outputs, depths), self._parts = zip(*self._parts, strict=True), []
            self._computed.append((np.concatenate(outputs), max(depths)))
        example, item, omission_count = self._open[0]
        if len(self._computed) > omission_count:
            (own, *others), self._computed = self._computed, []
            self._open.popleft()
            omitted = [rows for rows, _ in others] if self.explain else None
            self._results.append(self.convert(Row(example, item, *own, omitted)))
        if len(self._results) == len(self.inputs):
            self.future.set_result(self._results)


class Batcher:
    def __init__(self, predictor: Predictor, max_queue: int, metrics: Metrics) -> None:
        self._predictor, self._max_queue, self._metrics = predictor, max_queue, metrics
        self._turns: deque[tuple[Job, Turns]] = deque()
        self._jobs: set[Job] = set()  # waiting or running
        self._changed, self._closed = threading.Condition(), False
        self._thread = threading.Thread(target=self._work, name="alberti-batcher", daemon=True)
        metrics.queue.set_function(lambda: len(self._jobs))

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        """Finish what is waiting, then stop."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def submit(self, job: Job) -> None:
        with self._changed:
            heavy = sum(other.size for other in self._jobs) > QUEUE_BYTES
            if len(self._jobs) >= self._max_queue or (heavy and job.size > SMALL_BYTES):
                raise overloaded()
            self._jobs.add(job)
            job.future.add_done_callback(lambda _: self._forget(job))
            self._turns.append((job, job.sequences(self._predictor)))
            self._changed.notify()

    def _forget(self, job: Job) -> None:
        with self._changed:
            self._jobs.discard(job)
            if job.future.cancelled():  # its body is not kept until its turn
                with suppress(StopIteration, ValueError):
                    self._turns.remove(next(turn for turn in self._turns if turn[0] is job))

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._turns or self._closed)
                if not self._turns:
                    return
            if batch := self._gather():
                self._run(batch)

    def _gather(self) -> list[tuple[Job, Tokens]]:
        """A sequence from each job in turn, until the batch is full or nothing waits."""
        batch: list[tuple[Job, Tokens]] = []
        total = 0.0
        while total < self._predictor.batch_tokens:
            with self._changed:
                if not self._turns:
                    break
                job, sequences = self._turns.popleft()
            with _failing(job):
                if not job.future.done() and (turn := next(sequences, None)):
                    tokens, cost = turn
                    batch.append((job, tokens))
                    total += cost
                    with self._changed:
                        self._turns.append((job, sequences))
        return batch

    def _run(self, batch: list[tuple[Job, Tokens]]) -> None:
        jobs = list(dict.fromkeys(job for job, _ in batch))
        self._metrics.batch_tokens.observe(sum(len(tokens.ids) for _, tokens in batch))
        try:
            parts = self._predictor.run([Item([tokens]) for _, tokens in batch])
        except Exception:
            if len(jobs) == 1:
                with _failing(jobs[0]):
                    raise
            else:  # alone, so that only the one at fault fails
                for job in jobs:
                    self._run([entry for entry in batch if entry[0] is job])
            return
        for (job, _), part in zip(batch, parts, strict=True):
            with _failing(job):
                if not job.future.done():
                    job.receive(part)


@contextmanager
def _failing(job: Job) -> Iterator[None]:
    """Whatever goes wrong in the block fails this job, and no other."""
    try:
        yield
    except Exception as error:
        if isinstance(error, AlbertiError):
            error = Refusal(422, str(error))
        elif not isinstance(error, Refusal | InvalidStateError):
            log.error(f"A request failed with {type(error).__name__}.")  # its words may hold text
            error = Refusal(500, "The model failed on this request.")
        with suppress(InvalidStateError):  # its client has left
            job.future.set_exception(error)
