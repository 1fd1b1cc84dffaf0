"""Each route that runs the model: what its body holds, and how rows become its reply."""

import base64
import difflib
from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from alberti.data import Example
from alberti.engine import Predictor
from alberti.serving.refusals import Refusal
from alberti.tasks import AnswerOptions
from alberti.tasks.labels import positive_label
from alberti.tasks.parts.answering import Explainable

# Lists fail fast, or a body of wrong items would make an error of each.
Texts = Annotated[list[str], Field(fail_fast=True)]
Sequence = Annotated[Texts, Field(min_length=1, max_length=2)]
MOST_OPTIONS, MOST_FIELDS = 256, 32
Cell = str | Annotated[Texts, Field(max_length=MOST_OPTIONS)] | None
Record = Annotated[dict[str, Cell], Field(fail_fast=True, max_length=MOST_FIELDS)]
MOST_EXPLAINED = 16  # inputs in a request: each is run again for each of its words


class Result(NamedTuple):
    example: Example
    answer: dict[str, Any]  # as `/v1/predict` gives it; empty for a route without answer options
    outputs: np.ndarray  # `[reads, C]`


class Encoding(BaseModel):
    """How texts become tokens, in the terms of text-embeddings-inference."""

    # `check` refuses the first unknown field, where pydantic would make an error of each.
    model_config = ConfigDict(
        strict=True, extra="allow", json_schema_extra={"additionalProperties": False}
    )

    truncate: bool | None = Field(None, description="Cut long texts, or read them in windows.")
    truncation_direction: str | None = Field(None, description="Only the model's own side.")
    prompt_name: str | None = Field(None, description="Only null is supported.")

    def check(self, predictor: Predictor) -> None:
        """Refuse a setting that would not be honoured."""
        for unknown in self.model_extra or ():
            name, known = unknown[:60], type(self).model_fields
            close = difflib.get_close_matches(name, known, n=1)
            remedy = f"Did you mean `{close[0]}`?" if close else f"Known: {', '.join(known)}."
            raise Refusal(422, f"The field `{name}` is unknown. {remedy}")
        side = predictor.tokenizer.truncation_side
        if self.truncation_direction not in (None, side, side.capitalize()):
            raise Refusal(
                422,
                f'`truncation_direction` can only be "{side}" for this model. Leave it out, or '
                "send only the part of the text to read.",
            )
        if self.prompt_name is not None:
            raise Refusal(
                422, "`prompt_name` is not supported. Put the prompt at the start of each text."
            )


class Route(Encoding):
    path: ClassVar[str]
    head_kind: ClassVar[str | None] = None  # that the model must have
    aliases: ClassVar[tuple[str, ...]] = ()  # other paths with the same meaning
    takes_empty_text: ClassVar[bool] = False

    @property
    def truncates(self) -> bool | None:
        return self.truncate

    @property
    def explains(self) -> bool:
        return False

    @classmethod
    def suits(cls, predictor: Predictor) -> bool:
        return cls.head_kind in (None, predictor.task.head_kind)

    def answer_options(self) -> AnswerOptions | None:
        """Routes that give only scores have answers too, for the metrics. A vector has none."""
        return None if self.head_kind == "pool" else AnswerOptions()

    @abstractmethod
    def given(self) -> list[Any]:
        """The inputs, as `Predictor.predict` takes them."""

    @abstractmethod
    def convert(self, predictor: Predictor, row: Result) -> Any: ...

    def reply(self, results: list[Any], model: str, tokens: int) -> Any:
        return results


class Answers(Route):
    """Alberti's own route, for every task. It always takes and gives a batch."""

    path = "/v1/predict"
    takes_empty_text = True

    inputs: list[str | Texts | Record] = Field(
        fail_fast=True,
        description="Texts, pairs of texts, or objects with `question`, `context` and `options`.",
    )
    top_k: int | None = Field(None, ge=1, le=MOST_OPTIONS)
    min_score: float | None = Field(
        None,
        ge=0,
        le=1,
        description="Replaces the model's own threshold; with 0 it always answers.",
    )
    explain: bool | None = Field(None, description="Add each word's weight in the answer.")

    @property
    def explains(self) -> bool:
        return bool(self.explain)

    def check(self, predictor: Predictor) -> None:
        super().check(predictor)
        task = predictor.task
        unsuited = [name for name in task.ignores if getattr(self, name, None) is not None]
        if self.explain and not isinstance(task, Explainable):
            unsuited.append("explain")
        if unsuited:
            raise Refusal(422, f"`{unsuited[0]}` does not suit a {task.name} model. Leave it out.")
        if self.explain and len(self.inputs) > MOST_EXPLAINED:
            raise Refusal(413, f"With `explain`, send at most {MOST_EXPLAINED} inputs at once.")

    def answer_options(self) -> AnswerOptions:
        return AnswerOptions(self.top_k, self.min_score)

    def given(self) -> list[Any]:
        return self.inputs

    def convert(self, predictor: Predictor, row: Result) -> Any:
        # An object is read like a row of a file, whose other columns are passed over. A choice is
        # the one answer that can do without a field, so there a misspelt one would go unseen.
        if predictor.task.head_kind == "choice" and row.example.pair is None:
            fields = {*self.inputs[row.example.row - 1]} - {"context"}
            if close := difflib.get_close_matches("context", fields, n=1, cutoff=0.8):
                raise Refusal(422, f"The field `{close[0]}` is unknown. Did you mean `context`?")
        return row.answer

    def reply(self, results: list[Any], model: str, tokens: int) -> Any:
        return {"results": results}


class Compatible(Route):
    """A route of another server's API, with the fields that its clients send along."""

    parameters: Encoding | None = None
    model: str | None = Field(None, description="Has no effect: a server has one model.")
    user: str | None = Field(None, description="Has no effect.")
    options: dict[Literal["wait_for_model", "use_cache"], bool] | None = Field(
        None, description="`wait_for_model` and `use_cache`, which have no effect."
    )

    @property
    def truncates(self) -> bool | None:
        if self.truncate is None and self.parameters:
            return self.parameters.truncate
        return self.truncate

    def check(self, predictor: Predictor) -> None:
        super().check(predictor)
        if self.parameters:
            self.parameters.check(predictor)


class Predict(Compatible):
    """Every label with its score, the best first, as text-embeddings-inference gives them."""

    path = "/predict"
    head_kind = "sequence"

    inputs: str | Sequence | Annotated[list[Sequence], Field(fail_fast=True)] = Field(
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

    def reply(self, results: list[Any], model: str, tokens: int) -> Any:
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

    def reply(self, results: list[Any], model: str, tokens: int) -> Any:
        return [
            {"index": i, "score": results[i]}
            | ({"text": self.texts[i]} if self.return_text else {})
            for i in sorted(range(len(results)), key=lambda i: -results[i])
        ]


class _Vectors(Compatible):
    head_kind = "pool"

    dimensions: int | None = Field(None, ge=1, description="Keep only the first ones.")

    def vector(self, predictor: Predictor, row: Result, normalize: bool) -> np.ndarray:
        if (self.dimensions or 0) > predictor.width:
            raise Refusal(422, f"`dimensions` is at most {predictor.width} for this model.")
        vector = row.outputs.mean(0)[: self.dimensions]
        return _unit(vector) if normalize else vector


class Embed(_Vectors):
    """A vector for each text, as text-embeddings-inference gives them."""

    path = "/embed"

    inputs: str | Texts
    normalize: bool | None = True
    encoding_format: Literal["float"] | None = None

    def given(self) -> list[Any]:
        return [self.inputs] if isinstance(self.inputs, str) else self.inputs

    def convert(self, predictor: Predictor, row: Result) -> Any:
        return self.vector(predictor, row, self.normalize is not False).tolist()


class OpenAIEmbeddings(_Vectors):
    """Vectors of length 1, in the form of OpenAI's API."""

    path = "/v1/embeddings"
    aliases = ("/embeddings",)

    input: str | Texts
    encoding_format: Literal["float", "base64"] | None = None

    def given(self) -> list[Any]:
        return [self.input] if isinstance(self.input, str) else self.input

    def convert(self, predictor: Predictor, row: Result) -> Any:
        vector = self.vector(predictor, row, True)
        if self.encoding_format == "base64":
            return base64.b64encode(vector.astype("<f4").tobytes()).decode()
        return vector.tolist()

    def reply(self, results: list[Any], model: str, tokens: int) -> Any:
        data = [{"object": "embedding", "index": i, "embedding": v} for i, v in enumerate(results)]
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return {"object": "list", "data": data, "model": model, "usage": usage}


class Sentences(BaseModel):
    model_config = ConfigDict(strict=True)

    source_sentence: str
    sentences: Texts


class Similarity(Compatible):
    """How alike one text is to each of the others, by the model's measure."""

    path = "/similarity"
    head_kind = "pool"

    inputs: Sentences = Field(description="An object with `source_sentence` and `sentences`.")

    def given(self) -> list[Any]:
        others = self.inputs.sentences
        return [self.inputs.source_sentence, *others] if others else []

    def convert(self, predictor: Predictor, row: Result) -> Any:
        return predictor.task, predictor.task.logits(row.outputs)

    def reply(self, results: list[Any], model: str, tokens: int) -> Any:
        return [task.compare(results[0][1], vector) for task, vector in results[1:]]


ROUTES: tuple[type[Route], ...] = (Predict, Embed, Answers, Rerank, OpenAIEmbeddings, Similarity)


def is_reranker(predictor: Predictor) -> bool:
    """Whether text-embeddings-inference would call it one: it gives a pair a single score."""
    return Rerank.suits(predictor) and len(predictor.labels) == 1


def root_routes(predictor: Predictor) -> list[type[Route]]:
    """The routes whose bodies `POST /` takes, the model's main one first."""
    if is_reranker(predictor):
        return [Rerank, Predict]
    return [kind for kind in (Predict, Embed, Similarity) if kind.suits(predictor)] or [Answers]


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / max(np.linalg.norm(vector), np.float32(1e-12))


def _scores(predictor: Predictor, row: Result, raw: bool) -> np.ndarray:
    logits = predictor.task.logits(row.outputs)
    return logits if raw else predictor.task.scores(logits)
