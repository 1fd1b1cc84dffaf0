"""What the server says of itself, at `/info` and `/openapi.json`."""

from importlib.metadata import version
from typing import Any, get_type_hints

from pydantic import create_model
from pydantic.json_schema import models_json_schema

from alberti.engine import Predictor
from alberti.serving.options import ServeOptions
from alberti.serving.routes import ROUTES
from alberti.serving.routes.answers import MOST_OPTIONS, Answers
from alberti.serving.routes.scores import is_reranker
from alberti.tasks.parts.answering import Explainable

Error = create_model("Error", error=(str | dict[str, str | None], ...), error_type=(str, ...))


def info(predictor: Predictor, name: str, options: ServeOptions) -> dict[str, Any]:
    task = predictor.task
    numbers = {label: index for index, label in enumerate(task.labels)}
    labels = {"id2label": dict(enumerate(task.labels)), "label2id": numbers}
    if task.head_kind == "pool":
        pooling = task.settings()["pooling"].replace("first", "cls")
        kind: dict[str, Any] = {"embedding": {"pooling": pooling}}
    else:
        kind = {"reranker" if is_reranker(predictor) else "classifier": labels}
    return {
        "model_id": name,
        "model_dtype": "int8" if predictor.int8 else "float32",
        "model_type": kind,
        "max_concurrent_requests": options.max_queue,
        "max_input_length": task.max_length,
        "max_batch_tokens": predictor.batch_tokens,
        "max_client_batch_size": options.max_inputs,
        "auto_truncate": task.truncate,
        "tokenization_workers": 1,
        "version": version("alberti"),
        "task": task.name,
        "head": task.head_kind,
        "texts": task.texts,
        "labels": task.labels,
        "label_column": task.label_column,
        "min_score": task.min_score,
        "min_scores": dict(zip(task.labels, task.min_scores, strict=False)),
        "explains": isinstance(task, Explainable),
        "ignores": list(task.ignores),
        "engine": predictor.engine,
        "kernel": predictor.kernel,
        "passes": len(predictor.config.passes),
        "max_body_bytes": options.max_body_bytes,
        "max_characters": options.max_characters,
        "max_options": MOST_OPTIONS,
    }


def openapi(predictor: Predictor) -> dict[str, Any]:
    answer = get_type_hints(predictor.task.answer)["return"]
    results = create_model("Results", results=(list[answer], ...))  # type: ignore[valid-type]
    models = [(model, "validation") for model in (*ROUTES, results, Error)]
    schemas = models_json_schema(models, ref_template="#/components/schemas/{model}")[1]["$defs"]  # type: ignore[arg-type]

    def content(model: str | None) -> dict[str, Any]:
        schema = {"$ref": f"#/components/schemas/{model}"} if model else {}
        return {"content": {"application/json": {"schema": schema}}}

    def operation(name: str, path: str, method: str, reply: dict[str, Any]) -> dict[str, Any]:
        responses = {
            "200": {"description": "Successful Response", **reply},
            "4XX": {"description": "Client Error", **content("Error")},
        }
        identifier = f"{name}{path.replace('/', '_')}_{method}"
        return {"summary": name, "operationId": identifier, "responses": responses}

    paths = {}
    for kind in ROUTES:
        body = {"application/json": {"schema": schemas.pop(kind.__name__)}}
        own = {"description": kind.__doc__, "requestBody": {"required": True, "content": body}}
        reply = content("Results" if kind is Answers else None)
        for path in (kind.path, *kind.aliases):
            paths[path] = {"post": operation(kind.__name__, path, "post", reply) | own}
    for name, reply in {"health": content(None), "info": content(None), "metrics": {}}.items():
        paths[f"/{name}"] = {"get": operation(name, f"/{name}", "get", reply)}
    about = {"title": "Alberti", "version": version("alberti")}
    return {"openapi": "3.1.0", "info": about, "paths": paths, "components": {"schemas": schemas}}
