"""Texts in, answers out.

`predict` calls `answers`, which checks the inputs, cuts them into chunks and warns of texts that
are too long or full of unknown words. `Answerer` answers each chunk, in one call into C if it can.

`rows` is the same path in Python, for callers that need each input's tokens and raw outputs. Its
steps can also be called one by one: `encode`, then `run`, then `answer`.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from alberti import checkpoint, machine
from alberti.checkpoint import Checkpoint
from alberti.checkpoint.order import read_for
from alberti.data import Example, ReadOptions
from alberti.engine.answerer import Answerer, Row, as_example
from alberti.engine.arrow import with_answers
from alberti.engine.choice import choose_device
from alberti.engine.chunks import chunks, input_values
from alberti.engine.exits import ExitRule
from alberti.engine.interface import Answered
from alberti.engine.native.columns import AnswerColumns
from alberti.engine.options import LoadOptions
from alberti.engine.pickling import ModelSource, readable, source_of, unpickle
from alberti.errors import UsageError
from alberti.tasks import AnswerOptions, Item, explanation, is_assumed, no_head, task_of
from alberti.tasks.coverage import may_be_unknown, mismatch
from alberti.tasks.lengths import LengthReport
from alberti.tasks.naming import with_label_names
from alberti.tasks.sequence import SequenceTask

log = logging.getLogger("alberti")

NO_OPTIONS = AnswerOptions()


class Predictor:
    """A loaded model that answers texts. It is safe to share between threads.

    It takes the options of `alberti.load`. A pickle holds those options and the model's files or,
    for a model from the hub, its id and commit.
    """

    def __init__(self, model: checkpoint.Model | ModelSource, **options: Any) -> None:
        self.name, self.options = str(model), LoadOptions(**options)
        self.threads = self.options.cores
        with readable(model) as name:
            stored, task_name = read_for(name, self.options.task)
            device = choose_device(self.options.device, int8=stored.int8)
            task = task_of(stored, self.name, task_name, **self.options.task_settings)
            self.task = with_label_names(task, self.options.label_names)
            self._task_is_assumed = is_assumed(self.task, stored, self.options.task)
            self.width = self.task.head(stored.config).outputs
            stored = self._with_options(stored)
            self._answerer = Answerer(
                stored, self.task, threads=self.threads, device=device, engine=self.options.engine
            )
        self.config, self.tokenizer, self.int8 = stored.config, stored.tokenizer, stored.int8
        self._source, self._network = source_of(model, stored.folder), self._answerer.network
        self._is_compressed = "compression" in stored.history
        del stored  # The engine has its own copy of the weights.
        machine.release_memory()

    def __reduce__(self) -> tuple[Any, ...]:
        return unpickle, (Predictor, *self._source.packed(), asdict(self.options))

    def __repr__(self) -> str:
        return f"Predictor({self._source.path!r}, task={self.task.name!r}, int8={self.int8})"

    @property
    def folder(self) -> Path:
        """Where the model's files are."""
        return self._source.folder

    @property
    def engine(self) -> str:
        """What runs the model: native or onnx."""
        return self._network.engine.name

    @property
    def kernel(self) -> str | None:
        """The native engine's instructions, such as avx2."""
        return self._network.engine.kernel

    @property
    def labels(self) -> tuple[str, ...]:
        """The model's labels, in the order of the columns of `logits` and `predict_proba`."""
        return self.task.labels

    def predict(
        self,
        inputs: Iterable[Any],
        *,
        top_k: int | None = None,
        min_score: float | None = None,
        explain: bool = False,
    ) -> list[Any]:
        """One answer for each input, in order: a text, a pair of texts, or a dict like a row.

        `inputs` is a list, any other iterable, or a column of pandas, polars or Arrow.
        `top_k` adds the best few alternatives. Under `min_score`, the model abstains.
        `explain` adds each word's weight in the answer.
        """
        return list(self.stream(inputs, top_k=top_k, min_score=min_score, explain=explain))

    def stream(
        self,
        inputs: Iterable[Any],
        *,
        top_k: int | None = None,
        min_score: float | None = None,
        explain: bool = False,
    ) -> Iterator[Any]:
        """As `predict`, but lazily, so that any number of inputs takes the same memory."""
        options = NO_OPTIONS
        if top_k is not None or min_score is not None:
            options = AnswerOptions(top_k, min_score)
            self.task.warn_of_ignored(options)
        return (answer for _, answer in self.answers(inputs, options, explain=explain))

    def predict_arrow(
        self,
        batch: Any,
        text_columns: str | Sequence[str | int] = (),
        *,
        top_k: int | None = None,
        min_score: float | None = None,
        explain: bool = False,
    ) -> Any:
        """An Arrow `RecordBatch` or `Table`, with a column added for each field of the answers.

        `text_columns` names the text, or the two of a pair. Without it, they are found as in a
        file. The added types are fixed, so a batch with no rows gives the schema of the result.
        """
        names = (text_columns,) if isinstance(text_columns, str) else tuple(text_columns)
        reading, options = ReadOptions(text_columns=names), AnswerOptions(top_k, min_score)
        self.task.warn_of_ignored(options)
        return with_answers(self, batch, reading, options, explain=explain)

    def logits(self, inputs: Iterable[Any]) -> Any:
        """Raw outputs, `[texts, labels]`. Where their shape varies by text, a list of arrays."""
        return self._stacked([*map(self.task.logits, self._outputs(inputs))])

    def predict_proba(self, inputs: Iterable[Any]) -> Any:
        """Calibrated probabilities, `[texts, labels]`. For multiple choice, a list of arrays."""
        return self._stacked([*map(self.task.probabilities, self._outputs(inputs))])

    # The rest is for Alberti's own commands.

    @property
    def answers_in_c(self) -> bool:
        """Whether a batch is one call into C, from texts to answers."""
        return self._network.engine.reads_texts

    @property
    def batch_tokens(self) -> int:
        return self._network.engine.batch_tokens

    @property
    def exit_rule(self) -> ExitRule:
        return self._network.exit_rule

    def answers(
        self,
        inputs: Iterable[Any],
        options: AnswerOptions = NO_OPTIONS,
        *,
        live: bool = False,
        lengths: LengthReport | None = None,
        explain: bool = False,
    ) -> Iterator[tuple[Any, Any]]:
        """Yield each input, as a string or an `Example`, with its answer. See `rows` for `live`."""
        if explain:
            for row in self.rows(inputs, live=live, lengths=lengths, explain=True):
                yield row.example, self.answer(row, options)
            return
        lengths = lengths or LengthReport(self.task.max_length)
        for chunk in chunks(self._checked(inputs), live=live):
            yield from zip(chunk, self._answer_chunk(chunk, options, lengths), strict=True)
        lengths.warn()

    def answer_batch(
        self,
        inputs: Sequence[str | Example],
        options: AnswerOptions = NO_OPTIONS,
        logits: np.ndarray | None = None,
    ) -> Answered:
        """Answer a batch without checks or warnings. See `Answerer.__call__` for `logits`."""
        return self._answerer(inputs, options, logits)

    def answer_columns(self, texts: Sequence[Any], options: AnswerOptions) -> AnswerColumns:
        """Answer Arrow strings in C, without checks or warnings."""
        return self._answerer.columns(texts, options)

    def answer(self, row: Row, options: AnswerOptions = NO_OPTIONS) -> Any:
        """Turn a row's raw outputs into an answer."""
        return self._answerer.decode(row, options)

    def blank_answer(self, options: AnswerOptions, is_pair: bool = False, *, explain: bool) -> Any:
        """The answer to a dummy input, which shows the fields that every answer will have."""
        blank = Example("[MASK]", "" if is_pair or self.task.texts == 2 else None)  # for any task
        [(_, answer)] = self.answers([blank], options, explain=explain)
        return answer

    def rows(
        self,
        inputs: Iterable[Any],
        *,
        live: bool = False,
        lengths: LengthReport | None = None,
        explain: bool = False,
    ) -> Iterator[Row]:
        """Tokenize and run the inputs a chunk at a time, and yield each with its raw outputs.

        With `live`, a chunk runs as soon as the source pauses, even if it is not full.
        """
        if explain:
            explanation.check_explainable(self.task)
        lengths = lengths or LengthReport(self.task.max_length)
        for examples in chunks(map(self.task.example, input_values(inputs), count(1)), live=live):
            if not lengths.total:
                self._check_task(examples)
                self.check_vocabulary(examples)
            for row in self._answerer.rows(examples):
                lengths.add([row.item])
                yield self._with_omissions(row) if explain else row
        lengths.warn()

    def check_tuned(self) -> None:
        """Refuse a model that has only its pretraining head, unless its task was named."""
        if self._task_is_assumed:
            raise no_head(self.name)

    def check_vocabulary(self, examples: list[Example]) -> None:
        """Warn if much of these first inputs is unknown to the model."""
        if not may_be_unknown(examples):
            return
        if problem := mismatch(examples, self.tokenizer, is_compressed=self._is_compressed):
            log.warning(problem)

    def encode(self, examples: Sequence[Example], *, truncate: bool | None = None) -> list[Item]:
        """Tokenize the examples. `truncate` overrides the task's own setting."""
        task = self.task if truncate is None else replace(self.task, truncate=truncate)
        return task.encode(examples, self.tokenizer)

    def run(self, items: Sequence[Item]) -> list[tuple[np.ndarray, int]]:
        """Each item's raw outputs `[item.reads, C]`, and the passes that it took."""
        return self._network.run(items)

    def stored(self) -> Checkpoint:
        """Read the checkpoint from disk again, and apply this predictor's options to it."""
        model, _ = read_for(self.folder, self.options.task)
        return self._with_options(model)

    def _with_options(self, model: Checkpoint) -> Checkpoint:
        head = self.task.head(model.config)
        model = self.options.applied_to(replace(model, head=head, task=self.task.settings()))
        if self.options.exit_threshold is not None and not self.task.leaves_when_sure:
            raise UsageError(
                "--exit-threshold is for the tasks classify, multilabel and tag. Use --depth."
            )
        return model

    def _checked(self, inputs: Iterable[Any]) -> Iterator[str | Example]:
        """Validate the inputs. For C a text stays a string, since making an `Example` is slow."""
        keeps_strings = self.answers_in_c and self.task.texts != 2
        example = self.task.example
        for row, value in enumerate(input_values(inputs), 1):
            yield value if keeps_strings and isinstance(value, str) else example(value, row)

    def _answer_chunk(
        self,
        chunk: list[str | Example],
        options: AnswerOptions,
        lengths: LengthReport,
        logits: np.ndarray | None = None,
    ) -> list[Any]:
        is_first = not lengths.total
        if is_first:
            self._check_task(chunk)
        found = self._answerer(chunk, options, logits)
        if is_first and found.unknown:
            self.check_vocabulary([*map(as_example, chunk)])
        lengths.count(found.sizes, found.truncated, found.windowed)
        return found.answers

    def _outputs(self, inputs: Iterable[Any]) -> Iterator[np.ndarray]:
        """Each input's `[reads, C]`. Where C has joined a text's windows, they are one row."""
        if not (self.answers_in_c and isinstance(self.task, SequenceTask)):
            yield from (row.outputs for row in self.rows(inputs))
            return
        lengths = LengthReport(self.task.max_length)
        for chunk in chunks(self._checked(inputs)):
            logits = np.empty((len(chunk), 1, self.width), np.float32)
            self._answer_chunk(chunk, NO_OPTIONS, lengths, logits)
            yield from logits
        lengths.warn()

    def _stacked(self, found: list[np.ndarray]) -> Any:
        if not self.task.fixed_shape:
            return found
        return np.stack(found) if found else np.empty((0, self.width), np.float32)

    def _with_omissions(self, row: Row) -> Row:
        items = self.encode(explanation.omissions(row.example, row.item))
        return row._replace(omitted=self._network.outputs(items))

    def _check_task(self, first: Sequence[str | Example]) -> None:
        """If the task was only assumed from a pretrained head, refuse inputs not meant for it."""
        if self._task_is_assumed and not self.task.accepts([*map(as_example, first)]):
            raise no_head(self.name)
