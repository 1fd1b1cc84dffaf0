"""The routes for an embedding model, as text-embeddings-inference and OpenAI have them."""

import base64
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from alberti.engine import Predictor
from alberti.serving.refusals import Refusal
from alberti.serving.routes.base import Compatible, ReplyContext, Result, Texts
from alberti.tasks.embed import Embed as EmbedTask
from alberti.tasks.embed import unit_length


class _Vectors(Compatible):
    head_kind = "pool"

    dimensions: int | None = Field(None, ge=1, description="Keep only the first ones.")

    def vector(self, predictor: Predictor, row: Result, normalize: bool) -> np.ndarray:
        if (self.dimensions or 0) > predictor.width:
            raise Refusal(422, f"`dimensions` is at most {predictor.width} for this model.")
        vector = row.outputs.mean(0)[: self.dimensions]
        return unit_length(vector) if normalize else vector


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

    def reply(self, results: list[Any], context: ReplyContext) -> Any:
        data = [{"object": "embedding", "index": i, "embedding": v} for i, v in enumerate(results)]
        usage = {"prompt_tokens": context.tokens, "total_tokens": context.tokens}
        return {"object": "list", "data": data, "model": context.model_name, "usage": usage}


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
        return predictor.task.logits(row.outputs)

    def reply(self, results: list[Any], context: ReplyContext) -> Any:
        assert isinstance(context.task, EmbedTask)
        source, *others = results
        return [context.task.compare(source, other) for other in others]
