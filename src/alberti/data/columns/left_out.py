"""Warnings about columns that were not read, and look as if they mattered."""

import logging
from collections.abc import Sequence

from alberti.data.columns import names
from alberti.data.columns.column import Column, describe
from alberti.data.columns.finder import Finder, Roles
from alberti.data.table import Row, warn_of_spill
from alberti.data.values import cell_text

log = logging.getLogger("alberti")


def warn_of_left_out(finder: Finder, roles: Roles, rows: Sequence[Row], task: str) -> None:
    """A choice that an option or a fitted model has made is not questioned."""
    name, options = finder.table.name, finder.options
    rest = [column for column in finder.columns if column not in roles.columns]
    overflow = [column.position for column in rest if column.is_overflow]
    if spilled := [r.number for r in rows if any(cell_text(r.cells[i]).strip() for i in overflow)]:
        warn_of_spill(name, spilled)
    if finder.expected.columns or finder.table.roles:
        return
    rest = [c for c in rest if c.profile.count and not c.is_overflow]
    rest = [c for c in rest if not any(map(c.mirrors, roles.columns))]

    def warn(columns: list[Column], kind: str, remedy: str) -> None:
        if columns:
            log.warning(f"{name}: left out {kind} in {describe(columns)}. {remedy}")

    if not options.text_columns:
        prose = [c for c in rest if c.profile.prose and c.profile.words >= 4]
        remedy = "To read it, give --text-column, twice for a pair of texts."
        texts = roles.texts[0].values
        new = [c for c in prose if not all(map(str.__contains__, texts, c.values))]
        warn([c for c in new if not c.profile.repeats], "the prose", remedy)
    if not options.label_column:
        flags = [c for c in rest if c.is_flag and len(set(c.values)) > 1]
        if len(flags) > 1 or any(column.is_flag for column in roles.labels):
            warn(flags, "the 0/1 values", "To learn several labels, give --label-column for each.")
        wanted = {"answer", "答案"} | (names.PLAIN_LABEL if task == "tag" else frozenset())
        answers = [c for c in rest if names.key(c.name) in wanted]
        warn(answers, "what may be the labels", "To learn them, give --label-column.")
