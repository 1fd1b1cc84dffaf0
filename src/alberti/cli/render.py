"""Results on stdout: tables for a terminal, JSON for a pipe."""

import json
import math
import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, is_dataclass
from typing import Any

Row = Mapping[str, Any]

BARS = 30


def result(
    value: Any,
    as_json: bool,
    counts: Mapping[str, str] | None = None,
    *,
    sideways: bool = False,
    only: Sequence[str] = (),
) -> None:
    """Plain fields go in one table, and each list or mapping of rows in one of its own.

    `counts` gives titles to the fields that are shown as bars. `sideways` suits few, wide rows.
    A terminal shows `only` the named fields, if any are.
    """
    fields = asdict(value) if is_dataclass(value) and not isinstance(value, type) else value
    if as_json or not sys.stdout.isatty():
        return _print_json(fields)
    plain, tables, notes = [], [], []
    for name, item in fields.items():
        if only and name not in only:
            continue
        if name == "summary":
            print(textwrap.fill(_text(item), min(100, shutil.get_terminal_size().columns)))
        elif counts and name in counts:
            tables += [(counts[name], _bars(item))] if item else []
        elif name == "warnings":
            notes = item
        elif (
            isinstance(item, Mapping)
            and item
            and all(isinstance(v, Mapping) for v in item.values())
        ):
            tables.append((name, [{"": key, **row} for key, row in item.items()]))
        elif isinstance(item, Sequence) and item and isinstance(item[0], Mapping):
            tables.append((name, list(item)))
        elif item not in (None, [], (), {}):
            plain.append({"name": name.replace("_", " "), "value": item})
    if plain:
        _print_table(plain, header=False)
    for name, found in tables:
        print(f"\n{name.replace('_', ' ').capitalize()}")
        _print_table(_turned(found) if sideways else found)
    for note in notes:
        print(f"\nWarning: {_text(note)}")
    return None


def _turned(found: Sequence[Row]) -> list[Row]:
    """Each row becomes a column, under its first value."""
    first, *names = found[0]
    return [{first: name, **{row[first]: row[name] for row in found}} for name in names]


def _bars(counts: Mapping[str, int]) -> list[Row]:
    most, total = max(counts.values()), sum(counts.values())
    shown = [*counts.items()][:BARS]
    if rest := total - sum(count for _, count in shown):
        shown.append((f"({len(counts) - BARS:,} more)", rest))
    return [
        {"": name, "count": count, " ": "#" * min(40, math.ceil(40 * count / most))}
        for name, count in shown
    ]


def rows(values: Iterable[Row], as_json: bool) -> None:
    """Each row is printed as it comes."""
    table = not as_json and sys.stdout.isatty()
    for number, row in enumerate(values):
        if not table:
            _print_json(row)
            continue
        if number == 0:
            print("  ".join(f"{name:<20}" for name in row).rstrip())
        print("  ".join(f"{_text(item):<20}" for item in row.values()).rstrip(), flush=True)


def _print_json(value: Any) -> None:
    utf8 = (sys.stdout.encoding or "").lower().replace("-", "") == "utf8"
    print(json.dumps(value, ensure_ascii=not utf8, default=_plain), flush=True)


def _plain(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value.item()


def _print_table(found: Sequence[Row], header: bool = True) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, show_header=header, pad_edge=False)
    for name, item in found[0].items():
        numeric = header and isinstance(item, int | float)
        table.add_column(Text(name), justify="right" if numeric else "left", overflow="fold")
    for row in found:
        table.add_row(*(Text(_text(item)) for item in row.values()))  # never read as markup
    Console().print(table)


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {_text(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return "; ".join(map(_text, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,.{0 if isinstance(value, int) else 3 if abs(value) < 10 else 1}f}"
    # Control characters in a user's text must not drive the terminal.
    text = "-" if value is None else str(value)
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
