"""Tables that fit the terminal. Lines end between words, and a number is never broken.

Rich's own table needs all its rows at once, and narrows every column alike when room is short.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from alberti.terminal import PROSE_WIDTH, line_starts, words

GAP = 2
LONGEST_WHOLE_WORD = 24  # A longer name or path is broken, so that the table need not be split.

Row = Sequence[Text]


@dataclass(frozen=True)
class Columns:
    """The widths of a table, whose rows can then be printed as they come."""

    widths: Sequence[int]
    numeric: Collection[int] = ()  # the columns that are aligned to the right

    def lines(self, row: Row) -> list[Text]:
        cells = [
            [cell] if number in self.numeric else wrap(cell, width)
            for number, (cell, width) in enumerate(zip(row, self.widths, strict=True))
        ]
        return [self.joined(parts) for parts in zip_longest(*cells, fillvalue=Text())]

    def heading(self, titles: Sequence[str]) -> list[Text]:
        """The titles, aligned by their last lines."""
        cells = [wrap(Text(t, "bold"), w)[::-1] for t, w in zip(titles, self.widths, strict=True)]
        return [self.joined(parts) for parts in zip_longest(*cells, fillvalue=Text())][::-1]

    def joined(self, parts: Sequence[Text]) -> Text:
        """One line, from a part that fits each column."""
        line = Text()
        for number, (part, width) in enumerate(zip(parts, self.widths, strict=True)):
            padding = " " * (width - part.cell_len)
            padded = (padding, part) if number in self.numeric else (part, padding)
            line += Text.assemble(*padded, " " * GAP)
        line.rstrip()
        return line


def wrap(text: Text, width: int) -> list[Text]:
    lines = []
    for paragraph in text.split("\n", allow_blank=True):
        for line in paragraph.divide(line_starts(paragraph.plain, width)):
            line.rstrip()
            lines.append(line)
    return lines


def print_lines(console: Console, lines: Iterable[Text]) -> None:
    console.print(Text("\n").join(lines), soft_wrap=True)


def print_prose(console: Console, text: Text) -> None:
    print_lines(console, wrap(text, min(PROSE_WIDTH, console.width)))


def print_table(
    console: Console, rows: Sequence[Row], titles: Sequence[str] = (), numeric: Collection[int] = ()
) -> None:
    """A table that is too wide is printed in parts, each of which repeats the first column."""
    heading = [[Text(title) for title in titles]] if titles else []
    cells = list(zip(*heading, *rows, strict=True))
    least = [min(LONGEST_WHOLE_WORD, max(map(_longest_word, column))) for column in cells]
    with_titles = [max(map(widest_line, column)) for column in cells]
    without_titles = [max(map(widest_line, column)) for column in zip(*rows, strict=True)]
    for column in numeric:
        least[column] = max(least[column], without_titles[column])
    for number, part in enumerate(_parts(least, console.width)):
        room = console.width - GAP * (len(part) - 1)
        widths = [least[column] for column in part]
        for goal in (without_titles, with_titles):  # The cells get room before the titles do.
            widths = _widened(widths, [goal[column] for column in part], room)
        columns = Columns(widths, [place for place, column in enumerate(part) if column in numeric])
        lines = [Text()] if number else []
        if titles:
            lines += columns.heading([titles[column] for column in part])
        for row in rows:
            lines += columns.lines([row[column] for column in part])
        print_lines(console, lines)


def widest_line(text: Text) -> int:
    return max(map(cell_len, text.plain.split("\n")))


def _longest_word(text: Text) -> int:
    found = words(text.plain.replace("\n", " "))
    return max((cell_len(word.rstrip()) for word in found), default=0)


def _parts(widths: Sequence[int], room: int) -> list[list[int]]:
    """The numbers of the columns that are printed together."""
    parts = [[0]]
    for column in range(1, len(widths)):
        used = sum(widths[each] + GAP for each in parts[-1])
        if len(parts[-1]) > 1 and used + widths[column] > room:
            parts.append([0])
        parts[-1].append(column)
    return parts


def _widened(widths: Sequence[int], goals: Sequence[int], room: int) -> list[int]:
    """Each spare cell goes to the narrowest of the columns that are still short of their goals."""
    widths = list(widths)
    for _ in range(room - sum(widths)):
        if short := [column for column, goal in enumerate(goals) if widths[column] < goal]:
            widths[min(short, key=widths.__getitem__)] += 1
    return widths
