"""Open any source as a table, finding its format from its content and its name."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from alberti.data.formats import conll, delimited, documents, lines, objects, parquet, workbook
from alberti.data.formats.decoding import TextStream, decoded
from alberti.data.formats.folders import files_read, folder_table, texts_beside_labels
from alberti.data.formats.shards import sharded_table
from alberti.data.formats.streams import ByteStream, open_bytes
from alberti.data.options import FORMATS, Request, Source
from alberti.data.table import Table
from alberti.errors import DataError
from alberti.files import File
from alberti.listing import is_glob
from alberti.options import changed, warn_of_unused

_TEXT_FORMATS = {
    None: delimited.delimited_table,  # It finds the separator, or reads plain lines.
    "csv": delimited.delimited_table,
    "tsv": delimited.delimited_table,
    "jsonl": documents.json_lines_table,
    "json": documents.json_table,
    "fasttext": lines.fasttext_table,
    "label-first": lines.label_first_table,
    "conll": conll.conll_table,
    "lines": lines.lines_table,
}
_BINARY_FORMATS = {
    "xlsx": workbook.workbook_table,
    "parquet": parquet.parquet_table,
    "arrow": parquet.arrow_table,
}
_USED_BY = {  # the formats that have a use for each option
    "sheet": ("xlsx",),
    "delimiter": ("csv", "tsv"),
    "header": ("csv", "tsv", "xlsx", "lines"),
    "encoding": (*_TEXT_FORMATS, "folder"),
    "format": FORMATS,
}
_AS_CSV = "Save the examples as CSV, with the header text,label and one example a row"
_XML = r"""(?xi) <\?xml | <!-- | <!doctype
    | <[\w:.-]+ [^<>]*> \s*\n\s* <  # a root on a line of its own, or a tag that HTML lacks
    | <(?! (?:[abipsu]|br|em|h\d|li|ol|ul|div|span|font|img|html|strong)[\s/>] ) ([\w:.-]++)
      (?: [^<>]*/> | [^<>]*><.*</\w+> | (?s:.*?)</\1> ) \s*(?:<|$)  # with no text after its end
"""
_REFUSED = {  # formats that are known and not read: how each begins, its suffixes, and what to do
    "YAML": (r"(.*\n){0,5}?nlu:\s*\n", (".yml", ".yaml"), _AS_CSV),
    "XML": (_XML, (".xml",), _AS_CSV),
    "ARFF": (r"(%.*\n|\s)*+(?i:@relation )", (), _AS_CSV),
    "WebAnno TSV": (r"#FORMAT=WebAnno|# (webanno|de\.tudarmstadt)\.", (), "Export it as CoNLL"),
    "Dialogflow CX": (r'\{\s*"trainingPhrases"', (), _AS_CSV),
    "LUIS's text format": (r"> !# @(app|intent)", (".lu",), "Export the app as JSON"),
    "half of a brat document": (r"T\d+\t\S+ \d+ [\d; ]+\t", (), "Give the folder with both halves"),
}
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file. Save it as plain xlsx or CSV",
    b"%PDF-": "a PDF file. Copy its texts into a CSV or text file",
    b"version https://git-lfs": "a Git LFS pointer, not the data. Run git lfs pull",
}


@contextmanager
def open_table(source: Source, request: Request) -> Iterator[Table]:
    options = request.options
    if options.format not in (None, *FORMATS):
        raise DataError(f"--format {options.format} is unknown. Give one of {', '.join(FORMATS)}.")
    if isinstance(source, str | os.PathLike):  # The shell leaves the ~ of a quoted glob.
        source = os.path.expanduser(source)  # noqa: PTH111 (Path's can raise)
    with ExitStack() as stack:
        if isinstance(source, Mapping):
            table = documents.dict_table("a dict", source, options.key)
        elif not isinstance(source, str | os.PathLike):
            table = objects.object_table(source, live=request.is_live)
        elif is_glob(source) or (source != "-" and os.path.isdir(source)):  # noqa: PTH112
            texts = None if is_glob(source) else folder_table(Path(source), options.encoding)
            table = texts or sharded_table(Path(source), partial(_open_file, request), request)
        else:
            may_be_texts = request.labelled and not options.format
            beside = texts_beside_labels(Path(source), options.encoding) if may_be_texts else None
            table = beside or stack.enter_context(_open_file(request, source))
        unused = [name for name, formats in _USED_BY.items() if table.format not in formats]
        unused += [] if f"key {options.key!r}" in table.details else ["key"]
        warn_of_unused(changed(options, unused), f"{table.name} ({table.format})")
        yield table


@contextmanager
def _open_file(request: Request, path: File, name: str = "") -> Iterator[Table]:
    with open_bytes(path, name, live=request.is_live) as stream:
        chosen = request.options.format or _binary_format(stream)
        if chosen in _BINARY_FORMATS:
            yield _BINARY_FORMATS[chosen](stream, request)
            return
        with decoded(stream, request.options.encoding) as text:
            table = _TEXT_FORMATS[chosen or _text_format(text, request)](text, request)
            yield replace(table, encoding=text.encoding)


def reads_file(source: Source | None, path: Path) -> bool:
    """Whether the source is that file, a folder or a glob that reads it, or a stream from it."""
    if isinstance(source, str) and source == "-":
        source = sys.stdin
    try:
        if not isinstance(source, str | os.PathLike):
            descriptor = getattr(source, "fileno", None)
            return callable(descriptor) and os.path.samestat(os.fstat(descriptor()), path.stat())
        named = Path(source).expanduser()
        has_many = named.is_dir() or is_glob(named)
        return any(map(path.samefile, files_read(named) if has_many else [named]))
    except (OSError, ValueError):  # One of the two is not a file that exists.
        return False


def _binary_format(stream: ByteStream) -> str | None:
    # By content alone, because exports named .xlsx are often CSV, and the other way round.
    for start, kind in _UNREADABLE.items():
        if stream.head.startswith(start):
            raise DataError(f"{stream.name} is {kind}.")
    if stream.head.startswith(b"PK\x03\x04"):
        return "xlsx"
    if stream.head.startswith((parquet.ARROW_FILE, parquet.ARROW_STREAM)):
        return "arrow"
    plausible = stream.suffix == ".parquet" or b"\0" in stream.head
    return "parquet" if plausible and stream.head.startswith(b"PAR1") else None


def _text_format(text: TextStream, request: Request) -> str | None:
    """The format that the text shows, or None for a table with separators or plain lines."""
    start = text.head.lstrip()[:10_000]
    for kind, (pattern, suffixes, remedy) in _REFUSED.items():
        if re.match(pattern, start) or text.suffix in suffixes:
            raise DataError(f"{text.name} is {kind}, which is not read. {remedy}.")
    if lines.is_fasttext(start):
        return "fasttext"
    if lines.TREC_LINES.match(start):
        return "label-first"
    found = documents.json_format(text, request.options.key, text.suffix in delimited.SUFFIXES)
    return found or ("conll" if conll.looks_like_conll(text, request) else None)
