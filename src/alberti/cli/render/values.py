"""One value, as a person reads it."""

from collections.abc import Mapping
from typing import Any

from rich.text import Text

from alberti.terminal import printable

MOST_ITEMS = 30  # of a list that is shown in one cell


def cell(value: Any, style: str = "") -> Text:
    """Rich never reads a `Text` as markup."""
    return Text(display_text(value), style)


def display_text(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(" ".join(map(display_text, entry)) for entry in value.items())
    if isinstance(value, list | tuple):
        items = [*map(display_text, value[:MOST_ITEMS])]
        if len(value) > MOST_ITEMS:
            items.append(f"and {len(value) - MOST_ITEMS:,} more")
        return ("; " if any("," in item for item in items) else ", ").join(items)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.{3 if abs(value) < 10 else 1}f}"
    return "-" if value is None else printable(str(value))


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
