"""From a user's input to tokens, and from the model's outputs to an answer."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from alberti import data
from alberti.config import Config, Head, HeadKind
from alberti.data import Columns, Dataset, Example, Expected, LabelKind, ReadOptions, Source
from alberti.errors import DataError, UsageError
from alberti.options import changed, warn_of_unused
from alberti.text import Tokenizer, Tokens

MIN_LENGTH = 8
MOST_OUTPUTS = 20_000_000  # numbers that may be in memory at once


class Item(NamedTuple):
    """An example as tokens: one sequence, or one for each window or option."""

    sequences: list[Tokens]
    truncated: bool = False
    windowed: bool = False
    layout: Any = None  # whatever the task needs to map outputs back to the text

    @property
    def size(self) -> int:
        return sum(len(tokens.ids) for tokens in self.sequences)

    @property
    def reads(self) -> int:
        """How many of its tokens the head reads. Each gets one row of output."""
        return sum(len(tokens.reads) for tokens in self.sequences)


@dataclass(frozen=True)
class WordWeight:
    """How far an answer's log-odds or value fall without the characters `start` up to `end`."""

    text: str
    start: int
    end: int
    weight: float
    strength: float = 0.0  # how much that matters, up to 1; 0 if too little to be told from noise


@dataclass(frozen=True)
class Answer:
    """The base class of answers. Fields that default to None stay out of JSON until set."""

    def to_dict(self) -> dict[str, Any]:
        return {name: _plain(getattr(self, name)) for name in self._shown()}

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={getattr(self, name)!r}" for name in self._shown())
        return f"{type(self).__name__}({values})"

    def _shown(self) -> list[str]:
        return [
            field.name
            for field in self.__dataclass_fields__.values()
            if field.default is not None or getattr(self, field.name) is not None
        ]


def _plain(value: Any) -> Any:
    """As `dataclasses.asdict` has it, in a fraction of the time."""
    if isinstance(value, list):
        return [item if isinstance(item, float) else _plain(item) for item in value]
    names = getattr(value, "__dataclass_fields__", None)
    return value if names is None else {name: _plain(getattr(value, name)) for name in names}


@dataclass(frozen=True)
class AnswerOptions:
    top_k: int | None = None
    min_score: float | None = None

    def __post_init__(self) -> None:
        if self.top_k is not None and self.top_k < 1:
            raise UsageError(f"--top-k must be at least 1, not {self.top_k}.")
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise UsageError(f"--min-score must be from 0 to 1, not {self.min_score}.")


@dataclass(frozen=True, kw_only=True)
class Answering(ABC):
    """All that prediction needs of a task."""

    name: ClassVar[str]  # as in --task
    head_kind: ClassVar[HeadKind]
    label_kind: ClassVar[LabelKind]  # what the reader looks for in a file
    fixed_shape: ClassVar[bool] = True  # whether every example's logits have one shape
    abstains: ClassVar[bool] = False  # whether `min_score` withholds the whole answer
    pretrained: ClassVar[bool] = False  # whether pretraining leaves a head for it
    ignores: ClassVar[tuple[str, ...]] = ()  # the options of commands that mean nothing for it

    labels: tuple[str, ...] = ()
    max_length: int = 512
    truncate: bool = False  # cut long texts, where the task could read them in windows
    texts: int | None = None  # 1, or 2 for pairs; a model from elsewhere does not say
    text_columns: tuple[str, ...] = ()
    label_column: str | None = None
    numbered_labels: tuple[str, ...] = ()  # --label-names: what a file's numbers stand for
    min_score: float | None = None  # the default of that option, as `calibrate` saves it
    min_scores: tuple[float, ...] = ()  # or one for each label, for a task that classifies

    def __post_init__(self) -> None:
        if self.max_length < MIN_LENGTH:
            raise UsageError(f"--max-length must be at least {MIN_LENGTH}, not {self.max_length}.")
        if self.texts not in (None, 1, 2):
            raise UsageError(f"texts must be 1 or 2, not {self.texts}.")
        for labels in (self.labels, self.numbered_labels):
            if len(set(labels)) < len(labels):
                raise UsageError(f"The label {Counter(labels).most_common(1)[0][0]!r} is repeated.")
        if self.min_score is not None and "min_score" in self.ignores:
            raise UsageError(f"--min-score does not apply to the task {self.name}.")
        for score in (self.min_score or 0, *self.min_scores):
            if not 0 <= score <= 1:
                raise UsageError(f"min_score must be from 0 to 1, not {score}.")
        if len(self.min_scores) not in (0, len(self.labels)):
            raise UsageError("min_scores must have one score for each label.")

    def least_score(self, options: AnswerOptions, label: int | None = None) -> float | None:
        """The caller's `min_score`, or else the model's own, or else that of this label."""
        least = self.min_score if options.min_score is None else options.min_score
        if least is None and label is not None and self.min_scores:
            return self.min_scores[label]
        return least

    def limits(self, options: AnswerOptions = AnswerOptions()) -> np.ndarray:
        """`[labels]`: the score that each must reach to be given."""
        labels = range(len(self.labels))
        return np.array([self.least_score(options, label) or 0.0 for label in labels], np.float64)

    def warn_of_ignored(self, options: Any) -> None:
        """Warn of each setting in the dataclass `options` that this task ignores."""
        warn_of_unused(changed(options, self.ignores), f"the task {self.name}")

    def head(self, config: Config) -> Head:
        return Head(self.head_kind, len(self.labels))

    def expected(self, *, labelled: bool = False) -> Expected:
        """What the reader should look for in a table."""
        columns = Columns(self.text_columns, self.label_column) if self.text_columns else None
        return Expected(
            kind=self.label_kind,
            columns=columns,
            texts=self.texts,
            labels=self.labels,
            numbered_labels=self.numbered_labels,
        )

    def read(self, source: Source, options: ReadOptions) -> Dataset:
        """Read a source's labelled examples."""
        return data.read_labelled(source, options, self.expected(labelled=True))

    def open(self, source: Source, options: ReadOptions) -> AbstractContextManager[Any]:
        """A stream of examples that need no labels, each with the cells of its row."""
        return data.open_inputs(source, options, self.expected())

    def example(self, value: Any, row: int) -> Example:
        """An input as Python callers give it: a text, a pair of texts, or a dict like a row."""
        if isinstance(value, Mapping):
            value = data.read_record(value, row, self.expected())
        parts = (value,) if isinstance(value, str) else value
        if isinstance(value, Example):
            parts = (value.text,) if value.pair is None else (value.text, value.pair)
        if not isinstance(parts, list | tuple) or not all(isinstance(p, str) for p in parts):
            raise DataError(f"Input {row} is not text but {value!r:.60}. Give strings.")
        if len(parts) not in ((self.texts,) if self.texts else (1, 2)):
            wanted = "a pair of texts" if self.texts == 2 else "one text"
            raise DataError(f"This model takes {wanted} at a time; input {row} has {len(parts)}.")
        if isinstance(value, Example):
            return value
        return Example(parts[0], parts[1] if len(parts) == 2 else None, row=row)

    def accepts(self, examples: Sequence[Example]) -> bool:
        """For a task that pretraining leaves: whether these inputs were meant for it."""
        return True

    @abstractmethod
    def encode(self, examples: Sequence[Example], tokenizer: Tokenizer) -> list[Item]: ...

    @abstractmethod
    def answer(
        self, example: Example, item: Item, outputs: np.ndarray, options: AnswerOptions
    ) -> Answer:
        """Turn an example's raw `outputs` `[item.reads, C]` into its answer."""

    def answers(
        self,
        examples: Sequence[Example],
        items: Sequence[Item],
        outputs: Sequence[np.ndarray],
        options: AnswerOptions = AnswerOptions(),
    ) -> list[Any]:
        return [self.answer(*row, options) for row in zip(examples, items, outputs, strict=True)]

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        """An example's raw outputs in the form that users get them."""
        return outputs

    def scores(self, logits: np.ndarray) -> np.ndarray:
        """Each label's calibrated score."""
        return logits

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        """The calibrated probability of each label or option."""
        raise UsageError(
            f"A model for the task {self.name} gives no probability for each label. "
            "Use predict or logits."
        )


class Explainable(ABC):
    """For a task with one answer, whose score falls when a word that supports it is left out."""

    @abstractmethod
    def support(self, outputs: np.ndarray, variants: Sequence[np.ndarray]) -> np.ndarray:
        """The calibrated log-odds that each variant gives to the answer that `outputs` chose."""


def batches_by_output(items: Sequence[Item], width: int) -> Iterator[slice]:
    """Runs of items whose outputs can be held at once. One mask's are 30,000 numbers."""
    start = total = 0
    for index, item in enumerate(items):
        if (total := total + item.reads * width) > MOST_OUTPUTS and index > start:
            yield slice(start, index)
            start, total = index, item.reads * width
    yield slice(start, len(items))
