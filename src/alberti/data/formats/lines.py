"""Files with one text a line, and perhaps its labels."""

import json
import re

from alberti.data.columns import names
from alberti.data.columns.profile import Profile
from alberti.data.formats.decoding import TextStream
from alberti.data.limits import SAMPLE
from alberti.data.options import Request
from alberti.data.table import Row, Table, numbered

TREC_LINES = re.compile(r"([A-Z]{3,4}:[a-z]+ [^\t\r\n]+(\s+|$)){3}")
_FASTTEXT_LINE = re.compile(  # with its labels first, or last
    r"\s*__label__([^\s,;]|[,;]__)+,?[ \t]|[^\t]*([ \t]__label__\S+){1,99} *$"
)
_UP_TO_SPACE, _UP_TO_TAB = (  # A label also ends where the next begins, after any separator.
    re.compile(rf"__label__(.+?)[,;|]?(?: ?(?=__label__)|{end}\s*|$)") for end in (r"\s", r"\t")
)
_ROLES = ("text", "label")


def is_fasttext(start: str) -> bool:
    """Lines with no label may come first. In a table, a header does."""
    first, *rest = start.splitlines() or [""]
    has_header = names.count_known(re.split("[\t,;|]", first), ())
    return any(map(_FASTTEXT_LINE.match, [first] if has_header else [first, *rest]))


def lines_table(text: TextStream, request: Request) -> Table:
    rows = numbered((line.rstrip("\r\n"),) for line in text.lines())
    title = next(rows, Row(1, ("",))).cells[0].strip() if request.options.header else ""
    return Table(text.name, "lines", rows, (title,), sample_size=1, roles=("text",))


def fasttext_table(text: TextStream, request: Request) -> Table:
    # Where a tab parts the labels from the text, they may hold spaces.
    first = [line for line in text.head.splitlines()[:SAMPLE] if "__label__" in line]
    repeats = Profile(_UP_TO_TAB.findall("\t".join(first))).repeats
    pattern = _UP_TO_TAB if repeats and all("\t" in line for line in first) else _UP_TO_SPACE

    def cells(line: str) -> tuple[str, str]:
        labels = pattern.findall(line := line.strip())
        label = json.dumps(labels, ensure_ascii=False) if len(labels) > 1 else "".join(labels)
        # fastText's own example files put a comma between the label and the text.
        return pattern.sub("", line).strip().removeprefix(", "), label

    rows = numbered(map(cells, text.lines()))
    return Table(text.name, "fasttext", rows, _ROLES, sample_size=1, roles=_ROLES)


def label_first_table(text: TextStream, request: Request) -> Table:
    """The first word of each line is its label, as in TREC."""
    parts = (line.strip().split(maxsplit=1) or [""] for line in text.lines())
    rows = numbered(("".join(rest), label) for label, *rest in parts)
    return Table(text.name, "label-first", rows, _ROLES, sample_size=1, roles=_ROLES)
