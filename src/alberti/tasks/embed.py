"""Embeddings: a vector for each text. Pairs with a score of their likeness train and test it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from alberti.checkpoint.families import AS_TEACHER
from alberti.config import Config, Head
from alberti.data import Dataset, Example, Expected, LabelKind
from alberti.errors import UsageError
from alberti.tasks import metrics
from alberti.tasks.parts.answering import Answer, AnswerOptions, Item
from alberti.tasks.parts.scoring import Scores
from alberti.tasks.parts.supervision import Target
from alberti.tasks.regress import check_numbers, numbers, value_range
from alberti.tasks.task import Task
from alberti.text import Tokenizer, Tokens, window_starts

# As sentence-transformers names and computes them, in the order of `Similarity` in runtime/model.h.
SIMILARITIES: dict[str, Callable[[np.ndarray, np.ndarray], Any]] = {
    "cosine": lambda a, b: unit_length(a) @ unit_length(b),
    "dot": lambda a, b: a @ b,
    "euclidean": lambda a, b: -np.linalg.norm(a - b),
    "manhattan": lambda a, b: -np.abs(a - b).sum(),
}


class UnsupportedPooling(UsageError):
    """The model is sound, and runs once the user names a pooling."""


@dataclass(frozen=True)
class Embedding(Answer):
    embedding: list[float]
    pair_embedding: list[float] | None = None  # given a pair
    similarity: float | None = None  # of the two, by the model's measure


@dataclass(frozen=True, kw_only=True)
class Embed(Task):
    name = "embed"
    title = "Embedding model"
    label_kind = LabelKind.NUMBER
    head_kind = "pool"
    loss_kind = "cosine"
    metrics = ("spearman", "pearson")
    ignores = ("top_k", "min_score", "temperature")

    pooling: str = "mean"
    normalize: bool = False
    similarity: str = "cosine"  # Training gives only this one.
    prompt: str = ""  # goes before every text
    prompts: dict[str, str] = field(default_factory=dict, hash=False)  # for sentence-transformers
    score_range: tuple[float, ...] = (0.0, 1.0)  # training maps it to cosines from 0 to 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pooling not in ("mean", "first"):
            raise UnsupportedPooling(
                f"Alberti cannot pool by {self.pooling!r}. Give --pooling mean or --pooling first. "
                f"{AS_TEACHER}"
            )
        if self.similarity not in SIMILARITIES:
            raise UsageError(
                f"The model's similarity is {self.similarity!r}. Alberti computes only "
                f"{', '.join(SIMILARITIES)}."
            )
        if len(self.score_range) != 2 or self.score_range[0] >= self.score_range[1]:
            raise UsageError("score_range must be a low and a high number.")

    def settings(self) -> dict[str, Any]:
        return {k: v for k, v in super().settings().items() if (k, v) != ("similarity", "cosine")}

    def head(self, config: Config) -> Head:
        return Head("pool", config.vector_size or config.hidden_size)

    def expected(self, *, labelled: bool = False) -> Expected:
        return Expected(kind=self.label_kind, texts=2) if labelled else Expected()

    def for_data(self, dataset: Dataset) -> Self:
        return replace(self, score_range=value_range(dataset))

    def for_base(self, settings: Mapping[str, Any]) -> Self:
        kept = settings.keys() & {"pooling", "normalize", "prompt", "prompts"}
        base = self.from_settings({name: settings[name] for name in kept})
        return replace(self, **{name: getattr(base, name) for name in kept})

    def check(self, dataset: Dataset) -> None:
        check_numbers(dataset)

    def targets(self, examples: Sequence[Example], items: Sequence[Item]) -> list[Target]:
        low, high = self.score_range
        cosines = (numbers(examples) - low) / (high - low)
        return [Target(np.array(cosine, np.float32)) for cosine in cosines]

    def encode(self, examples: Sequence[Example], tokenizer: Tokenizer) -> list[Item]:
        """Each item's layout is the number of its reads that belong to the first text."""
        firsts = tokenizer.encode([self.prompt + example.text for example in examples])
        seconds = tokenizer.encode([self.prompt + (example.pair or "") for example in examples])
        items, room = [], self.max_length - tokenizer.special_count(pair=False)
        for example, first, second in zip(examples, firsts, seconds, strict=True):
            windows = self._windows(first, tokenizer)
            rows = Item(windows).reads
            if example.pair is not None:
                windows += self._windows(second, tokenizer)
            long = max(len(first), len(second)) > room
            items.append(Item(windows, long and self.truncate, long and not self.truncate, rows))
        return items

    def _windows(self, ids: list[int], tokenizer: Tokenizer) -> list[Tokens]:
        room = self.max_length - tokenizer.special_count(pair=False)
        starts = window_starts(len(ids), room, room)
        starts = tokenizer.truncated(starts, 1) if self.truncate else starts
        windows = [tokenizer.join(ids[start : start + room]) for start in starts]
        if self.pooling == "first":
            return windows
        return [tokens._replace(reads=range(len(tokens.ids))) for tokens in windows]

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        vector = outputs.mean(0)
        return unit_length(vector) if self.normalize else vector

    def answer(
        self, example: Example, item: Item, outputs: np.ndarray, options: AnswerOptions
    ) -> Embedding:
        first = self.logits(outputs[: item.layout])
        if example.pair is None:
            return Embedding(first.tolist())
        second = self.logits(outputs[item.layout :])
        return Embedding(first.tolist(), second.tolist(), self.compare(first, second))

    def compare(self, first: np.ndarray, second: np.ndarray) -> float:
        return float(SIMILARITIES[self.similarity](first.astype(float), second.astype(float)))

    def score(self, examples: Sequence[Example], answers: Sequence[Embedding]) -> Scores:
        truth, found = numbers(examples), np.array([answer.similarity for answer in answers])
        return {
            "spearman": metrics.spearman(truth, found),
            "pearson": metrics.pearson(truth, found),
        }

    def decision(self, answer: Embedding) -> Hashable:
        return answer.similarity

    def truth(self, example: Example) -> Hashable:
        return example.label

    def agreement(self, first: Sequence[Embedding], second: Sequence[Embedding]) -> float:
        """The mean cosine, around the first model's centre: raw vectors are all much alike."""
        a, b = (np.array([answer.embedding for answer in side]) for side in (first, second))
        centre = a.mean(0) if len(a) > 1 else 0.0
        cosines = (unit_length(a - centre) * unit_length(b - centre)).sum(1)
        return float(np.clip(cosines.mean(), 0, 1))


def unit_length(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
