"""A request's work, cut into turns, and its results as they come back."""

import asyncio
import unicodedata
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from alberti.data import Example
from alberti.engine.predictor import Predictor, Row
from alberti.serving.refusals import Refusal
from alberti.serving.routes.base import Result, Route
from alberti.tasks import Answer, Item
from alberti.tasks.explanation import omissions, reading_cost
from alberti.tasks.parts.answering import MOST_OUTPUTS
from alberti.text import Tokens

INPUT_BYTES = 400  # the least that an input counts as, since its answer takes memory too
MOST_MASKS = 512  # in a request: each is scored against the whole vocabulary
ADDED_TOKENS = 6  # at most: those around a pair, and a mark at the start of each text
BYTES_A_TOKEN = 4  # in ordinary text

# A piece of work and its cost in tokens. The work is a whole short input, or else one sequence.
Turn = tuple[Example | Tokens, float]


class Job:
    """It is made on the event loop, and then belongs to the model's thread until it is `done`."""

    def __init__(self, predictor: Predictor, route: Route, inputs: list[Any], size: int) -> None:
        self._predictor, self._route, self._inputs = predictor, route, inputs
        self.options, self.size = route.answer_options(), max(size, INPUT_BYTES * len(inputs))
        self.done: asyncio.Future[None] = asyncio.Future()
        self.refusal: Refusal | None = None
        self.tokens = self.truncated = 0
        self.results: list[Any] = [None] * len(inputs)  # in the route's form
        self.answers: list[dict[str, Any]] = []  # for the metrics, in any order
        # Inputs that are not yet answered, each with its item and its number of omissions.
        self._open: deque[tuple[Example, Item, int]] = deque()
        self._lengths: deque[int] = deque()  # in sequences, of each item or omission under way
        self._computed: list[tuple[np.ndarray, int]] = []  # whole items of the first open input
        self._parts: list[tuple[np.ndarray, int]] = []  # sequences of its next item

    @property
    def is_finished(self) -> bool:
        return bool(self.refusal) or len(self.answers) == len(self._inputs)

    def turns(self) -> Iterator[Turn]:
        """Each input, and each of its omissions, is tokenized only when its turn comes."""
        predictor, route, task = self._predictor, self._route, self._predictor.task
        masks = 0
        for number, value in enumerate(self._inputs, 1):
            example = task.example(value, number)
            if task.head_kind == "sequence" and not route.explains:
                size = _most_tokens((example.text + (example.pair or ""))[: task.max_length])
                if size <= task.max_length:  # It will be neither cut nor split.
                    yield example, size / BYTES_A_TOKEN
                    continue
            [item] = predictor.encode([example], truncate=route.truncates)
            if task.head_kind == "mask":
                masks += item.reads
            if item.reads * predictor.width > MOST_OUTPUTS or masks > MOST_MASKS:
                raise Refusal(413, f"At input {number}, too many outputs are asked for. Send less.")
            others = omissions(example, item) if route.explains else []
            self._open.append((example, item, len(others)))
            self.truncated += item.truncated
            yield from self._sequences(example, item)
            for one in others:
                yield from self._sequences(one, *predictor.encode([one], truncate=route.truncates))

    def _sequences(self, example: Example, item: Item) -> Iterator[Turn]:
        self._lengths.append(len(item.sequences))
        self.tokens += item.size
        cost_of_a_token = reading_cost(example, item) / item.size
        return ((tokens, cost_of_a_token * len(tokens.ids)) for tokens in item.sequences)

    def receive_outputs(self, outputs: np.ndarray, depth: int) -> None:
        """Take the outputs of the next sequence, and answer its input once that is complete."""
        self._parts.append((outputs, depth))
        if len(self._parts) == self._lengths[0]:
            self._lengths.popleft()
            windows, depths = zip(*self._parts, strict=True)
            self._parts = []
            self._computed.append((np.concatenate(windows), max(depths)))
        example, item, omission_count = self._open[0]
        if len(self._computed) > omission_count:
            own, *others = self._computed
            self._computed = []
            self._open.popleft()
            omitted = [rows for rows, _ in others] if self._route.explains else None
            row = Row(example, item, *own, omitted)
            answer = self._predictor.answer(row, self.options) if self.options else None
            self.receive_answer(example, answer, row.outputs)

    def receive_answer(
        self, example: Example, answer: Answer | None, outputs: np.ndarray, tokens: int = 0
    ) -> None:
        result = Result(example, answer.to_dict() if answer else {}, outputs)
        self.results[example.row - 1] = self._route.convert(self._predictor, result)
        self.answers.append(result.answer)
        self.tokens += tokens


def _most_tokens(text: str) -> int:
    """A token is at least a byte of the text, whether or not the tokenizer normalises it."""
    normal = unicodedata.normalize("NFKD", text)
    return max(len(text.encode()), len(normal.encode())) + ADDED_TOKENS
