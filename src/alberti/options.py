"""An option is a field of a dataclass. Keywords and TOML tables are checked against those."""

import difflib
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, get_args, get_origin, get_type_hints

from alberti.errors import UsageError

Rule = tuple[Callable[[Any], bool], str]

POSITIVE: Rule = (lambda value: 0 < value < math.inf, "more than 0")
NATURAL: Rule = (lambda value: 0 <= value < 2**32, "from 0 to 4,294,967,295")
FRACTION: Rule = (lambda value: 0 <= value < 1, "at least 0 and under 1")
FACTOR: Rule = (lambda value: 0 < value <= 1, "more than 0 and at most 1")
SHARE: Rule = (lambda value: 0 <= value <= 1, "from 0 to 1")
AMOUNT: Rule = (lambda value: 0 <= value < math.inf, "at least 0")


def one_of(*choices: str) -> Rule:
    return choices.__contains__, f"one of {', '.join(choices)}"


def setting(
    default: Any,
    group: str,
    text: str,
    rule: Rule | None = None,
    *,
    incidental: bool = False,
    spelling: str | None = None,
) -> Any:
    """Declare an option, for Python, the command line and TOML files at once.

    `group` and `text` are for `--help`. An `incidental` option changes how a run is carried out,
    but not what it learns. `spelling` is the flag, where that does not follow from the name.
    """
    about = {"group": group, "help": text, "rule": rule}
    return field(default=default, metadata=about | {"incidental": incidental, "flag": spelling})


@dataclass(frozen=True)
class Checked:
    """Holds each field to the rule of its `setting`."""

    def __post_init__(self) -> None:
        for entry in fields(self):
            value, rule = getattr(self, entry.name), entry.metadata["rule"]
            if value is not None and rule and not rule[0](value):
                raise UsageError(f"{flag(entry.name)} must be {rule[1]}, not {value!r}.")

    def identity(self) -> dict[str, Any]:
        """The values that a resumed run must share with the run that it continues."""
        decisive = (entry.name for entry in fields(self) if not entry.metadata["incidental"])
        return {name: getattr(self, name) for name in decisive}


def option_names(*kinds: type) -> set[str]:
    return {entry.name for kind in kinds for entry in fields(kind)}


def incidental_names(*kinds: type) -> set[str]:
    return {entry.name for kind in kinds for entry in fields(kind) if entry.metadata["incidental"]}


def split_off(kind: type, given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values that belong to this dataclass, and the others."""
    names = option_names(kind)
    own = {key: value for key, value in given.items() if _field_name(key) in names}
    return own, {key: value for key, value in given.items() if key not in own}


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
        if (name := _field_name(key)) not in hints:
            close = difflib.get_close_matches(name, hints, n=1)
            remedy = f"Did you mean {close[0]}?" if close else f"Known: {', '.join(hints)}."
            raise UsageError(f"Unknown setting {key!r}{place}. {remedy}")
        if value is not None:
            values[name] = _typed(value, hints[name], f"The setting {key}{place}")
    return values


def _field_name(key: str) -> str:
    name = key.replace("-", "_")
    return "text_columns" if name == "text_column" else name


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
