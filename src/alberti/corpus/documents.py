"""Files of raw text as a stream of documents, each a list of paragraphs."""

import hashlib
import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from alberti.data import Expected, ReadOptions, open_inputs
from alberti.data.formats.decoding import decoded
from alberti.data.formats.streams import open_bytes
from alberti.errors import DataError
from alberti.listing import is_glob, is_table, list_files
from alberti.options import changed, warn_of_unused

log = logging.getLogger("alberti")

LONGEST = 50_000  # characters. A longer document is split, which bounds the memory.

_HEADING = re.compile(r"^ (= )+\S.*?( =)+ ?$", re.MULTILINE)  # WikiText's
_PIECE = re.compile(r".{1,10000}(?:\s|$)|.{10000}", re.DOTALL)  # splits a very long line
_JOINER = re.compile(r" @(.)@ ")
_WRAPPER = re.compile(r"</?doc\b[^>]*>")  # wikiextractor's
_JUNK = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ufffd]")


def corpus_files(sources: Sequence[str | os.PathLike[str]]) -> list[Path]:
    files = []
    for source in sources:
        path = Path(source).expanduser()
        if path.is_dir() or is_glob(path):
            root, inside = list_files(path)
            found = sorted(root / file for file in inside)
        else:
            found = [path] if path.is_file() else []
        if not found and not path.is_dir():
            raise DataError(f"No such file or folder: {source}. A corpus is read more than once.")
        files += found
    if not files:
        raise DataError("The corpus is empty: it has no files. Give a file of text, or a folder.")
    return files


def content_key(files: Sequence[Path], options: ReadOptions) -> str:
    """A digest of the files' contents and of how they are read, but not of their paths."""
    total = hashlib.sha256(repr(options).encode())
    for path in files:
        try:
            with path.open("rb") as file:
                total.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise DataError(f"Cannot read {path}: {error.strerror}.") from error
        total.update("".join(path.suffixes).encode())
    return total.hexdigest()


def documents(files: Sequence[Path], options: ReadOptions) -> Iterator[list[str]]:
    for path in files:
        for document in _documents(path, options):
            part, size = [], 0
            pieces = (piece[0] for line in document for piece in _PIECE.finditer(line))
            for paragraph in filter(None, map(str.strip, pieces)):
                part.append(paragraph)
                if (size := size + len(paragraph)) > LONGEST:
                    yield part
                    part, size = [], 0
            if part:
                yield part


def _documents(path: Path, options: ReadOptions) -> Iterator[Iterable[str]]:
    with open_bytes(path) as stream:
        is_json = stream.head.lstrip().startswith(b'{"')
        if not (options.format or (stream.suffix and is_table(path)) or is_json):
            unused = [name for name in vars(options) if name != "encoding"]
            warn_of_unused(changed(options, unused), f"{path.name} (raw text)")
            with decoded(stream, options.encoding) as text:
                if len(_JUNK.findall(text.head)) > len(text.head) / 50:
                    raise DataError(f"{path} is not text. Remove it, or name its --encoding.")
                head = text.head.replace("\r", "")
                wiki = bool(_HEADING.search(head[:1000]))
                yield from (_articles if wiki else _blocks)(text.lines())
                if not wiki and head.count("\n") > 1000 and "\n\n" not in head:
                    log.warning(
                        f"{path.name} has no blank lines, so its lines are taken to follow on from "
                        "each other. If each is a document, give --format lines."
                    )
            return
    with open_inputs(path, options, Expected(texts=1)) as rows:
        yield from (example.text.splitlines() for example, _ in rows)


def _blocks(lines: Iterable[str]) -> Iterator[Iterable[str]]:
    """Blank lines separate the documents."""
    runs = groupby(lines, lambda line: bool(line.strip()) and not _WRAPPER.fullmatch(line.strip()))
    return (run for filled, run in runs if filled)


def _articles(lines: Iterable[str]) -> Iterator[Iterable[str]]:
    """In WikiText a title such as ` = Rome = ` begins a document, and headings are left out."""
    titles = 0

    def article(line: str) -> int:
        nonlocal titles
        titles += bool(_HEADING.match(line.rstrip("\r\n"))) and not line.startswith(" = =")
        return titles

    for _, run in groupby(lines, article):
        yield (_JOINER.sub(r"\1", line) for line in run if not _HEADING.match(line.rstrip("\r\n")))
