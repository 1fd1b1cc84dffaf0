"""`alberti.serve`."""

import sys
from typing import Any

from alberti.api.options import ModelOrPredictor, split_options
from alberti.engine.options import LoadOptions
from alberti.errors import require
from alberti.messages import shown
from alberti.options import build, split_off
from alberti.serving.options import ServeOptions


def serve(model: ModelOrPredictor, **options: Any) -> None:
    """Answer over HTTP until Ctrl-C or SIGTERM, and then finish the open requests.

    `options` are those of `load`, and `host=`, `port=`, `api_key=` and the limits.
    """
    loading, others = split_off(LoadOptions, options)
    [own] = build([ServeOptions], others)
    for module in ("aiohttp", "prometheus_client", "pydantic"):
        require(module, "serve")
    if sys.platform != "win32":
        require("uvloop", "serve")
    from alberti.serving.server import Server

    predictor, _ = split_options(model, loading)
    with shown():
        Server(predictor, own).run_until_stopped()
