"""Keyword arguments and TOML tables, checked against the dataclasses that they fill."""

import difflib
import os
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, get_args, get_origin, get_type_hints

from alberti.errors import UsageError


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def build(kinds: Sequence[type], given: Mapping[str, Any]) -> list[Any]:
    """One instance of each dataclass."""
    values = checked(kinds, given)
    return [
        kind(**{f.name: values[f.name] for f in fields(kind) if f.name in values}) for kind in kinds
    ]


def checked(kinds: Sequence[type], given: Mapping[str, Any], place: str = "") -> dict[str, Any]:
    """Values by field name, without those that are None. An unknown key is an error."""
    hints = {name: hint for kind in kinds for name, hint in get_type_hints(kind).items()}
    values = {}
    for key, value in given.items():
        name = key.replace("-", "_")
        name = f"{name}s" if name == "text_column" else name
        if name not in hints:
            close = difflib.get_close_matches(name, hints, n=1)
            remedy = f"Did you mean {close[0]}?" if close else f"Known: {', '.join(hints)}."
            raise UsageError(f"Unknown setting {key!r}{place}. {remedy}")
        if value is not None:
            values[name] = _typed(value, hints[name], f"The setting {key}{place}")
    return values


def _typed(value: Any, hint: Any, subject: str) -> Any:
    if get_origin(hint) is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(_typed(item, get_args(hint)[0], subject) for item in items)
    kinds = get_args(hint) or (hint,)
    value = value.item() if getattr(value, "ndim", None) == 0 else value  # NumPy's numbers
    if type(value) in kinds:
        return value
    if float in kinds and type(value) is int:
        return float(value)
    if str in kinds and isinstance(value, os.PathLike | int | float) and type(value) is not bool:
        return str(value)
    raise UsageError(f"{subject} must be of type {kinds[0].__name__}, not {value!r}.")
