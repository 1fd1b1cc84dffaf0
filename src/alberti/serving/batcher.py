"""One thread runs the model, on batches made of whatever requests are waiting.

Requests take turns by sequence, so a huge one delays its neighbours by a batch at most. The event
loop and this thread share only a deque, and the loop is woken once for a whole batch.
"""

import asyncio
import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from alberti.engine.predictor import Predictor
from alberti.serving.job import Job, Turn
from alberti.serving.metrics import Metrics
from alberti.serving.refusals import not_finite, overloaded, refusal_for
from alberti.tasks import AnswerOptions, Item
from alberti.text import Tokens

SMALL_BYTES = 20_000  # a request under this is never refused for the size of others
QUEUE_BYTES = 16_000_000
FEWEST_NEWCOMERS = 4  # A batch may always admit this many new requests.

Batch = list[tuple[Job, Any]]  # of turns that are all whole inputs, or all sequences


class Batcher:
    def __init__(self, predictor: Predictor, max_queue: int, metrics: Metrics) -> None:
        self._predictor, self._max_queue, self._metrics = predictor, max_queue, metrics
        self._turns: deque[tuple[Job, Iterator[tuple[int, Turn]]]] = deque()
        self._jobs: set[Job] = set()  # waiting or running; only the event loop changes it
        self._woken, self._closed = threading.Event(), False
        metrics.queue.set_function(lambda: len(self._jobs))

    def __enter__(self) -> None:
        loop = asyncio.get_running_loop()
        self._thread = threading.Thread(target=self._work, args=[loop], name="alberti-batcher")
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._closed = True
        self._woken.set()
        self._thread.join()

    async def run(self, job: Job) -> None:
        """Wait until the job has its results. Cancel this to drop its work."""
        if len(self._jobs) >= self._max_queue or (
            job.size > SMALL_BYTES and sum(other.size for other in self._jobs) > QUEUE_BYTES
        ):
            raise overloaded()
        self._jobs.add(job)
        self._turns.append(entry := (job, enumerate(job.turns())))
        if not self._woken.is_set():
            self._woken.set()
        try:
            await job.done
        except asyncio.CancelledError:
            with suppress(ValueError):
                self._turns.remove(entry)  # so that its body is not kept until its turn
            raise
        finally:
            self._jobs.remove(job)
        if job.refusal:
            raise job.refusal

    def _work(self, loop: asyncio.AbstractEventLoop) -> None:
        while not self._closed:
            jobs, batches = self._gather()
            for options, batch in batches.items():
                self._run(options, batch)
            if finished := [job for job in jobs if job.is_finished]:
                loop.call_soon_threadsafe(_wake, finished)
            if not self._turns:
                self._woken.wait()
                self._woken.clear()

    def _gather(self) -> tuple[set[Job], dict[AnswerOptions | None, Batch]]:
        """A turn for each job in order, until they fill a batch or nothing waits.

        Whole inputs are grouped by their options, and sequences come under None.
        """
        jobs, batches = set(), defaultdict(list)
        room: float = self._predictor.batch_tokens
        # A batch admits half of the requests, so that the model runs one half while the event
        # loop replies to the other.
        newcomers = max(FEWEST_NEWCOMERS, len(self._jobs) // 2)
        while room > 0 and newcomers:
            try:
                job, turns = entry = self._turns.popleft()
            except IndexError:
                break
            if job.is_finished or job.done.cancelled():
                continue
            jobs.add(job)
            try:
                number, (work, cost) = next(turns)
            except StopIteration:
                continue
            except Exception as error:
                job.refusal = refusal_for(error)
                continue
            batches[None if isinstance(work, Tokens) else job.options].append((job, work))
            room -= cost
            if number == 0:
                newcomers -= 1
            self._turns.append(entry)
        return jobs, batches

    def _run(self, options: AnswerOptions | None, batch: Batch) -> None:
        """Whatever goes wrong with a job fails that one, and no other."""
        try:
            found = self._computed(options, [work for _, work in batch])
        except Exception as error:
            jobs = {job for job, _ in batch}
            for job in jobs:
                if len(jobs) == 1:
                    job.refusal = refusal_for(error)
                else:
                    self._run(options, [entry for entry in batch if entry[0] is job])
            return
        for (job, _), parts in zip(batch, found, strict=True):
            try:
                receive = job.receive_answer if options else job.receive_outputs
                if not job.refusal:
                    receive(*parts)
            except Exception as error:
                job.refusal = refusal_for(error)

    def _computed(self, options: AnswerOptions | None, work: list[Any]) -> list[Any]:
        predictor = self._predictor
        if options:
            outputs = np.empty((len(work), predictor.width), np.float32)
            answers, sizes, *_ = predictor.answer_batch(work, options, logits=outputs)
            found: list[Any] = [*zip(work, answers, outputs[:, None], sizes, strict=True)]
        else:
            found = predictor.run([Item([tokens]) for tokens in work])
            outputs = np.concatenate([rows for rows, _ in found])
            sizes = [len(tokens.ids) for tokens in work]
        self._metrics.batch_tokens.observe(sum(sizes))
        if not np.isfinite(outputs).all():
            raise not_finite()
        return found


def _wake(jobs: list[Job]) -> None:
    for job in jobs:
        if not job.done.done():  # It is cancelled if its client has left.
            job.done.set_result(None)
