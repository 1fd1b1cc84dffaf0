"""Which engine runs a model. Each is imported only once it is chosen, as importing takes time."""

import logging
import os
from importlib import import_module

import numpy as np

from alberti.checkpoint import Weights
from alberti.config import Config, Head
from alberti.engine.exits import ExitRule
from alberti.engine.interface import Engine, Observer, Unsupported
from alberti.errors import UsageError
from alberti.tasks import Task
from alberti.text import Tokenizer

log = logging.getLogger("alberti")

ENGINES = ("auto", "native", "onnx")
KERNEL_VARIABLE = "ALBERTI_KERNEL"


def choose_device(name: str, *, int8: bool) -> str:
    """Resolve `--device`. `auto` keeps int8 on the CPU, as CUDA has no kernel for our products."""
    if name == "cpu" or (name == "auto" and int8):
        return "cpu"
    from alberti.engine.onnx.builder import available_device

    device = available_device(name)
    if int8:
        log.warning(
            "int8 products cannot run on CUDA, so each one is copied to the CPU and back. Use "
            "--device cpu for this model, or run its fp32 original on CUDA."
        )
    return device


def start_engine(
    config: Config,
    head: Head,
    weights: Weights,
    rule: ExitRule,
    *,
    threads: int,
    engine: str = "auto",
    device: str = "cpu",
    observer: Observer | None = None,
    task: tuple[Task, Tokenizer] | None = None,
) -> Engine:
    """Start an engine. `auto` is the native one if it can run the model fast, or else ONNX's.

    An `observer` is shown the input of every matrix product in the blocks. With the `task`, the
    native engine can read texts too.
    """
    if engine not in ENGINES:
        raise UsageError(f"--engine is auto, native or onnx, not {engine!r}.")
    if engine == "native" and (reason := why_not_built()):
        raise UsageError(f"{reason} Or use --engine onnx.")
    model = config, head, weights, rule
    if engine != "onnx":
        try:
            check_supported(config, weights, device, observer)
            if engine == "native" or not why_not_default():
                from alberti.engine.native.engine import NativeEngine

                return NativeEngine(*model, threads=threads, kernel=choose_kernel(), task=task)
        except Unsupported as error:
            if engine == "native":
                message = f"The native engine cannot run {error}. Use --engine auto or onnx."
                raise UsageError(message) from None

    from alberti.engine.onnx.scheduler import ScheduledEngine

    return ScheduledEngine(*model, threads=threads, device=device, observer=observer)


def why_not_built() -> str | None:
    """Why this installation has no native engine, with the remedy; or None if it has one."""
    try:
        import_module("alberti.engine.native._core")
    except ImportError:
        return (
            "The native engine, which runs int8 faster, was not built when Alberti was installed. "
            "It needs Python's headers, and GCC 11 or Clang 12 or later, or on Windows the package "
            "ziglang. Install those, and then Alberti again."
        )
    return None


def why_not_default() -> str | None:
    """Why `auto` gives even int8 on this CPU to ONNX Runtime; or None if it does not."""
    if reason := why_not_built():
        return reason
    if choose_kernel() == "plain" and not os.environ.get(KERNEL_VARIABLE):
        return "The native engine has no fast kernel for this processor."
    return None


def supported_kernels() -> list[str]:
    """The native engine's kernels that this processor can run, fastest first."""
    from alberti.engine.native import _core

    return _core.kernels()


def choose_kernel() -> str:
    """The kernel that ALBERTI_KERNEL names, or else the fastest on this processor."""
    supported, named = supported_kernels(), os.environ.get(KERNEL_VARIABLE)
    if named and named not in supported:
        raise UsageError(
            f"{KERNEL_VARIABLE} is {named!r}, but this processor runs only {', '.join(supported)}. "
            "Name one of those, or unset it."
        )
    return named or supported[0]


def check_supported(
    config: Config, weights: Weights, device: str = "cpu", observer: Observer | None = None
) -> None:
    """Raises `Unsupported` unless the native engine can run the model."""
    if device != "cpu":
        raise Unsupported(f"on {device}")
    if observer:
        raise Unsupported("a calibration")
    if config.pattern != "full":
        raise Unsupported(f"{config.pattern} attention")
    blocks = (array for name, array in weights.items() if name.startswith(("attention.", "ffn.")))
    if not any(array.dtype == np.int8 for array in blocks):
        raise Unsupported("an fp32 model, until `alberti quantize` has made it int8")
