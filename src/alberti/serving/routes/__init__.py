"""The routes that run the model. Each is the schema of a body, with the steps to its reply."""

from codecs import BOM_UTF8
from collections.abc import Sequence

from pydantic import ValidationError

from alberti.engine import Predictor
from alberti.serving.refusals import Refusal
from alberti.serving.routes.answers import Answers
from alberti.serving.routes.base import Route
from alberti.serving.routes.embeddings import Embed, OpenAIEmbeddings, Similarity
from alberti.serving.routes.scores import Predict, Rerank, is_reranker

ROUTES: tuple[type[Route], ...] = (Predict, Embed, Answers, Rerank, OpenAIEmbeddings, Similarity)


def root_routes(predictor: Predictor) -> list[type[Route]]:
    """The routes whose bodies `POST /` takes, the model's main one first."""
    if is_reranker(predictor):
        return [Rerank, Predict]
    return [kind for kind in (Predict, Embed, Similarity) if kind.suits(predictor)] or [Answers]


def parse_body(kinds: Sequence[type[Route]], body: bytes) -> Route:
    """The body as the first route that it fits. pydantic refuses deep nesting and surrogates."""
    if not body.strip():
        raise Refusal(400, 'The body is empty. Send JSON, such as {"inputs": ["some text"]}.')
    errors = []
    for kind in kinds:
        try:
            return kind.model_validate_json(body.removeprefix(BOM_UTF8))
        except ValidationError as error:
            errors.append(error)
    raise Refusal(422, _in_words(errors[0], kinds[0]))


def _in_words(error: ValidationError, kind: type[Route]) -> str:
    first = error.errors(include_url=False, include_input=False)[0]
    if not first["loc"]:
        return f"The body is not valid. {first['msg']}"
    name, *inside = first["loc"]
    field, problem = kind.model_fields.get(str(name)), first["msg"]
    if inside and first["type"] == "missing":
        problem = f"It lacks `{inside[-1]}`."
    elif error.error_count() > 1 and field and field.description:
        # A field with several forms has an error for each, so its description says more.
        problem = field.description
    return f"`{name}` is not valid. {problem}"
