"""Open any source as a table, finding its format from its content and its name."""

import itertools
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from alberti.data.columns import names
from alberti.data.examples.passages import flattened
from alberti.data.formats import binary, delimited, grid, jsons, objects
from alberti.data.formats.conll import conll_table, looks_like_conll
from alberti.data.formats.decoding import TextStream, decoded
from alberti.data.formats.folders import files_read, folder_table
from alberti.data.formats.quoting import TAB, Dialect
from alberti.data.formats.streams import HEAD, ByteStream, open_bytes
from alberti.data.options import ANYTHING, FORMATS, NO_OPTIONS, Expected, ReadOptions, Source
from alberti.data.table import SAMPLE, Row, Table, peek
from alberti.errors import DataError

_ALIASES = {"ndjson": "jsonl", "txt": "lines", "text": "lines", "excel": "xlsx"}
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_JSON_START = re.compile(r'\s*(\{\s*"[^\n]*"\s*:|\[\s*(\{\s*"|\[\s*"|"[^\n]*"\s*[,\]]))')
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
_FASTTEXT_LINE = re.compile(r"\s*__label__[^\s,;]+,?[ \t]|[^\n\t]* __label__\S+ *(\r|\n|$)")
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file. Save it as plain xlsx or CSV",
    b"%PDF-": "a PDF file. Copy its texts into a CSV or text file",
    b"\xfd7zXZ\0": "packed with xz. Unpack it",
    b"\x28\xb5\x2f\xfd": "packed with zstd. Unpack it",
    b"BZh91AY": "packed with bzip2. Unpack it",
    b"version https://git-lfs": "a Git LFS pointer, not the data. Run git lfs pull",
}


@contextmanager
def open_table(
    source: Source,
    options: ReadOptions = NO_OPTIONS,
    expected: Expected = ANYTHING,
    *,
    labelled: bool = False,
) -> Iterator[Table]:
    """Open a source. If it is to be `labelled`, it has columns, and all of it will be read."""
    with _open_table(source, options, expected, labelled) as table:
        yield flattened(table)


def reads_file(source: Source | None, path: Path) -> bool:
    """Whether the source is that file, a folder that holds it as a row, or a stream from it."""
    if isinstance(source, str) and source == "-":
        source = sys.stdin
    try:
        if not isinstance(source, str | os.PathLike):
            descriptor = getattr(source, "fileno", None)
            return callable(descriptor) and os.path.samestat(os.fstat(descriptor()), path.stat())
        named = Path(source).expanduser()
        return any(map(path.samefile, files_read(named) if named.is_dir() else [named]))
    except (OSError, ValueError):  # One of the two is not a file that exists.
        return False


@contextmanager
def _open_table(
    source: Source, options: ReadOptions, expected: Expected, labelled: bool
) -> Iterator[Table]:
    if not isinstance(source, str | os.PathLike):
        yield objects.object_table(source)
        return
    if source != "-" and source and os.path.isdir(source):  # noqa: PTH112 (Path.is_dir can raise)
        yield folder_table(Path(source), options.encoding)
        return
    wanted = grid.wanted_names(options, expected)
    with ExitStack() as stack:
        stream = stack.enter_context(open_bytes(source, live=not labelled))
        form = _chosen_format(options) or _binary_format(stream)
        if form == "parquet":
            yield stack.enter_context(binary.open_parquet(stream))
        elif form == "xlsx":
            raw = stack.enter_context(binary.open_workbook(stream, options.sheet, wanted))
            yield grid.with_header(raw, options.header, wanted)
        else:
            text = stack.enter_context(decoded(stream, options.encoding))
            size = _sample_size(stream, text)
            several = labelled or expected.texts == 2 or expected.task == "choice"
            form = form or _text_format(text)
            if form is None and looks_like_conll(text, options, expected.task == "tag"):
                form = "conll"
            table = _text_table(text, form, options, wanted, several, size)
            yield replace(table, text=text)


def _sample_size(stream: ByteStream, text: TextStream) -> int:
    if stream.whole:
        return SAMPLE
    # Asking for more rows than a pipe has sent so far would keep their answers waiting, and
    # asking for many rows that are each huge would fill the memory.
    arrived = max(text.head.count("\n"), text.head.count("\r"))
    return min(SAMPLE, max(arrived, 1 if len(stream.head) < HEAD else grid.TOP))


def _chosen_format(options: ReadOptions) -> str | None:
    if options.format is None:
        return None
    form = options.format.lower().lstrip(".")
    if (form := _ALIASES.get(form, form)) not in FORMATS:
        raise DataError(f"--format {options.format} is unknown. Give one of {', '.join(FORMATS)}.")
    return form


def _binary_format(stream: ByteStream) -> str | None:
    # By content alone, because exports named .xlsx are often CSV, and the other way round.
    for start, kind in _UNREADABLE.items():
        if stream.head.startswith(start):
            raise DataError(f"{stream.name} is {kind}.")
    if stream.head.startswith(b"PK\x03\x04"):
        return "xlsx"
    parquet = stream.suffix == ".parquet" or b"\0" in stream.head
    return "parquet" if parquet and stream.head.startswith(b"PAR1") else None


def _text_format(text: TextStream) -> str | None:
    """The format that the text declares, or None for a table with separators or plain lines."""
    start = text.head.lstrip()
    if _FASTTEXT_LINE.match(start[:10_000]):
        return "fasttext"
    if text.suffix not in (".json", *_JSON_LINES_SUFFIXES) and not _JSON_START.match(start[:1000]):
        return None
    first, *rest = re.split(r"[\r\n]+", start.rstrip(), maxsplit=1)
    try:
        value = jsons.parse_json(first.strip().removesuffix(","), text.name)
    except DataError:
        if text.suffix in _TABLE_SUFFIXES and not re.fullmatch(r"[\[{\s]+", first):
            return None
        broken_line = text.suffix in _JSON_LINES_SUFFIXES and start[:1] != "[" and len(first) > 1
        return "jsonl" if broken_line else "json"
    if rest or not isinstance(value, list | dict):
        return "jsonl"
    return "jsonl" if isinstance(value, dict) and _is_one_row(value) else "json"


def _is_one_row(document: dict[str, Any]) -> bool:
    keys = [names.key(key) for key, value in document.items() if isinstance(value, str)]
    has_text = not (names.PLAIN_TEXT | {"question", "context"}).isdisjoint(keys)
    in_words = {"tokens", "words"} & document.keys() and not _lists_of_rows(document)
    return bool(in_words or (keys and (has_text or not _lists_of_rows(document))))


def _lists_of_rows(document: dict[str, Any]) -> dict[str, list[Any]]:
    return {
        key: value
        for key, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    }


def _text_table(
    text: TextStream,
    form: str | None,
    options: ReadOptions,
    wanted: frozenset[str],
    several_columns: bool,
    size: int,
) -> Table:
    if form == "fasttext":
        return _fasttext_table(text)
    if form == "conll":
        return conll_table(text, options)
    if form == "json":
        return replace(_json_table(text), format=form)
    if form == "jsonl":
        return replace(objects.record_table(text.name, jsons.json_lines(text), size), format=form)
    if form == "lines":
        return _lines_table(text, bool(options.header))

    separator = TAB if form == "tsv" else None
    if options.delimiter:
        separator = delimited.parse_delimiter(options.delimiter)
    declared = bool(form or options.header or options.text_columns)
    declared = declared or text.suffix in _TABLE_SUFFIXES
    dialect = delimited.find_dialect(text, separator, wanted, eager=declared or several_columns)
    if dialect is None and not declared:
        return _lines_table(text, has_header=False)
    if dialect is None:
        mark = TAB if text.suffix in (".tsv", ".tab") else ","
        dialect = Dialect(mark, single=True)
    elif form == "csv":
        dialect = replace(dialect, quoting=True)
    raw = replace(delimited.delimited_table(text, dialect), sample_size=size)
    return grid.with_header(raw, options.header, wanted)


def _lines_table(text: TextStream, has_header: bool) -> Table:
    rows = (Row(number, (line.rstrip("\r\n"),)) for number, line in enumerate(text.lines(), 1))
    title = next(rows, Row(1, ("",))).cells[0].strip() if has_header else ""
    return Table(
        name=text.name, format="lines", header=(title,), rows=rows, sample_size=1, roles=("text",)
    )


def _fasttext_table(text: TextStream) -> Table:
    def rows() -> Iterator[Row]:
        for number, line in enumerate(text.lines(), 1):
            labels = [label.rstrip(",") for label in _FASTTEXT_LABEL.findall(line)]
            label = json.dumps(labels, ensure_ascii=False) if len(labels) > 1 else "".join(labels)
            # fastText's own example files put a comma between the label and the text.
            yield Row(number, (_FASTTEXT_LABEL.sub("", line).strip().removeprefix(", "), label))

    roles = ("text", "label")
    return Table(
        name=text.name, format="fasttext", header=roles, rows=rows(), sample_size=1, roles=roles
    )


def _json_table(text: TextStream) -> Table:
    first, values = peek(jsons.json_values(text), 2)
    if len(first) == 1 and isinstance(first[0], dict) and text.head.lstrip().startswith("{"):
        return _document_table(text.name, first[0])
    return objects.record_table(text.name, enumerate(values, 1))


def _document_table(name: str, document: dict[str, Any]) -> Table:
    """One JSON object: the layouts that pandas writes, a wrapper around the rows, or one row."""
    values = list(document.values())
    records: list[Any] = [document]
    lists = {} if _is_one_row(document) else _lists_of_rows(document)
    titles, data = document.get("columns"), document.get("data")
    if len(lists) > 1:
        raise DataError(
            f"{name} holds several lists of rows: {', '.join(map(repr, lists))}. "
            "Save each in a file of its own."
        )
    if lists:
        (records,) = lists.values()
    elif isinstance(titles, list) and isinstance(data, list):
        table = objects.record_table(name, enumerate(data, 1))
        if len(titles) == len(table.header):
            return replace(table, header=tuple(map(str, titles)))
    elif values and all(isinstance(value, list) for value in values):
        return objects.column_table(name, document)
    elif values and all(isinstance(value, dict) for value in values):
        index = dict.fromkeys(itertools.chain.from_iterable(values))
        if all(map(str.isdigit, index)):  # columns of numbered rows, rather than rows by their ids
            records = [{key: column.get(row) for key, column in document.items()} for row in index]
        else:
            records = values
    return objects.record_table(name, enumerate(records, 1))
