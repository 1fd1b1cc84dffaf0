"""A command's result: its plain fields in one table, and each list of rows in one of its own."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.text import Text

from alberti.cli.render.table import GAP, print_prose, print_table, wrap
from alberti.cli.render.values import cell, display_text, is_number

Record = Mapping[str, Any]

MOST_BARS = 30
LONGEST_BAR, SHORTEST_BAR = 40, 10  # for the greatest count
LONGEST_TEXT = 120  # cells of a user's text in a table


def print_result(fields: Record, counts: Mapping[str, str], *, sideways: bool) -> None:
    console = Console()
    apart = ("summary", "warnings", *counts)
    for paragraph in fields.get("summary", "").splitlines():
        print_prose(console, cell(paragraph))
    _print_fields(console, {k: v for k, v in fields.items() if k not in apart}, sideways)
    for name, title in counts.items():
        if fields.get(name):
            print_title(console, title)
            _print_bars(console, fields[name])
    for warning in fields.get("warnings", ()):
        console.line()
        print_prose(console, Text.assemble(("Warning:", "bold yellow"), " ", cell(warning)))


def _print_fields(console: Console, fields: Record, sideways: bool) -> None:
    """A mapping that holds tables or intervals of its own is a section, and is laid out alike."""
    plain, later = [], {}
    for name, item in fields.items():
        if _records(item) or _is_section(item):
            later[name] = item
        elif item not in (None, [], (), {}):
            plain.append([cell(spaced(name)), _field_cell(name, item)])
    if plain:
        print_table(console, plain)
    for name, item in later.items():
        print_title(console, spaced(name).capitalize())
        if records := _records(item):
            print_records(console, _transposed(records) if sideways else records)
        else:
            _print_fields(console, item, sideways)


def _records(item: Any) -> list[Record]:
    """The rows of a list or a mapping of records, or none if it is something else."""
    if isinstance(item, Mapping) and all(isinstance(row, Mapping) for row in item.values()):
        return [{"": key, **row} for key, row in item.items()]
    if isinstance(item, list | tuple) and all(isinstance(row, Mapping) for row in item):
        return list(item)
    return []


def _is_section(item: Any) -> bool:
    return isinstance(item, Mapping) and len(item) > 1


def print_records(console: Console, records: Sequence[Record]) -> None:
    names = list(dict.fromkeys(name for record in records for name in record))
    rows = [[_field_cell(name, record.get(name)) for name in names] for record in records]
    numeric = [n for n, name in enumerate(names) if any(is_number(r.get(name)) for r in records)]
    print_table(console, rows, [display_text(spaced(name)) for name in names], numeric)


def _transposed(records: Sequence[Record]) -> list[Record]:
    """Each row becomes a column, under its first value."""
    first, *names = records[0]
    return [{"": spaced(name), **{row[first]: row[name] for row in records}} for name in names]


def _print_bars(console: Console, counts: Mapping[str, int]) -> None:
    shown = [*counts.items()][:MOST_BARS]
    rows = [[cell(name), cell(count)] for name, count in shown]
    if rest := [*counts.values()][MOST_BARS:]:
        rows.append([cell(f"({len(rest):,} more)"), cell(sum(rest))])
    used = sum(max(text.cell_len for text in column) + GAP for column in zip(*rows, strict=True))
    longest = max(SHORTEST_BAR, min(LONGEST_BAR, console.width - used))
    most = max(count for _, count in shown)
    bars = [Text("#" * math.ceil(longest * count / most)) for _, count in shown] + [Text()]
    print_table(console, [[*row, bar] for row, bar in zip(rows, bars, strict=False)], numeric=[1])


def print_title(console: Console, title: str) -> None:
    console.line()
    print_prose(console, cell(title, "bold underline"))


def _field_cell(name: str, item: Any) -> Text:
    if name.endswith("interval") and item:
        return Text(" to ".join(map(display_text, item)))
    if name in ("text", "pair") and isinstance(item, str):
        start, *rest = wrap(cell(item[: 2 * LONGEST_TEXT]), LONGEST_TEXT)
        return start + "…" if rest else start
    return cell(item)


def spaced(name: str) -> str:
    return name.replace("_", " ")
