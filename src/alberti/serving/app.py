"""The web application: which route answers a request, and the routes that run no model."""

import hmac
import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from aiohttp.web import BaseRequest, Response
from prometheus_client.exposition import choose_encoder
from pydantic import ValidationError
from pydantic_core import to_json

from alberti.engine import Predictor
from alberti.serving import description
from alberti.serving.batcher import Batcher
from alberti.serving.job import Job
from alberti.serving.metrics import Metrics
from alberti.serving.options import ServeOptions
from alberti.serving.page import build_page
from alberti.serving.refusals import Refusal, not_finite, refusal_for
from alberti.serving.routes import ROUTES, OpenAIEmbeddings, Route, root_routes
from alberti.serving.uploads import Uploads
from alberti.tasks import Item

CLIENT_LEFT = 499  # the status in the metrics, as in nginx's logs


class Service:
    def __init__(self, predictor: Predictor, options: ServeOptions) -> None:
        self.predictor, self.options = predictor, options
        # A folder's path would tell clients of the server's disk.
        self.name = (
            predictor.folder.resolve().name if Path(predictor.name).exists() else predictor.name
        )
        self.metrics = Metrics(len(predictor.config.passes))
        self.batcher = Batcher(predictor, options.max_queue, self.metrics)
        self.is_stopping = False
        self._uploads = Uploads(options.max_body_bytes)
        self._page, self._document = build_page(), to_json(description.openapi(predictor))
        # A path may have several routes. The first whose schema fits the body answers.
        posted = {path: [kind] for kind in ROUTES for path in (kind.path, *kind.aliases)}
        posted["/"] = root_routes(predictor)  # The hub's client posts here.
        shown = {"/": self._home, "/health": self._health, "/info": self._info}
        shown |= {"/metrics": self._metrics, "/openapi.json": self._openapi}
        self._paths: dict[str, dict[str, Any]] = {"GET": shown, "POST": posted}

    def warm_up(self) -> None:
        words = self.predictor.tokenizer
        for length in (self.predictor.task.max_length - 2, 8):  # the first runs pay for set-up
            self.predictor.run([Item([words.join([words.unknown] * min(128, length))])])

    async def respond(self, request: BaseRequest) -> Response:
        path, method = request.path.rstrip("/") or "/", request.method
        try:
            if found := self._paths.get(method, {}).get(path):
                response = found(request) if method == "GET" else await self._post(found, request)
            elif allowed := ", ".join(name for name, paths in self._paths.items() if path in paths):
                raise Refusal(405, "Method Not Allowed", {"allow": allowed})
            else:
                raise Refusal(404, "Not Found")
        except Exception as error:
            response = _refused(request, error)
        if self.is_stopping:
            response.force_close()
        return response

    def _home(self, request: BaseRequest) -> Response:
        headers = {"content-security-policy": self._page.policy}
        return Response(text=self._page.html, content_type="text/html", headers=headers)

    def _health(self, request: BaseRequest) -> Response:
        if self.is_stopping:
            raise Refusal(503, "The server is stopping.")
        return _json({"status": "ok"})

    def _info(self, request: BaseRequest) -> Response:
        self._check_key(request)
        return _json(description.info(self.predictor, self.name, self.options))

    def _openapi(self, request: BaseRequest) -> Response:
        return Response(body=self._document, content_type="application/json")

    def _metrics(self, request: BaseRequest) -> Response:
        self._check_key(request)
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return Response(body=encode(self.metrics.registry), headers={"content-type": media_type})

    def _check_key(self, request: BaseRequest) -> None:
        if not (wanted := self.options.api_key):
            return
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not key:
            raise Refusal(401, "Give the server's key, in the header `Authorization: Bearer KEY`.")
        if not hmac.compare_digest(key.encode(errors="surrogateescape"), wanted.encode()):
            raise Refusal(401, "The key is wrong. Give the one that the server was started with.")

    async def _post(self, kinds: Sequence[type[Route]], request: BaseRequest) -> Response:
        clock, path, status = time.perf_counter(), kinds[0].path, CLIENT_LEFT
        try:
            response = await self._answer(kinds, request)
            self.metrics.seconds(path).observe(time.perf_counter() - clock)
            status = response.status
        except Exception as error:
            response = _refused(request, error)
            status = response.status
        finally:
            self.metrics.requests(path, status).inc()
        response.headers["x-total-time"] = f"{1000 * (time.perf_counter() - clock):.1f}"
        return response

    async def _answer(self, kinds: Sequence[type[Route]], request: BaseRequest) -> Response:
        self._check_key(request)
        task = self.predictor.task
        if not kinds[0].suits(self.predictor):
            raise Refusal(
                424, f"{request.path} does not suit a {task.name} model. Use /v1/predict."
            )
        body = await self._uploads.read(request)
        if not body.strip():
            raise Refusal(400, 'The body is empty. Send JSON, such as {"inputs": ["some text"]}.')
        route = _parsed(kinds, body)
        route.check(self.predictor)
        job = Job(self.predictor, route, self._checked(route), len(body))
        await self.batcher.run(job)
        headers = {"x-compute-tokens": str(job.tokens), "x-truncated-inputs": str(job.truncated)}
        response = _json(route.reply(job.results, self.name, job.tokens), 200, headers)
        self.metrics.inputs.inc(len(job.answers))
        for answer in job.answers:
            self.metrics.count_answer(answer)
        return response

    def _checked(self, route: Route) -> list[Any]:
        inputs, options = route.given(), self.options
        if len(inputs) > options.max_inputs:
            raise Refusal(
                413, f"{len(inputs):,} inputs are over the limit of {options.max_inputs:,}."
            )
        sizes = [*map(_characters, inputs)]
        if not inputs or (0 in sizes and not route.takes_empty_text):
            raise Refusal(400, "There is no input, or one is empty. Send some text.")
        if max(sizes) > options.max_characters:
            raise Refusal(
                413,
                f"Input {1 + sizes.index(max(sizes))} has {max(sizes):,} characters, over the "
                f"limit of {options.max_characters:,}.",
            )
        return inputs


def _refused(request: BaseRequest, error: Exception) -> Response:
    refusal = refusal_for(error)
    for_openai = request.path.rstrip("/") in (OpenAIEmbeddings.path, *OpenAIEmbeddings.aliases)
    return _json(refusal.body(for_openai=for_openai), refusal.status, refusal.headers)


def _json(reply: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    body = to_json(reply)
    if b"NaN" in body or b"Infinity" in body:  # Only a parser can tell such a number from a text.
        json.loads(body, parse_constant=_refuse_number)
    return Response(body=body, status=status, headers=headers, content_type="application/json")


def _refuse_number(name: str) -> None:
    raise not_finite()


def _parsed(kinds: Sequence[type[Route]], body: bytes) -> Route:
    """The body as the first route that it fits. pydantic refuses deep nesting and surrogates."""
    errors = []
    for kind in kinds:
        try:
            return kind.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
        except ValidationError as error:
            errors.append(error)
    first = errors[0].errors(include_url=False, include_input=False)[0]
    field = first["loc"] and kinds[0].model_fields.get(str(first["loc"][0]))
    about = (field and field.description) if errors[0].error_count() > 1 else None
    if len(first["loc"]) > 1 and first["type"] == "missing":
        about = f"It lacks `{first['loc'][-1]}`."
    place = f"`{first['loc'][0]}`" if first["loc"] else "The body"
    raise Refusal(422, f"{place} is not valid. {about or first['msg']}")


def _characters(value: Any) -> int:
    if isinstance(value, str | None):
        return len(value or "")
    if isinstance(value, dict) and isinstance(value.get("options"), list):
        # The model reads the question again with each option.
        repeated = len(value["options"]) * _characters(value.get("question"))
        return repeated + _characters([*value.values()])
    return sum(map(_characters, value.values() if isinstance(value, dict) else value))
