"""Files with one text a line, and perhaps its labels."""

import json
import re
from collections.abc import Callable

from alberti.data.formats.decoding import TextStream
from alberti.data.options import Request
from alberti.data.table import Row, Table

FASTTEXT_LINE = re.compile(
    r"\s*__label__[^\s,;]+,?[ \t]|[^\n\t]*([ \t]__label__\S+){1,99} *(\r|\n|$)"
)
TREC_LINES = re.compile(r"([A-Z]{3,4}:[a-z]+ [^\t\r\n]+(\s+|$)){3}")
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")


def lines_table(text: TextStream, request: Request) -> Table:
    rows = (Row(number, (line.rstrip("\r\n"),)) for number, line in enumerate(text.lines(), 1))
    title = next(rows, Row(1, ("",))).cells[0].strip() if request.options.header else ""
    return Table(
        name=text.name, format="lines", header=(title,), rows=rows, sample_size=1, roles=("text",)
    )


def fasttext_table(text: TextStream, request: Request) -> Table:
    def cells(line: str) -> tuple[str, str]:
        labels = [label.rstrip(",") for label in _FASTTEXT_LABEL.findall(line)]
        label = json.dumps(labels, ensure_ascii=False) if len(labels) > 1 else "".join(labels)
        # fastText's own example files put a comma between the label and the text.
        return _FASTTEXT_LABEL.sub("", line).strip().removeprefix(", "), label

    return _labelled_lines(text, "fasttext", cells)


def label_first_table(text: TextStream, request: Request) -> Table:
    """The first word of each line is its label, as in TREC."""

    def cells(line: str) -> tuple[str, str]:
        label, rest, *_ = *line.split(maxsplit=1), "", ""
        return rest.strip(), label

    return _labelled_lines(text, "label-first", cells)


def _labelled_lines(text: TextStream, form: str, cells: Callable[[str], tuple[str, str]]) -> Table:
    roles = ("text", "label")
    rows = (Row(number, cells(line)) for number, line in enumerate(text.lines(), 1))
    return Table(name=text.name, format=form, header=roles, rows=rows, sample_size=1, roles=roles)
