"""The native engine: one call into C for a batch, from texts to answers or from ids to outputs."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from alberti.checkpoint import Weights
from alberti.config import Config, Head
from alberti.data import Example
from alberti.engine.exits import ExitRule
from alberti.engine.interface import Answered, Result, Unsupported
from alberti.engine.native import _core
from alberti.engine.native.columns import AnswerColumns, text_buffers
from alberti.engine.native.model_sections import model_sections
from alberti.engine.native.sections import floats, write_sections
from alberti.engine.native.task_sections import records_of, task_sections
from alberti.tasks import AnswerOptions, Task
from alberti.text import Tokenizer, Tokens

TOKENS_PER_THREAD, MAX_BATCH_TOKENS = 512, 8192


class NativeEngine:
    """Runs an int8 model in the C library, and keeps no state between calls.

    Each weight is held once, however many passes use it. Given a `task` with a tokenizer that C can
    run, the engine also `reads_texts`.
    """

    name = "native"

    def __init__(
        self,
        config: Config,
        head: Head,
        weights: Weights,
        rule: ExitRule,
        *,
        threads: int,
        kernel: str,
        task: tuple[Task, Tokenizer] | None = None,
    ) -> None:
        self.batch_tokens = min(TOKENS_PER_THREAD * threads, MAX_BATCH_TOKENS)
        self.kernel, self._threads, self._width = kernel, threads, head.outputs
        self._trace_shape = len(config.passes), config.hidden_size
        sections = model_sections(config, head, weights, rule)
        self.reads_texts = False
        if task:
            with suppress(Unsupported):
                sections |= task_sections(*task)
                self._records, self.reads_texts = records_of(task[0]), True
        try:
            self._model = _core.load(write_sections(sections), kernel)
        except NotImplementedError as error:
            raise Unsupported(str(error)) from None

    def predict(
        self, inputs: Sequence[str | Example], options: AnswerOptions, logits: np.ndarray | None
    ) -> tuple[Answered, int]:
        """The answers, and how many of them are None because only Python can tokenize the input."""
        texts = tuple([each if isinstance(each, str) else _texts_of(each) for each in inputs])
        found, skipped = _core.predict(
            self._model, self._records, texts, self._options(options), logits
        )
        return Answered._make(found), skipped

    def predict_columns(self, texts: Sequence[Any], options: AnswerOptions) -> AnswerColumns:
        """Answer one or two arrays of Arrow's large strings."""
        buffers = (buffer for column in texts for buffer in text_buffers(column))
        found = _core.predict_columns(self._model, self._options(options), *buffers)
        return AnswerColumns(found, self._records.names, texts[0])

    def run(self, sequences: Sequence[Tokens]) -> list[Result]:
        return self._run(sequences, (self._width,), traces=False)

    def trace(self, sequences: Sequence[Tokens]) -> list[Result]:
        return self._run(sequences, self._trace_shape, traces=True)

    def head(self, x: np.ndarray, depth: int) -> np.ndarray:
        out = np.empty((len(x), self._width), np.float32)
        _core.head(self._model, depth, floats(x), out, self._threads)
        return out

    def _options(self, options: AnswerOptions) -> tuple[int, float, int]:
        """`(top_k, min_score, threads)`. C takes a negative score to mean the model's own."""
        min_score = -1.0 if options.min_score is None else options.min_score
        return min(options.top_k or 0, self._width), min_score, self._threads

    def _run(
        self, sequences: Sequence[Tokens], shape: tuple[int, ...], *, traces: bool
    ) -> list[Result]:
        bounds = [0, *accumulate(len(tokens.reads) for tokens in sequences)]
        out = np.empty((bounds[-1], *shape), np.float32)
        depths = _core.run(self._model, sequences, out, self._threads, traces)
        return [(out[a:b], depth) for (a, b), depth in zip(pairwise(bounds), depths, strict=True)]


def _texts_of(example: Example) -> str | tuple[str, str] | None:
    if example.words:  # C tags a text's own units, and not words that were given.
        return None
    return example.text if example.pair is None else (example.text, example.pair)
