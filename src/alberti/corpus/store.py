"""A corpus, tokenised once and kept on disk. Training maps it into memory, and copies nothing.

A store is a folder with `store.json` and, for each split, three flat arrays: the tokens, where
each sentence starts among those, and where each document starts among the sentences.
"""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

import filelock
import numpy as np

from alberti.corpus.sentences import sentences
from alberti.errors import DataError
from alberti.files import atomic_folder, write_errors
from alberti.text import Tokenizer

log = logging.getLogger("alberti")

FORMAT = 1
SPLITS, ARRAYS = ("train", "valid"), ("tokens", "sentences", "documents")
HELD_OUT, MOST_HELD = 20, 500_000  # one document in so many, up to so many tokens
CHUNK = 500_000  # characters that are tokenised together, on all cores


class Split:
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
            self.train, self.valid = (Split(folder, name, about["dtype"]) for name in SPLITS)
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


class _SplitWriter:
    """Appends documents to the three arrays of a split."""

    def __init__(self, files: Sequence[BinaryIO]) -> None:
        self._tokens, self._sentences, self._documents = files
        self.token_count = self._sentence_count = 0
        for starts in (self._sentences, self._documents):
            starts.write(np.zeros(1, "<i8").tobytes())

    def add(self, tokens: np.ndarray, sentence_lengths: list[int]) -> None:
        ends = self.token_count + np.cumsum(sentence_lengths, dtype="<i8")
        self.token_count += len(tokens)
        self._sentence_count += len(ends)
        self._tokens.write(tokens.tobytes())
        self._sentences.write(ends.tobytes())
        self._documents.write(np.array(self._sentence_count, "<i8").tobytes())


def _fill(folder: Path, key: str, documents: Iterable[list[str]], tokenizer: Tokenizer) -> None:
    log.info("Tokenising the corpus; later runs use the prepared copy.")
    dtype = "<u2" if tokenizer.size <= 2**16 else "<u4"
    counts = np.zeros(tokenizer.size, np.int64)
    held: set[bytes] = set()
    first = None
    with ExitStack() as stack:
        train, valid = (
            _SplitWriter([stack.enter_context((folder / f"{name}.{a}").open("wb")) for a in ARRAYS])
            for name in SPLITS
        )
        for document in _encoded(documents, tokenizer):
            tokens = np.fromiter(chain.from_iterable(document), dtype)
            # A hash of the content decides the split, so that copies stay together. The first
            # document trains and the next different one is held out, so neither split is empty.
            digest = hashlib.blake2b(tokens.tobytes(), digest_size=8).digest()
            first = first or digest
            drawn = int.from_bytes(digest) % HELD_OUT == 0 and valid.token_count < MOST_HELD
            if digest != first and (drawn or not held):
                held.add(digest)
            if digest in held:
                valid.add(tokens, [*map(len, document)])
            else:
                train.add(tokens, [*map(len, document)])
                np.add.at(counts, tokens, 1)
    if not held:
        raise DataError(
            "The corpus is empty, or has only one document, and one must be held out. Give more "
            "text, with a blank line between documents."
        )
    about = {"format": FORMAT, "key": key, "dtype": dtype, "counts": counts.tolist()}
    (folder / "store.json").write_text(json.dumps(about))


def _encoded(documents: Iterable[list[str]], tokenizer: Tokenizer) -> Iterator[list[list[int]]]:
    """Each document as the tokens of its sentences. Those without any token are left out."""
    chunk: list[list[str]] = []
    size = 0
    for document in chain(documents, [[]]):  # an empty one marks the end
        chunk.append([sentence for paragraph in document for sentence in sentences(paragraph)])
        size += sum(map(len, document))
        if size > CHUNK or not document:
            ids = iter(tokenizer.encode([*chain.from_iterable(chunk)]))
            for texts in chunk:
                if encoded := [tokens for tokens in islice(ids, len(texts)) if tokens]:
                    yield encoded
            chunk, size = [], 0
