"""An option is a field of a dataclass. Keywords and TOML tables are checked against those."""

import difflib
import logging
import math
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, get_args, get_origin, get_type_hints

from alberti.errors import UsageError

log = logging.getLogger("alberti")

Rule = tuple[Callable[[Any], bool], str]  # a test of a value, and what it allows in words

ANYTHING: Rule = (lambda value: True, "any value")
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
    """A dataclass whose fields are checked against the rules of their `setting`s."""

    def __post_init__(self) -> None:
        for entry in fields(self):
            value = getattr(self, entry.name)
            is_allowed, wanted = entry.metadata["rule"] or ANYTHING
            if value is not None and not is_allowed(value):
                raise UsageError(f"{flag(entry.name)} must be {wanted}, not {value!r}.")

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


def changed(options: Any, among: Collection[str]) -> list[str]:
    """Those of these fields that a dataclass has, and that are not at their defaults."""
    named = (entry for entry in fields(options) if entry.name in among)
    return [entry.name for entry in named if getattr(options, entry.name) != entry.default]


def warn_of_unused(names: Iterable[str], subject: str) -> None:
    """No setting is ignored in silence. Each task and format lists those that it cannot use."""
    for name in names:
        log.warning(f"{flag(name)} does not apply to {subject}, and was not used.")


def name_list(given: str | Sequence[str]) -> tuple[str, ...]:
    """The names of `--label-names`. A name's place is its number, so none may be passed over."""
    parts = [given] if isinstance(given, str) else [*map(str, given)]
    names = tuple(map(str.strip, parts[0].split(",") if len(parts) == 1 else parts))
    if "" in names:
        problem = f"no name for the number {names.index('')}"
    elif repeated := [name for name, count in Counter(names).items() if count > 1]:
        problem = f"{repeated[0]!r} more than once"
    elif len(names) == 1:
        problem = "only one name"
    else:
        return names
    raise UsageError(
        f"--label-names has {problem}. Give each number from 0 a name of its own, even if no row "
        "has it, with commas between them. If names hold commas, repeat the option for each."
    )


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
