"""The web application: which route answers a request, and the routes that run no model."""

import hmac
import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from aiohttp.web import BaseRequest, Response
from prometheus_client.exposition import choose_encoder
from pydantic_core import to_json

from alberti.engine import Predictor
from alberti.serving import description
from alberti.serving.batcher import Batcher
from alberti.serving.job import Job
from alberti.serving.metrics import Metrics
from alberti.serving.options import ServeOptions
from alberti.serving.page import build_page
from alberti.serving.refusals import Refusal, not_finite, refusal_for
from alberti.serving.routes import ROUTES, parse_body, root_routes
from alberti.serving.routes.base import ReplyContext, Route
from alberti.serving.routes.embeddings import OpenAIEmbeddings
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
        self._posts = {path: [kind] for kind in ROUTES for path in (kind.path, *kind.aliases)}
        self._posts["/"] = root_routes(predictor)  # The hub's client posts here.
        self._gets = {
            "/": self._home,
            "/health": self._health,
            "/info": self._info,
            "/metrics": self._metrics,
            "/openapi.json": self._openapi,
        }

    def warm_up(self) -> None:
        """Run a long text and a short one, since the engine allocates on its first runs."""
        tokenizer = self.predictor.tokenizer
        for length in (min(128, self.predictor.task.max_length - 2), 8):
            self.predictor.run([Item([tokenizer.join([tokenizer.unknown] * length)])])

    async def respond(self, request: BaseRequest) -> Response:
        try:
            response = await self._dispatch(request)
        except Exception as error:
            response = _refused(request, error)
        if self.is_stopping:
            response.force_close()
        return response

    async def _dispatch(self, request: BaseRequest) -> Response:
        """aiohttp's router is not used, since it invites a body before we can refuse it."""
        path = request.path.rstrip("/") or "/"
        if request.method == "POST" and path in self._posts:
            return await self._post(self._posts[path], request)
        if request.method == "GET" and path in self._gets:
            return self._gets[path](request)
        methods = {"GET": self._gets.keys(), "POST": self._posts.keys()}
        if allowed := ", ".join(name for name, paths in methods.items() if path in paths):
            raise Refusal(405, "Method Not Allowed", {"allow": allowed})
        raise Refusal(404, "Not Found")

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
        route = parse_body(kinds, body)
        route.check(self.predictor)
        job = Job(self.predictor, route, route.checked_inputs(self.options), len(body))
        await self.batcher.run(job)
        headers = {"x-compute-tokens": str(job.tokens), "x-truncated-inputs": str(job.truncated)}
        reply = route.reply(job.results, ReplyContext(task, self.name, job.tokens))
        response = _json(reply, 200, headers)
        self.metrics.inputs.inc(len(job.answers))
        for answer in job.answers:
            self.metrics.count_answer(answer)
        return response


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
