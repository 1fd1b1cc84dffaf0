"""The `config.json` beside an exported graph, from which other runtimes choose their pipeline."""

from dataclasses import replace
from typing import Any

from alberti.checkpoint.foreign import render_fields
from alberti.config import Config
from alberti.tasks import Task


def runtime_config(config: Config, task: Task, pad: int) -> dict[str, Any]:
    """The fields of transformers, as Optimum and transformers.js read them.

    They take the family and the labels from these, and the network from the graph. So a model
    that transformers could not compute, such as one with exits, still goes by its family's name.
    """
    if config.family == "albert" and task.head_kind == "token":
        config = replace(config, family="bert")  # transformers.js has no ALBERT that tags.
    fields = render_fields(config, task.head(config), task.settings(), pad)
    return fields | {"transformers.js_config": {"dtype": "fp32"}}  # which means "model.onnx"
