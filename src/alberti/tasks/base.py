"""What every task provides."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, fields, replace
from itertools import permutations
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from alberti import data
from alberti.checkpoint.description import TASK_SETTINGS_SINCE_FORMAT_2
from alberti.config import Config, Head, HeadKind
from alberti.data import Columns, Dataset, Example, Expected, ReadOptions, Source
from alberti.errors import DataError, UsageError
from alberti.options import flag
from alberti.text import Tokenizer, Tokens

LossKind = Literal["softmax", "sigmoid", "squared", "token", "span", "choice", "cosine"]
Scores = dict[str, Any]

MIN_LENGTH = 8
HELD_OUTPUTS = 20_000_000  # numbers that may be in memory at once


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
        """Rows of output that it gets."""
        return sum(len(tokens.reads) for tokens in self.sequences)


class Target(NamedTuple):
    values: np.ndarray  # as the task's kind of loss reads them
    weight: float = 1.0  # its share in the batch's mean loss


class OutputScale(NamedTuple):
    """A new head trains as `scale * output + shift`, which is folded into it when it is saved."""

    shift: np.ndarray | float = 0.0  # [C]
    scale: float = 1.0


@dataclass(frozen=True)
class WordWeight:
    """How far an answer's score falls without the characters from `start` up to `end`."""

    text: str
    start: int
    end: int
    weight: float


@dataclass(frozen=True)
class Answer:
    """Fields that default to None are extras, left out of JSON unless they were asked for."""

    def to_dict(self) -> dict[str, Any]:
        values = asdict(self)
        return {name: values[name] for name in self._shown()}

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={getattr(self, name)!r}" for name in self._shown())
        return f"{type(self).__name__}({values})"

    def _shown(self) -> list[str]:
        return [
            field.name
            for field in fields(self)
            if field.default is not None or getattr(self, field.name) is not None
        ]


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
class Task(ABC):
    """A task with its settings. The fields are saved with the model."""

    name: ClassVar[str]
    head_kind: ClassVar[HeadKind]
    loss_kind: ClassVar[LossKind]
    metrics: ClassVar[tuple[str, ...]]  # the first picks the best model by default
    fixed_shape: ClassVar[bool] = True  # whether every example's logits have one shape
    keeps_head: ClassVar[bool] = True  # whether a base's head for the same labels is a good start
    fits_decisions: ClassVar[bool] = False  # whether calibration can change an answer
    answers_are_labels: ClassVar[bool] = False  # whether one model can be scored against another
    pretrained: ClassVar[bool] = False  # whether pretraining leaves a head for it
    explains: ClassVar[bool] = False  # whether it has `support`, by which words are weighed
    abstains: ClassVar[bool] = False  # whether `min_score` withholds the whole answer

    labels: tuple[str, ...] = ()
    metric: str | None = None
    max_length: int = 512
    truncate: bool = False  # cut long texts, where the task could read them in windows
    texts: int | None = None  # 1, or 2 for pairs; a model from elsewhere does not say
    text_columns: tuple[str, ...] = ()
    label_column: str | None = None

    def __post_init__(self) -> None:
        if self.metric is not None and self.metric not in self.metrics:
            raise UsageError(
                f"The task {self.name} has no metric {self.metric!r}. "
                f"Choose from {', '.join(self.metrics)}."
            )
        if self.max_length < MIN_LENGTH:
            raise UsageError(f"--max-length must be at least {MIN_LENGTH}, not {self.max_length}.")

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        values: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value
            for key, value in settings.items()
        }
        return cls(**values)

    @classmethod
    def applicable(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """Those of the user's options that are set, each of which must be a field."""
        given = {name: v for name, v in options.items() if v is not None and v is not False}
        for name in given.keys() - {field.name for field in fields(cls)}:
            raise UsageError(f"{flag(name)} does not apply to the task {cls.name}.")
        return given

    def settings(self) -> dict[str, Any]:
        """Those that came with format 2 are left out unless they are set."""
        own = {k: v for k, v in asdict(self).items() if v or k not in TASK_SETTINGS_SINCE_FORMAT_2}
        return {"name": self.name, **own}

    def head(self, config: Config) -> Head:
        return Head(self.head_kind, len(self.labels))

    # Reading

    def read(self, source: Source, options: ReadOptions) -> Dataset:
        """Labelled examples."""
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

    def comparable(self, example: Example) -> Example:
        """An unlabelled example, as one on which two models' answers can be compared."""
        return example

    def expected(self, *, labelled: bool = False) -> Expected:
        columns = Columns(self.text_columns, self.label_column) if self.text_columns else None
        return Expected(task=self.name, columns=columns, texts=self.texts, labels=self.labels)

    # Training

    def for_data(self, dataset: Dataset) -> Self:
        """Take the labels, and whatever else the data decides, from a training set."""
        return replace(
            self,
            texts=1 if dataset.examples[0].pair is None else 2,
            text_columns=dataset.columns.text,
            label_column=dataset.columns.label,
        )

    def check(self, dataset: Dataset) -> None:  # noqa: B027 (a task may accept any label)
        """Raise, naming the row, if a label is one that this model cannot be scored on."""

    def for_base(self, settings: Mapping[str, Any]) -> Self:
        """Take what should carry over from a base that has this task too."""
        return self

    def strata(self, examples: Sequence[Example]) -> Sequence[Hashable]:
        """What the validation part should have in the same proportions as the rest."""
        return [None] * len(examples)

    def leak_key(self, example: Example) -> Example:
        """The example as the split should see it, with a group if it has relatives."""
        return example

    def output_scale(self, examples: Sequence[Example]) -> OutputScale:
        return OutputScale()

    @abstractmethod
    def targets(self, examples: Sequence[Example], items: Sequence[Item]) -> list[Target]:
        """What to learn."""

    def balanced(self, targets: Sequence[Target]) -> list[Target]:
        """The same, with rare labels weighing as much in all as common ones."""
        raise UsageError(f"--class-weights does not apply to the task {self.name}.")

    def baselines(
        self, train: Sequence[Example], valid: Sequence[Example]
    ) -> dict[str, Sequence[Answer]]:
        """The answers of simple baselines on `valid`, by name."""
        return {}

    def calibrated(
        self, examples: Sequence[Example], items: Sequence[Item], outputs: Sequence[np.ndarray]
    ) -> Self:
        """With temperature or thresholds fitted on these validation rows."""
        return self

    @property
    def refits(self) -> bool:
        """Whether it should be calibrated again once the weights are int8."""
        return False

    def fair_answers(
        self, examples: Sequence[Example], items: Sequence[Item], outputs: Sequence[np.ndarray]
    ) -> list[Any]:
        """Answers fit to be scored: each half of the rows gets thresholds from the other half."""
        if not self.fits_decisions or len(examples) < 2:
            return self.answers(examples, items, outputs)
        answers: list[Any] = [None] * len(examples)
        for own, other in permutations((slice(0, None, 2), slice(1, None, 2))):
            task = self.calibrated(examples[other], items[other], outputs[other])
            answers[own] = task.answers(examples[own], items[own], outputs[own])
        return answers

    # Answering

    @abstractmethod
    def encode(self, examples: Sequence[Example], tokenizer: Tokenizer) -> list[Item]: ...

    @abstractmethod
    def answer(
        self, example: Example, item: Item, outputs: np.ndarray, options: AnswerOptions
    ) -> Answer:
        """`outputs` is `[item.reads, C]`."""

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

    def support(self, outputs: np.ndarray, variants: Sequence[np.ndarray]) -> np.ndarray:
        """The score that each variant's outputs give to the answer that `outputs` chose."""
        raise NotImplementedError

    # Judging

    @abstractmethod
    def score(self, examples: Sequence[Example], answers: Sequence[Any]) -> Scores:
        """Each of `metrics` as a float, and any details as lists or tables."""

    def main_metric(self, examples: Sequence[Example]) -> str:
        """The one to judge a trained model by, on rows like these."""
        return self.metric or self.metrics[0]

    def ranks(self, examples: Sequence[Example]) -> bool:
        """Whether these rows are candidates for queries, so that their order is scored too."""
        return False

    def with_labels(self, labels: Sequence[str]) -> Self:
        """A copy to score answers with, in which these labels may occur too. It cannot answer."""
        return replace(self, metric=None)

    @abstractmethod
    def decision(self, answer: Any) -> Hashable:
        """An answer without its confidence."""

    @abstractmethod
    def truth(self, example: Example) -> Hashable:
        """The right decision."""

    def labelled(self, example: Example, answer: Any) -> Example:
        """The example with an answer as its label. Tasks whose outputs are by token need this."""
        return replace(example, label=str(self.decision(answer)))

    def label_names(self, example: Example) -> Sequence[str]:
        """The labels to count for this row, if the task has a set of them."""
        return ()

    def shown_truth(self, example: Example) -> Any:
        """The label, for a table of wrong answers."""
        return example.label

    def severity(self, example: Example, answer: Any) -> float:
        """How early a wrong answer comes in that table."""
        return getattr(answer, "score", 0.0)

    def is_right(self, example: Example, answer: Any) -> bool:
        return self.decision(answer) == self.truth(example)

    def is_constant(self, examples: Sequence[Example], answers: Sequence[Any]) -> bool:
        """Whether the model gave one answer to rows that deserve several."""
        return len(set(map(self.decision, answers))) == 1 < len(set(map(self.truth, examples)))

    def fidelity(
        self,
        examples: Sequence[Example],
        items: Sequence[Item],
        exact: Sequence[np.ndarray],
        rounded: Sequence[np.ndarray],
    ) -> float:
        """The agreement of a model's int8 copy with it, given the outputs of both."""
        return self.agreement(*(self.answers(examples, items, side) for side in (exact, rounded)))

    def agreement(self, first: Sequence[Any], second: Sequence[Any]) -> float:
        """How alike two models' answers are, from 0 to 1."""
        pairs = zip(map(self.decision, first), map(self.decision, second), strict=True)
        return sum(a == b for a, b in pairs) / len(first)


def batches_by_output(items: Sequence[Item], width: int) -> Iterator[slice]:
    """Runs of items whose outputs can be held at once. One mask's are 30,000 numbers."""
    start = total = 0
    for index, item in enumerate(items):
        if (total := total + item.reads * width) > HELD_OUTPUTS and index > start:
            yield slice(start, index)
            start, total = index, item.reads * width
    yield slice(start, len(items))
