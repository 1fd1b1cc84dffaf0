"""The routes of text-embeddings-inference that give scores: `/predict` and `/rerank`."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from alberti.engine import Predictor
from alberti.serving.routes.base import Compatible, ReplyContext, Result, Texts
from alberti.tasks.labels import positive_label

TextOrPair = Annotated[Texts, Field(min_length=1, max_length=2)]


class Predict(Compatible):
    """Every label with its score, the best first, as text-embeddings-inference gives them."""

    path = "/predict"
    head_kind = "sequence"

    inputs: str | TextOrPair | Annotated[list[TextOrPair], Field(fail_fast=True)] = Field(
        description='"a" is a text, ["a", "b"] a pair, and [["a"], ["b"]] a batch.'
    )
    raw_scores: bool = False

    @property
    def _is_batch(self) -> bool:
        return isinstance(self.inputs, list) and all(isinstance(v, list) for v in self.inputs)

    def given(self) -> list[Any]:
        return [*self.inputs] if self._is_batch else [self.inputs]

    def convert(self, predictor: Predictor, row: Result) -> Any:
        scores = _scores(predictor, row, self.raw_scores)
        order = np.argsort(-scores, kind="stable")
        return [{"label": predictor.labels[i], "score": float(scores[i])} for i in order]

    def reply(self, results: list[Any], context: ReplyContext) -> Any:
        return results if self._is_batch else results[0]


class Rerank(Compatible):
    """Texts in the order of a pair model's score for each with the query."""

    path = "/rerank"
    head_kind = "sequence"

    query: str
    texts: Texts
    raw_scores: bool = False
    return_text: bool = False

    @classmethod
    def suits(cls, predictor: Predictor) -> bool:
        pairs = super().suits(predictor) and predictor.task.texts != 1
        return pairs and positive_label(predictor.labels) is not None

    def given(self) -> list[Any]:
        return [(self.query, text) for text in self.texts]

    def convert(self, predictor: Predictor, row: Result) -> Any:
        return float(_scores(predictor, row, self.raw_scores)[positive_label(predictor.labels)])

    def reply(self, results: list[Any], context: ReplyContext) -> Any:
        return [
            {"index": i, "score": results[i]}
            | ({"text": self.texts[i]} if self.return_text else {})
            for i in sorted(range(len(results)), key=lambda i: -results[i])
        ]


def is_reranker(predictor: Predictor) -> bool:
    """Whether text-embeddings-inference would call it one: it gives a pair a single score."""
    return Rerank.suits(predictor) and len(predictor.labels) == 1


def _scores(predictor: Predictor, row: Result, raw: bool) -> np.ndarray:
    logits = predictor.task.logits(row.outputs)
    return logits if raw else predictor.task.scores(logits)
