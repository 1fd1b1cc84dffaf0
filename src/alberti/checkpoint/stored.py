"""Values from a model's JSON files, held to the annotations of the fields that they fill."""

import json
import math
from collections.abc import Mapping
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from alberti.errors import UsageError

Record = TypeVar("Record")

TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a finite number",
    str: "a string",
    tuple: "a list",
    dict: "an object",
}
_hints = cache(get_type_hints)


def built(kind: type[Record], values: Mapping[str, Any]) -> Record:
    """An instance of the dataclass, which checks the values' ranges itself."""
    hints = _hints(kind)  # type: ignore[arg-type]
    if unknown := values.keys() - hints.keys():
        raise UsageError(f"There is no setting {min(unknown)!r}.")
    return kind(**{name: typed(value, hints[name], name) for name, value in values.items()})


def typed(value: Any, hint: Any, name: str) -> Any:
    """The value, with tuples for its lists. Nothing else is converted: "false" is no boolean."""
    kind, parts = get_origin(hint) or hint, get_args(hint)
    if kind is UnionType:  # of one type and None
        return None if value is None else typed(value, parts[0], name)
    if kind is Any or (kind is Literal and value in parts):
        return value
    if kind is tuple and isinstance(value, list | tuple):
        return tuple(typed(item, parts[0], f"each of {name}") for item in value)
    if kind is dict and isinstance(value, dict):
        return {key: typed(item, parts[1], f"{name}.{key}") for key, item in value.items()}
    if hasattr(kind, "_fields") and isinstance(value, list | tuple):  # a named tuple
        return built(kind, dict(zip(kind._fields, value, strict=True)))
    if kind is float and isinstance(value, int | float) and type(value) is not bool:
        if abs(value) < math.inf:
            return value
    elif type(value) is kind or (kind is str and isinstance(value, str)):
        return value
    wanted = TYPE_NAMES.get(kind) or " or ".join(map(str, parts)) or "a list"
    raise UsageError(f"{name} must be {wanted}, not {json.dumps(value, default=str):.60}.")
