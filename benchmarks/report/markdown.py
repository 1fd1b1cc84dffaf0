"""Tables, and the numbers in them. A figure that was not measured is None, and shows as nothing."""

import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

MODES = {"bulk": "In bulk", "single": "One at a time"}
WIDTH = 140  # of a paragraph's lines


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Without the columns that have no figure."""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    titles, *body = ("| " + " | ".join(row) + " |" for row in zip(*columns, strict=True))
    return "\n".join([titles, "|---" * len(columns) + "|", *body])


def paragraph(text: str, **indents: str) -> str:
    return textwrap.fill(text, WIDTH, break_on_hyphens=False, **indents)


def bullets(*texts: str) -> str:
    return "\n".join(paragraph(text, initial_indent="- ", subsequent_indent="  ") for text in texts)


def points(fraction: float | None) -> str:
    return "" if fraction is None else f"{100 * fraction:.1f}"


def percent(fraction: float) -> str:
    return f"{fraction:.0%}"


def number(value: float | None, decimals: int | None = None) -> str:
    """Unless it is told otherwise, a value under 10 has one decimal, and a larger one has none."""
    if value is None:
        return ""
    return f"{value:,.{int(value < 9.95) if decimals is None else decimals}f}"


def span(values: Sequence[float], shown: Callable[[float], str] = number) -> str:
    """The lowest to the highest, or one number if they show alike."""
    return " to ".join(dict.fromkeys(map(shown, (min(values), max(values)))))


def with_interval(figures: Mapping[str, Any]) -> str:
    low, high = map(points, figures["interval"])
    return f"{points(figures['score'])} ({low} to {high})"


def best_rival(figures: Mapping[str, Any]) -> str:
    name = max(figures["rivals"], key=figures["rivals"].get)
    return f"{points(figures['rivals'][name])}, {name}"


def ratios(speeds: Mapping[str, Any], name: str, peer: str) -> dict[str, float]:
    """A runtime's speed in each mode as a multiple of its peer's, or `{}` if it was not timed."""
    return {mode: speeds[name][mode] / speeds[peer][mode] for mode in MODES if name in speeds}


def in_both_modes(speeds: Mapping[str, float]) -> list[str]:
    return [number(speeds.get(mode)) for mode in MODES]
