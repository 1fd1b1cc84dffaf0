"""Find the table in a grid of cells: under any title, with or without a header."""

import itertools
import re
import statistics
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

from alberti.data.columns import names
from alberti.data.columns.profile import Profile, count_words
from alberti.data.limits import TOP
from alberti.data.options import Request
from alberti.data.table import SHOWN_ROWS, SPILLED, Row, Table, check_width, log, peek, warn
from alberti.data.values import cell_text, parse_number
from alberti.errors import DataError

# What stands in a column of numbers where one is missing or mistyped.
_NO_NUMBER = re.compile(r"[\W\d]*|[+-]?(nan|inf|infinity)|#?n/?a|null|none|#.*[!?]", re.IGNORECASE)
_MARKDOWN = re.compile(r"```\w*|[-=: ]{4,}")

Grid = Sequence[Sequence[str]]


def trimmed(cells: Sequence[object]) -> list[str]:
    """Cells as text, without the empty ones at the end."""
    texts = [cell_text(cell).strip() for cell in cells]
    while texts and not texts[-1]:
        texts.pop()
    return texts


def with_header(raw: Table, request: Request) -> Table:
    """Turn rows of any width, the header still among them, into a regular table."""
    sample, rows = peek(raw.rows, raw.sample_size)
    check_width(raw.name, max((len(row.cells) for row in sample), default=0))
    grid = [trimmed(row.cells) for row in sample]
    has_header = request.options.header
    position = None if has_header is False else named_header(grid, request)
    if position is None and has_header is not False and any(grid):
        position = _first_full_row(grid) if has_header else _unnamed_header(grid, raw.name)

    if position is None:
        start, header, details = 0, [""] * _usual_width(sample), ["no header"]
        room = len(header)
        if len(header) > 1 and len(sample[0].cells) == 1 and not _MARKDOWN.match("".join(grid[0])):
            problem = f"{raw.name}, row {sample[0].number} has one cell, and no header follows it"
            log.warning(f"{problem}, so it was read as data. If it is a title, delete it.")
    else:
        start, header = position + 1, grid[position]
        details = [f"header in row {sample[position].number}"] if any(grid[:position]) else []
        if _lacks_index_name(len(sample[position].cells), grid[start:]):
            header = ["", *header]
        # A column that has values and no name is kept, if the header has a cell for it.
        used = min(len(sample[position].cells), max(map(len, grid[position:])))
        header = header + [""] * (used - len(header))
        room = len(sample[position].cells)
    return replace(
        raw,
        header=tuple(header),
        rows=_regular(itertools.islice(rows, start, None), len(header), room, raw, request),
        details=(*raw.details, *details),
        sample_size=max(1, len(sample) - start),
    )


def named_header(grid: Grid, request: Request) -> int | None:
    """The position of the row that holds usual names of columns, if one does."""
    found, most = None, 0
    widths = Counter(len(cells) for cells in grid if cells)
    narrowest = min(2, max(widths, key=widths.__getitem__, default=0))
    for position, cells in enumerate(grid[:TOP]):
        count = names.count_known(cells, request.column_names)
        if count <= most or len(cells) < narrowest:
            continue
        above, below = grid[:position], [row for row in grid[position + 1 :] if row != cells]
        # "question" and "comment" are labels too, and a text can be the one word "review".
        if count == 1 and (
            _looks_like_data(cells, below)
            or (above and above[-1] and _filled(above[-1]) >= _filled(cells))
            or (found is not None and _filled(grid[found]) >= _filled(cells))
        ):
            continue
        if any(_looks_like_data(row, below) and _filled(row) > 1 for row in above[-1:]):
            continue
        found, most = position, count
    return found


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _column(grid: Grid, position: int) -> list[str]:
    return [cells[position] for cells in grid if position < len(cells) and cells[position]]


def _usual_width(sample: Sequence[Row]) -> int:
    # The commonest width, not the greatest: a row with an unquoted comma must be noticed.
    widths = [len(row.cells) for row in sample if row.cells]
    used = max((len(trimmed(row.cells)) for row in sample), default=0)
    return max(1, min(used, statistics.mode(widths or [0])))


def _first_full_row(grid: Grid) -> int:
    needed = min(2, statistics.mode(_filled(cells) for cells in grid if cells))
    width = min(3, statistics.mode(len(cells) for cells in grid if cells))
    rows = (at for at, cells in enumerate(grid) if _filled(cells) >= needed and len(cells) >= width)
    return next(rows, 0)


def _looks_like_data(cells: Sequence[str], below: Grid) -> bool:
    """Whether a cell is a number above numbers, or a value that its column holds again."""
    for position, cell in enumerate(cells):
        column = _column(below, position)
        if cell and cell.casefold() in map(str.casefold, column):
            return True
        number = parse_number(cell) is not None or _NO_NUMBER.fullmatch(cell)
        if cell and number and Profile(column).numeric:
            return True
    return False


def _unnamed_header(grid: Grid, name: str) -> int | None:
    """A first row without any usual name is a header if it differs enough from the rows below."""
    first = _first_full_row(grid)
    cells, below = grid[first], grid[first + 1 :]
    if _names_above_numbers(cells, below):  # Of a header in two rows, the lower names the columns.
        return first + _names_above_numbers(below[0], below[1:])
    columns = _columns_under(cells, below)
    if [cell for cell, _ in columns] == [*map(str, range(len(columns)))]:  # as pandas names them
        return first if any(column.prose for _, column in columns) else None
    if _looks_like_data(cells, below) or any(len(cell) > names.LONGEST_NAME for cell in cells):
        return None
    above_classes = any(column.repeats and not column.singletons for _, column in columns)
    if all(map(_could_be_name, cells)):
        if any(names.ends_in(cell, names.TEXT | names.LABEL) and "_" in cell for cell in cells):
            return first
        likely = above_classes or any(c.words >= 3 * count_words(cell) for cell, c in columns)
    else:  # A survey's columns are named by whole questions. "about 4" is a mistyped number.
        texts = [cell for cell, c in columns if c.prose] or [cell for cell, c in columns if c.wordy]
        likely = above_classes and all(cell.endswith(("?", "？")) for cell in texts)
        likely |= any(column.numeric and not cell[-1].isdigit() for cell, column in columns)
    if likely:
        warn(name, f"took {', '.join(cells)!r} for a header. If not, give --no-header.")
    return first if likely else None


def _names_above_numbers(cells: Sequence[str], below: Grid) -> bool:
    are_names = _filled(cells) > 1 and all(map(_could_be_name, cells))
    above_numbers = are_names and any(c.numeric for _, c in _columns_under(cells, below))
    return above_numbers and not _looks_like_data(cells, below)


def _columns_under(cells: Sequence[str], below: Grid) -> list[tuple[str, Profile]]:
    return [(cell, Profile(_column(below, at))) for at, cell in enumerate(cells) if cell]


def _could_be_name(cell: str) -> bool:
    return count_words(cell) <= 3 and not cell.endswith(names.SENTENCE_ENDS)


def _lacks_index_name(width: int, below: Grid) -> bool:
    """R writes the number of each row, and leaves that column out of the header."""
    rows = [cells for cells in below if cells]
    return bool(rows) and all(len(cells) == width + 1 and cells[0].isdigit() for cells in rows)


def _regular(
    rows: Iterator[Row], width: int, room: int, table: Table, request: Request
) -> Iterator[Row]:
    """`room` counts the header's cells, with the empty ones at its end."""
    remedy = 'Put "quotes" around a text that holds the separator.'
    remedy += "" if request.labelled else " If each line is one text, give --format lines."
    spilled: list[int] = []
    empty: deque[int] = deque()  # Rows of bare separators wait: those at the end are only padding.
    for number, cells in rows:
        content = "".join(map(str, cells)).strip()
        used = len(trimmed(cells)) if len(cells) > width else 0
        if not content and width > 1:  # In one column, even a blank line is an empty cell.
            empty += [number] if cells else []
        elif _MARKDOWN.fullmatch(content) and (width > 1 or content[0] == "`"):
            table.skipped["a code fence or a rule"].append(number)
        elif used > max(width, room):
            problem = f"row {number} has {len(cells)} cells, but the table has {width} columns"
            raise DataError(f"{table.name}, {problem}. {remedy}")
        else:
            if used > width and len(spilled) <= SHOWN_ROWS:
                spilled.append(number)
            while empty:
                yield Row(empty.popleft(), [""] * width)
            yield Row(number, [*cells[:width], *[""] * (width - len(cells))])
    if spilled:
        warn(table.name, SPILLED, spilled)
