"""From a labelled file to a small, fast, verified model.

The names below, `alberti.nn` and `alberti.sklearn` are the public interface. Each is imported on
first use, so that prediction never loads torch.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from alberti.errors import AlbertiError, CheckFailed, DataError, ModelError, UsageError

if TYPE_CHECKING:
    from alberti.api.bench import bench
    from alberti.api.build import build
    from alberti.api.calibrate import calibrate
    from alberti.api.compress import compress, distill
    from alberti.api.evaluate import evaluate
    from alberti.api.export import export
    from alberti.api.fit import fit
    from alberti.api.info import info
    from alberti.api.inspect import inspect, inspect_rows
    from alberti.api.predict import load, predict, predict_frame, predict_to_file
    from alberti.api.pretrain import pretrain
    from alberti.api.quantize import quantize
    from alberti.api.serve import serve
    from alberti.api.suggest import suggest
    from alberti.engine import Predictor
    from alberti.studies.ablate import ablate

# ONNX Runtime and the hub's client read these once, as they are imported. Every module of ours that
# imports either runs after this one. A value that the user has set is left alone.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"
__all__ = [
    "AlbertiError",
    "CheckFailed",
    "DataError",
    "ModelError",
    "Predictor",
    "UsageError",
    "ablate",
    "bench",
    "build",
    "calibrate",
    "compress",
    "distill",
    "evaluate",
    "export",
    "fit",
    "info",
    "inspect",
    "inspect_rows",
    "load",
    "predict",
    "predict_frame",
    "predict_to_file",
    "pretrain",
    "quantize",
    "serve",
    "suggest",
]

_HOMES = {
    "Predictor": "engine",
    "ablate": "studies.ablate",
    "load": "api.predict",
    "predict_frame": "api.predict",
    "predict_to_file": "api.predict",
    "inspect_rows": "api.inspect",
    "distill": "api.compress",
}


def __getattr__(name: str) -> Any:
    if name in ("nn", "sklearn"):
        return importlib.import_module(f"alberti.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'alberti' has no attribute {name!r}")
    return getattr(importlib.import_module(f"alberti.{_HOMES.get(name, f'api.{name}')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "nn", "sklearn"]
