"""Files with one text a line, and perhaps its labels."""

import json
import re

from alberti.data.formats.decoding import TextStream
from alberti.data.options import Request
from alberti.data.table import Row, Table, numbered

FASTTEXT_LINE = re.compile(
    r"\s*__label__[^\s,;]+,?[ \t]|[^\n\t]*([ \t]__label__\S+){1,99} *(\r|\n|$)"
)
TREC_LINES = re.compile(r"([A-Z]{3,4}:[a-z]+ [^\t\r\n]+(\s+|$)){3}")
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
_ROLES = ("text", "label")


def lines_table(text: TextStream, request: Request) -> Table:
    rows = numbered((line.rstrip("\r\n"),) for line in text.lines())
    title = next(rows, Row(1, ("",))).cells[0].strip() if request.options.header else ""
    return Table(text.name, "lines", rows, (title,), sample_size=1, roles=("text",))


def fasttext_table(text: TextStream, request: Request) -> Table:
    def cells(line: str) -> tuple[str, str]:
        labels = [label.rstrip(",") for label in _FASTTEXT_LABEL.findall(line)]
        label = json.dumps(labels, ensure_ascii=False) if len(labels) > 1 else "".join(labels)
        # fastText's own example files put a comma between the label and the text.
        return _FASTTEXT_LABEL.sub("", line).strip().removeprefix(", "), label

    rows = numbered(map(cells, text.lines()))
    return Table(text.name, "fasttext", rows, _ROLES, sample_size=1, roles=_ROLES)


def label_first_table(text: TextStream, request: Request) -> Table:
    """The first word of each line is its label, as in TREC."""
    parts = (line.strip().split(maxsplit=1) or [""] for line in text.lines())
    rows = numbered(("".join(rest), label) for label, *rest in parts)
    return Table(text.name, "label-first", rows, _ROLES, sample_size=1, roles=_ROLES)
