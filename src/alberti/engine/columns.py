"""The columns that answers add to a table: their names, and their types in Arrow."""

from collections.abc import Sequence
from dataclasses import is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from alberti.errors import require
from alberti.tasks import Answer


def answer_names(fields: Sequence[str], header: Sequence[str]) -> list[str]:
    """The names of the answer columns. If one clashes with the `header`, all get a prefix."""
    taken = {name.strip().casefold() for name in header}
    prefix = "predicted_" if taken.intersection(fields) else ""
    return [prefix + name for name in fields]


def answer_schema(answer: Answer) -> Any:
    """The Arrow schema of an answer, from its type hints, so that empty columns have types too."""
    arrow = require("pyarrow", "tables")
    scalars = {str: arrow.string(), int: arrow.int64(), float: arrow.float64()}

    def arrow_type(hint: Any) -> Any:
        if get_origin(hint) is UnionType:  # with None
            return arrow_type(get_args(hint)[0])
        if get_origin(hint) in (list, tuple):
            return arrow.list_(arrow_type(get_args(hint)[0]))
        if is_dataclass(hint):
            return arrow.struct({name: arrow_type(h) for name, h in get_type_hints(hint).items()})
        return arrow.bool_() if hint is bool else scalars[hint]

    hints = get_type_hints(type(answer))
    return arrow.schema({name: arrow_type(hints[name]) for name in answer.to_dict()})
