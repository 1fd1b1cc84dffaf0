"""`alberti.serve`."""

from typing import Any

from alberti.api.messages import shown
from alberti.api.options import LOADING, ModelOrPredictor, split_options
from alberti.errors import require
from alberti.options import build
from alberti.serving.options import ServeOptions


def serve(model: ModelOrPredictor, **options: Any) -> None:
    """Answer over HTTP until Ctrl-C or SIGTERM, and then finish the open requests.

    `options` are those of `load`, and `host=`, `port=`, `api_key=` and the limits.
    """
    [own] = build([ServeOptions], {k: v for k, v in options.items() if k not in LOADING})
    for module in ("fastapi", "uvicorn", "prometheus_client"):
        require(module, "serve")
    from alberti.serving.server import Server

    predictor, _ = split_options(model, {k: v for k, v in options.items() if k in LOADING})
    with shown():
        Server(predictor, own).run_until_stopped()
