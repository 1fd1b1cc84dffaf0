"""The web application: reading requests within limits, and the routes that run no model."""

import asyncio
import hmac
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_type_hints

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse
from prometheus_client.exposition import choose_encoder
from pydantic import ValidationError, create_model
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from alberti.engine import Predictor
from alberti.engine.predictor import Row
from alberti.serving.batcher import INPUT_BYTES, QUEUE_BYTES, SMALL_BYTES, Batcher, Job
from alberti.serving.metrics import Metrics
from alberti.serving.options import ServeOptions
from alberti.serving.page import build_page
from alberti.serving.refusals import Refusal, not_finite, overloaded
from alberti.serving.routes import (
    MOST_OPTIONS,
    ROUTES,
    Answers,
    OpenAIEmbeddings,
    Route,
    is_reranker,
    root_routes,
)
from alberti.tasks import Item
from alberti.tasks.parts.answering import Explainable

CLIENT_LEFT = 499
UPLOAD_SECONDS = 20
LARGE_REPLY = 8  # inputs, past which a reply is made into JSON off the event loop
Error = create_model("Error", error=(str | dict[str, str | None], ...), error_type=(str, ...))


class Service:
    def __init__(self, predictor: Predictor, options: ServeOptions) -> None:
        self.predictor, self.options = predictor, options
        # A folder's path would tell clients of the server's disk.
        self.name = (
            predictor.folder.resolve().name if Path(predictor.name).exists() else predictor.name
        )
        self.metrics = Metrics()
        self.batcher = Batcher(predictor, options.max_queue, self.metrics)
        self._uploading = 0  # bytes of bodies that are still arriving

    @asynccontextmanager
    async def lifespan(self, app: FastAPI) -> AsyncIterator[None]:
        words = self.predictor.tokenizer
        for length in (self.predictor.task.max_length - 2, 8):  # the first runs pay for set-up
            self.predictor.run([Item([words.join([words.unknown] * min(128, length))])])
        self.batcher.start()
        yield
        await asyncio.to_thread(self.batcher.close)

    def check_key(self, request: Request) -> None:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        wanted = self.options.api_key
        if not wanted:
            return
        if scheme.lower() != "bearer" or not key:
            raise Refusal(401, "Give the server's key, in the header `Authorization: Bearer KEY`.")
        if not hmac.compare_digest(key.encode("latin-1"), wanted.encode()):
            raise Refusal(401, "The key is wrong. Give the one that the server was started with.")

    def endpoint(self, *kinds: type[Route]) -> Callable[[Request], Awaitable[Response]]:
        """It answers as the first of these routes whose body it is given."""
        kind = kinds[0]

        async def answer(request: Request) -> Response:
            clock = time.perf_counter()
            try:
                response = await self._answer(kinds, request)
                self.metrics.seconds.labels(kind.path).observe(time.perf_counter() - clock)
            except Refusal as refusal:
                response = refused(request, refusal)
            except ClientDisconnect:
                response = Response(status_code=CLIENT_LEFT)
            self.metrics.requests.labels(kind.path, response.status_code).inc()
            response.headers["x-total-time"] = f"{1000 * (time.perf_counter() - clock):.1f}"
            return response

        return answer

    async def _answer(self, kinds: Sequence[type[Route]], request: Request) -> Response:
        self.check_key(request)
        if not kinds[0].suits(self.predictor):
            raise Refusal(
                424,
                f"{request.url.path} does not suit a {self.predictor.task.name} model. "
                "Use /v1/predict.",
            )
        body = await self._body(request)
        route = _parsed(kinds, body)
        route.check(self.predictor.task)
        answers: list[tuple[dict[str, Any], int]] = []  # each with its depth

        def convert(row: Row) -> Any:
            result = route.convert(self.predictor, row)
            answers.append((route.counted(self.predictor, row, result), row.depth))
            return result

        inputs = self._checked(route)
        size = max(len(body), INPUT_BYTES * len(inputs))
        job = Job(inputs, convert, route.truncates, route.explains, size)
        self.batcher.submit(job)
        done, gone = asyncio.wrap_future(job.future), asyncio.ensure_future(request.receive())
        try:
            await asyncio.wait((done, gone), return_when=asyncio.FIRST_COMPLETED)
            if not done.done():
                raise ClientDisconnect
        finally:
            for waiting in (gone, done, job.future):
                waiting.cancel()
        reply = route.reply(done.result(), self.name, job.tokens)
        text = await asyncio.to_thread(_json, reply) if len(inputs) > LARGE_REPLY else _json(reply)
        self.metrics.inputs.inc(len(inputs))
        for answer, depth in answers:
            self.metrics.count_answer(answer, depth)
        headers = {"x-compute-tokens": str(job.tokens), "x-truncated-inputs": str(job.truncated)}
        return Response(text, headers=headers, media_type="application/json")

    async def _body(self, request: Request) -> bytes:
        limit, declared = self.options.max_body_bytes, request.headers.get("content-length", "0")
        too_large = Refusal(
            413, f"The body is over the limit of {limit:,} bytes. Send less at once."
        )
        if declared.isdecimal() and int(declared) > limit:
            raise too_large
        body = bytearray()
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    self._uploading += len(chunk)
                    if len(body) > limit:
                        raise too_large
                    if len(body) > SMALL_BYTES and self._uploading > limit + 4 * QUEUE_BYTES:
                        raise overloaded()
        except TimeoutError:
            raise Refusal(408, f"The body took over {UPLOAD_SECONDS} seconds to arrive.") from None
        finally:
            self._uploading -= len(body)
        if not body.strip():
            raise Refusal(400, 'The body is empty. Send JSON, such as {"inputs": ["some text"]}.')
        return bytes(body)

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

    def info(self) -> dict[str, Any]:
        predictor, task = self.predictor, self.predictor.task
        numbers = {label: index for index, label in enumerate(task.labels)}
        labels = {"id2label": dict(enumerate(task.labels)), "label2id": numbers}
        if task.head_kind == "pool":
            pooling = task.settings()["pooling"].replace("first", "cls")
            kind: dict[str, Any] = {"embedding": {"pooling": pooling}}
        else:
            kind = {"reranker" if is_reranker(predictor) else "classifier": labels}
        return {
            "model_id": self.name,
            "model_dtype": "int8" if predictor.int8 else "float32",
            "model_type": kind,
            "max_concurrent_requests": self.options.max_queue,
            "max_input_length": task.max_length,
            "max_batch_tokens": predictor.batch_tokens,
            "max_client_batch_size": self.options.max_inputs,
            "auto_truncate": task.truncate,
            "tokenization_workers": 1,
            "version": version("alberti"),
            "task": task.name,
            "head": task.head_kind,
            "texts": task.texts,
            "labels": task.labels,
            "label_column": task.label_column,
            "explains": isinstance(task, Explainable),
            "ignores": list(task.ignores),
            "engine": predictor.engine,
            "kernel": predictor.kernel,
            "passes": len(predictor.config.passes),
            "max_body_bytes": self.options.max_body_bytes,
            "max_characters": self.options.max_characters,
            "max_options": MOST_OPTIONS,
        }


def create_app(service: Service, is_stopping: Callable[[], bool]) -> FastAPI:
    # The usual pages of documentation would load their scripts from other hosts.
    app = FastAPI(
        title="Alberti",
        version=version("alberti"),
        lifespan=service.lifespan,
        docs_url=None,
        redoc_url=None,
    )
    app.add_exception_handler(Refusal, refused)
    app.add_exception_handler(HTTPException, _unrouted)
    answer = get_type_hints(service.predictor.task.answer)["return"]
    results = create_model("Results", results=(list[answer], ...))  # type: ignore[valid-type]
    for kind in ROUTES:
        schema = {"application/json": {"schema": _without_references(kind.model_json_schema())}}
        for path in (kind.path, *kind.aliases):
            app.post(
                path,
                name=kind.__name__,
                description=kind.__doc__,
                openapi_extra={"requestBody": {"required": True, "content": schema}},
                responses={
                    "4XX": {"model": Error},
                    **({200: {"model": results}} if kind is Answers else {}),
                },
            )(service.endpoint(kind))
    # The hub's client posts here.
    app.post("/", include_in_schema=False)(service.endpoint(*root_routes(service.predictor)))
    page = build_page()

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return HTMLResponse(page.html, headers={"content-security-policy": page.policy})

    @app.get("/health")
    async def health() -> dict[str, str]:
        if is_stopping():
            raise Refusal(503, "The server is stopping.")
        return {"status": "ok"}

    @app.get("/info")
    async def info(request: Request) -> dict[str, Any]:
        service.check_key(request)
        return service.info()

    @app.get("/metrics", response_class=Response)
    async def metrics(request: Request) -> Response:
        service.check_key(request)
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(service.metrics.registry), media_type=media_type)

    return app


def refused(request: Request, refusal: Any) -> Response:
    for_openai = request.url.path in (OpenAIEmbeddings.path, *OpenAIEmbeddings.aliases)
    headers = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}}.get(refusal.status)
    body = json.dumps(refusal.body(for_openai=for_openai))
    return Response(body, refusal.status, headers, "application/json")


def _unrouted(request: Request, error: Any) -> Response:
    response = refused(request, Refusal(error.status_code, error.detail))
    if error.status_code == 405:  # Starlette's own header has the methods of only one route.
        routes = [route for route in request.app.routes if route.path == request.url.path]
        response.headers["allow"] = ", ".join(sorted(set().union(*(r.methods for r in routes))))
    return response


def _json(reply: Any) -> str:
    try:
        return json.dumps(reply, allow_nan=False)
    except ValueError:
        raise not_finite() from None


def _parsed(kinds: Sequence[type[Route]], body: bytes) -> Route:
    """The parser itself refuses deep nesting and halves of characters."""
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


def _without_references(schema: dict[str, Any]) -> dict[str, Any]:
    """Inline a schema's definitions, to which references would break inside an OpenAPI document."""
    definitions = schema.pop("$defs", {})

    def inline(node: dict[str, Any]) -> dict[str, Any]:
        name = node.pop("$ref", "").removeprefix("#/$defs/")
        return definitions.get(name, {}) | node

    return json.loads(json.dumps(schema), object_hook=inline)


def _characters(value: Any) -> int:
    if isinstance(value, dict) and isinstance(value.get("options"), list):
        repeated = len(value["options"]) * _characters(value.get("question"))  # read with each
        return repeated + _characters([*value.values()])
    if isinstance(value, dict | list | tuple):
        return sum(map(_characters, value.values() if isinstance(value, dict) else value))
    return len(value or "")
