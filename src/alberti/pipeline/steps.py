"""The results of a run's finished steps, one file each, so that `--resume` repeats none.

A result is made of dataclasses, containers, arrays and tokenizers. It is stored as JSON beside its
arrays, and rebuilt by the type that its function is declared to return. No pickle is written.
"""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
import tokenizers

from alberti.checkpoint import Weights
from alberti.checkpoint.weights import read_tensors, write_tensors
from alberti.checkpoint.work_folder import remove_stage
from alberti.files import atomic_file
from alberti.text import Tokenizer
from alberti.text.specials import Template

T = TypeVar("T")

JSON, TENSOR = "json", "__tensor__"


@dataclass(frozen=True)
class Steps:
    folder: Path
    prefix: str = ""

    def has(self, name: str) -> bool:
        return self._path(name).is_file()

    def read(self, name: str, hint: Any = Any) -> Any:
        tensors = read_tensors(self._path(name))

        def with_arrays(entry: dict[str, Any]) -> Any:
            return tensors[entry[TENSOR]] if TENSOR in entry else entry

        return _rebuilt(json.loads(tensors[JSON].tobytes(), object_hook=with_arrays), hint)

    def write(self, name: str, result: T) -> T:
        """Store and return a step's result, and remove the checkpoint that its training left."""
        tensors: Weights = {}
        text = json.dumps(result, default=lambda value: _plain(value, tensors))
        with atomic_file(self._path(name)) as partial:
            write_tensors(tensors | {JSON: np.frombuffer(text.encode(), np.int8)}, partial)
        remove_stage(self.folder / name)
        return result

    def cached(self, name: str, function: Callable[..., T], *arguments: Any) -> T:
        """The step's stored result, or else that of calling the function, which is then stored."""
        if self.has(name):
            return self.read(name, returned_type(function))
        return self.write(name, function(*arguments))

    def _path(self, name: str) -> Path:
        return self.folder / f"{self.prefix}{name}.step"


def returned_type(function: Callable[..., Any]) -> Any:
    return get_type_hints(function).get("return", Any)


def _plain(value: Any, tensors: Weights) -> Any:
    """Convert a value that JSON cannot hold. Arrays are moved to `tensors`."""
    if isinstance(value, np.ndarray):
        tensors[key := str(len(tensors))] = np.require(value, requirements="C")
        return {TENSOR: key}
    if isinstance(value, Tokenizer):
        return [value.serialised(), value.settings, asdict(value.template)]
    if isinstance(value, set):
        return sorted(value)
    if isinstance(value, Path):
        return str(value)
    return vars(value) if is_dataclass(value) else value.item()


def _rebuilt(value: Any, hint: Any) -> Any:
    container, inner = get_origin(hint), get_args(hint)
    if value is None or container is dict:
        return value
    if container is UnionType:  # a type or None
        return _rebuilt(value, inner[0])
    if container and isinstance(value, list):  # all items have one type
        items = [_rebuilt(item, inner[0]) for item in value]
        return container(items) if container in (tuple, set) else items
    if hint is Tokenizer:
        text, settings, template = value
        return Tokenizer(tokenizers.Tokenizer.from_str(text), settings, Template(**template))
    if is_dataclass(hint) and isinstance(hint, type):
        hints = get_type_hints(hint)
        return hint(**{name: _rebuilt(item, hints[name]) for name, item in value.items()})
    if hasattr(hint, "_fields"):  # a named tuple
        return hint(*value)
    return Path(value) if hint is Path else value
