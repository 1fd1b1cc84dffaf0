"""A corpus, tokenised once and kept on disk. Training maps it into memory, and copies nothing.

A store is a folder with `store.json` and, for each side, three flat arrays: the tokens, where
each sentence starts among those, and where each document starts among the sentences.
"""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import filelock
import numpy as np

from alberti.corpus.sentences import sentences
from alberti.errors import DataError
from alberti.files import atomic_folder, write_errors
from alberti.text import Tokenizer

log = logging.getLogger("alberti")

FORMAT = 1
SIDES, ARRAYS = ("train", "valid"), ("tokens", "sentences", "documents")
HELD_OUT, MOST_HELD = 20, 500_000  # one document in so many, up to so many tokens
CHUNK = 500_000  # characters that are tokenised together, on all cores


class Side:
    def __init__(self, folder: Path, name: str, dtype: str) -> None:
        self.tokens, self.sentences, self.documents = (
            np.asarray(np.memmap(folder / f"{name}.{array}", kind, "r"))
            for array, kind in zip(ARRAYS, (dtype, "<i8", "<i8"), strict=True)
        )
        if (self.sentences[-1], self.documents[-1]) != (len(self.tokens), len(self.sentences) - 1):
            raise ValueError("its arrays do not fit each other")


class Store:
    def __init__(self, folder: Path) -> None:
        try:
            about = json.loads((folder / "store.json").read_bytes())
            if about["format"] > FORMAT:
                raise DataError(
                    f"{folder} has format version {about['format']}, and this Alberti reads up to "
                    f"version {FORMAT}. Upgrade Alberti, or give another --cache."
                )
            self.key: str = about["key"]
            self.counts = np.array(about["counts"])  # of each token, in training
            self.train, self.valid = (Side(folder, name, about["dtype"]) for name in SIDES)
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise DataError(f"The prepared corpus in {folder} is damaged. Delete it.") from error


def default_cache() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("ALBERTI_CACHE") or home / "alberti") / "corpora"


def made_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Ranks and other runs that want the same folder wait for the first to make it."""
    with write_errors(folder.parent):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(f"{folder}.lock"):
            if not folder.exists():
                with atomic_folder(folder) as partial:
                    fill(partial)
    return folder


def open_store(
    cache: Path, content: str, documents: Iterable[list[str]], tokenizer: Tokenizer
) -> Store:
    """`content` is the corpus's key. `documents` are read only if they are not in the cache."""
    key = hashlib.sha256((content + tokenizer.serialised()).encode()).hexdigest()[:24]
    return Store(made_once(cache / key, lambda folder: _fill(folder, key, documents, tokenizer)))


def _fill(folder: Path, key: str, documents: Iterable[list[str]], tokenizer: Tokenizer) -> None:
    log.info("Tokenising the corpus; later runs use the prepared copy.")
    dtype = "<u2" if tokenizer.size <= 2**16 else "<u4"
    counts = np.zeros(tokenizer.size, np.int64)
    totals = {side: [0, 0] for side in SIDES}  # tokens and sentences
    held: set[bytes] = set()
    first = None
    with ExitStack() as stack:
        files = {
            side: [stack.enter_context((folder / f"{side}.{array}").open("wb")) for array in ARRAYS]
            for side in SIDES
        }
        for file in (file for side in SIDES for file in files[side][1:]):
            file.write(bytes(8))
        for document in _encoded(documents, tokenizer):
            tokens = np.fromiter(chain.from_iterable(document), dtype)
            # The side depends on the content, so copies stay together. Neither side is empty.
            mark = hashlib.blake2b(tokens.tobytes(), digest_size=8).digest()
            first = first or mark
            drawn = int.from_bytes(mark) % HELD_OUT == 0 and totals["valid"][0] < MOST_HELD
            if mark != first and (drawn or not held):
                held.add(mark)
            side = SIDES[mark in held]
            ends = totals[side][0] + np.cumsum([*map(len, document)], dtype="<i8")
            totals[side] = [int(ends[-1]), totals[side][1] + len(ends)]
            for file, array in zip(
                files[side], (tokens, ends, np.array(totals[side][1], "<i8")), strict=True
            ):
                file.write(array.tobytes())
            if side == "train":
                np.add.at(counts, tokens, 1)
    if not held:
        raise DataError(
            "The corpus is empty, or has only one document, and one must be held out. Give more "
            "text, with a blank line between documents."
        )
    about = {"format": FORMAT, "key": key, "dtype": dtype, "counts": counts.tolist()}
    (folder / "store.json").write_text(json.dumps(about))


def _encoded(documents: Iterable[list[str]], tokenizer: Tokenizer) -> Iterator[list[list[int]]]:
    chunk: list[list[str]] = []
    size = 0
    for document in chain(documents, [[]]):  # an empty one marks the end
        chunk.append([sentence for paragraph in document for sentence in sentences(paragraph)])
        size += sum(map(len, document))
        if size > CHUNK or not document:
            ids = iter(tokenizer.encode([*chain.from_iterable(chunk)]))
            found = ([tokens for _ in texts if (tokens := next(ids))] for texts in chunk)
            yield from filter(None, found)
            chunk, size = [], 0
