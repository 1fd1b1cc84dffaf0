"""Excel workbooks."""

import itertools
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from typing import IO, Any

from alberti.data.formats import grid
from alberti.data.formats.streams import CHUNK, ByteStream, naming_damage
from alberti.data.limits import MAX_CELLS, TOP, check_expansion
from alberti.data.options import Request
from alberti.data.table import Question, Row, Table, warn
from alberti.errors import DataError, require

_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,3})(\d{1,9})"[^<>/]*>')


def workbook_table(stream: ByteStream, request: Request) -> Table:
    calamine = require("python_calamine", "tables")
    shown = calamine.SheetVisibleEnum.Visible, calamine.SheetTypeEnum.WorkSheet
    file, size = stream.seekable()
    with naming_damage(stream.name, "xlsx"):
        _check_workbook(file, size, stream.name)
        file.seek(0)
        workbook = calamine.CalamineWorkbook.from_filelike(file)
        if request.options.sheet is None:
            titles = [s.name for s in workbook.sheets_metadata if (s.visible, s.typ) == shown]
            title = _likely_sheet(workbook, titles, request, stream.name)
        else:
            title = _named_sheet(workbook.sheet_names, request.options.sheet, stream.name)
        rows = _sheet_rows(workbook.get_sheet_by_name(title, load_merged_cells=True))
    details = (f"sheet {title!r}",) if len(workbook.sheet_names) > 1 else ()
    return grid.with_header(Table(stream.name, "xlsx", rows, details=details), request)


def _check_workbook(file: IO[bytes], size: int, name: str) -> None:
    """Refuse what would exhaust the memory inside calamine, where nothing can catch it."""
    with zipfile.ZipFile(file) as archive:
        if not any(member.startswith("xl/") for member in archive.namelist()):
            raise DataError(f"{name} is an archive, not a workbook. Unpack it, or save it as xlsx.")
        check_expansion(name, size, sum(member.file_size for member in archive.infolist()))
        # Reading a member to its end also proves the size that it claims.
        if max(_used_cells(archive.open(member)) for member in archive.infolist()) > MAX_CELLS:
            raise DataError(
                f"A sheet of {name} spans more than the limit of {MAX_CELLS:,} cells. "
                "Delete any stray cell far from the table, or save the sheet as CSV."
            )


def _used_cells(sheet: IO[bytes]) -> int:
    columns, height, tail = {b"A"}, 0, b""
    while chunk := sheet.read(CHUNK):
        cells = _FILLED_CELL.findall(tail + chunk)
        columns.update(letters for letters, _ in cells)
        height = max([height, *(int(digits) for _, digits in cells)])
        tail = chunk[-200:]
    last = max(columns, key=lambda letters: (len(letters), letters))
    return height * sum((code - ord("@")) * 26**place for place, code in enumerate(last[::-1]))


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    """A cell that is merged downwards gives its value to each row that has cells of its own."""
    if sheet.start is None:
        return
    margin = [""] * sheet.start[1]  # so that column 2 is always B
    merges = defaultdict(list)
    for (top, column), (bottom, _) in sheet.merged_cell_ranges:
        merges[top].append((column, bottom))
    carried: list[tuple[int, int, Any]] = []  # the column, the last row and the value
    for index, found in enumerate(sheet.iter_rows()):
        cells = [*margin, *map(_whole, found[-sheet.width :])]
        carried = [merge for merge in carried if merge[1] >= index]
        for column, _, value in carried if any(cell != "" for cell in cells) else ():
            cells[column] = value
        carried += [(c, last, cells[c]) for c, last in merges.pop(index, ()) if c < len(cells)]
        yield Row(index + 1, cells)


def _whole(cell: Any) -> Any:
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16 else cell


def _named_sheet(titles: list[str], sheet: str, name: str) -> str:
    known = {str(number): title for number, title in enumerate(titles, 1)}
    known |= {title.strip().casefold(): title for title in titles}
    if title := known.get(sheet.strip().casefold()):
        return title
    raise DataError(f"{name} has no sheet {sheet!r}. Its sheets: {', '.join(map(repr, titles))}.")


def _likely_sheet(workbook: Any, titles: list[str], request: Request, name: str) -> str:
    if len(titles) == 1:
        return titles[0]
    tops, heights = {}, {}
    for title in titles:
        sheet = workbook.get_sheet_by_name(title, load_merged_cells=True)
        rows = itertools.islice(_sheet_rows(sheet), 2 * TOP)
        tops[title], heights[title] = [grid.trimmed(row.cells) for row in rows], sheet.height
    filled = [title for title, top in tops.items() if any(top)]
    if not filled:
        raise DataError(f"{name} is empty. Check that it is the right file.")
    named = [title for title in filled if grid.named_header(tops[title], request) is not None]
    wide = [title for title in filled if sum(len(cells) > 1 for cells in tops[title]) > 1]
    likely = named or wide or filled
    larger = [title for title in filled if heights[title] > heights[likely[0]]]
    if heights[likely[0]] <= TOP:  # A short sheet with usual names may be the legend of a long one.
        likely += [t for t in larger if t not in likely and heights[t] > 2 * heights[likely[0]]]
    if len(likely) > 1:
        raise Question(
            f"{name} has tables on several sheets: {', '.join(map(repr, likely))}. "
            "Choose one with --sheet.",
            {f"sheet {title!r}": tops[title][:3] for title in likely},
        )
    if larger:
        warn(name, f"left out the larger sheet {larger[0]!r}. To read it, give --sheet.")
    return likely[0]
