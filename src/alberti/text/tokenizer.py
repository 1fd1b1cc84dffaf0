"""One tokenizer interface for SentencePiece, WordPiece and byte-level vocabularies."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import tokenizers

from alberti.errors import ModelError
from alberti.text import vocabularies
from alberti.text.composing import composed, origins
from alberti.text.packing import Tokens
from alberti.text.settings import apply_settings, check_settings, read_settings, truncation_side
from alberti.text.specials import (
    Template,
    UnsupportedSetting,
    find_roles,
    find_template,
    required_role,
)
from alberti.text.tables import tokenizer_sections

PIECE_MARK = re.compile("^(▁|##)(?=.)")

T = TypeVar("T")


class Pieces(NamedTuple):
    """A text's tokens, without special ones, and the characters that each came from."""

    ids: list[int]
    offsets: list[tuple[int, int]]


class Tokenizer:
    """Texts to token ids.

    Special ids are looked up in the vocabulary, since Chinese ALBERT's configs give wrong ones.
    """

    def __init__(
        self,
        backend: tokenizers.Tokenizer,
        settings: Mapping[str, Any] | None = None,
        template: Template | None = None,
    ) -> None:
        """`settings` are as in tokenizer_config.json, and `template` replaces the backend's own."""
        self.truncation_side = truncation_side(backend, settings or {})
        backend.no_padding()
        backend.no_truncation()  # tasks cut text themselves, and count what they cut
        roles = find_roles(backend, settings or {})
        self._backend = backend
        self.template = template or find_template(backend, roles)
        self.cls, self.sep = self.template.cls, self.template.sep
        self.unknown = required_role(roles, "unk")
        self.mask, self.pad = roles.get("mask"), roles.get("pad", 0)
        self.is_byte_level = isinstance(backend.decoder, tokenizers.decoders.ByteLevel)
        backend.post_processor = self.template.processor(backend)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tokenizer) and (
            self is other
            or (self.truncation_side, self.serialised())
            == (other.truncation_side, other.serialised())
        )

    def serialised(self) -> str:
        return self._backend.to_str()

    @classmethod
    def from_folder(cls, folder: Path) -> "Tokenizer":
        """Load the first vocabulary that the folder has, with the settings beside it."""
        for name, load in vocabularies.LOADERS.items():
            if not (path := folder / name).is_file():
                continue
            try:
                settings = read_settings(folder)
                check_settings(settings, path)
                backend = load(path, settings)
                apply_settings(backend, settings, path)
                if vocabularies.is_stock_albert(backend):
                    vocabularies.split_on_spaces(backend)
                vocabularies.isolate_symbols(backend)
                return cls(backend, settings)
            except UnsupportedSetting as error:
                raise ModelError(f"Cannot use the tokenizer in {folder}: {error}.") from error
            except Exception as error:  # the tokenizers library raises nothing narrower
                raise ModelError(
                    f"Cannot read the tokenizer in {path}: {error}. "
                    "Copy or download the model's tokenizer files again."
                ) from error
        raise ModelError(
            f"{folder} has no tokenizer. Add the model's {' or '.join(vocabularies.LOADERS)}."
        )

    def save(self, folder: Path, *, max_length: int, segments: bool = True) -> None:
        """Without `segments`, transformers gives the model no `token_type_ids`."""
        inputs = ["input_ids", *(["token_type_ids"] if segments else []), "attention_mask"]
        settings = {
            # transformers' AlbertTokenizer would rebuild the pipeline; this class keeps ours.
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_input_names": inputs,
            "model_max_length": max_length,
            **self.settings,
        }
        (folder / "tokenizer.json").write_text(self.serialised(), encoding="utf-8")
        (folder / "tokenizer_config.json").write_text(json.dumps(settings, indent=2) + "\n")

    @property
    def settings(self) -> dict[str, str]:
        """What `serialised` leaves out, under transformers' names."""
        return self.special_tokens | {"truncation_side": self.truncation_side}

    @property
    def special_tokens(self) -> dict[str, str]:
        """Each one's text, under transformers' name for its role."""
        ids = {"cls": self.cls, "sep": self.sep, "unk": self.unknown}
        roles = ids | {"mask": self.mask, "pad": self.pad}
        return {f"{role}_token": self.token(i) for role, i in roles.items() if i is not None}

    def special_count(self, *, pair: bool) -> int:
        """How many tokens `join` adds to one text, or to a pair."""
        return 2 + self.template.separators if pair else 2

    @property
    def size(self) -> int:
        """Rows that the word embedding needs."""
        return max(self._backend.get_vocab().values()) + 1

    @property
    def added_ids(self) -> set[int]:
        """The tokens that are matched whole before a text is split, such as the special ones."""
        return {self.cls, self.sep, *self._backend.get_added_tokens_decoder()}

    def token(self, index: int) -> str:
        return self._backend.id_to_token(index) or ""

    def spelling(self, index: int) -> str:
        """A token as a reader would write it, with no mark for the start of a word."""
        if self.is_byte_level:
            text = str(self._backend.decode([index], skip_special_tokens=False))
            return text.strip() or text
        return PIECE_MARK.sub("", self.token(index))

    def normalised(self, text: str) -> str:
        """As the vocabulary would spell it, such as in lower case."""
        normalizer = self._backend.normalizer
        return normalizer.normalize_str(text) if normalizer else text

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Token ids, without special tokens."""
        plain = [*map(composed, texts)]
        encodings = self._backend.encode_batch_fast(plain, add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    def pieces(self, texts: Sequence[str]) -> list[Pieces]:
        """Token ids with offsets, which never include the space before a word.

        Byte-level tokens that share a character each cover all of it.
        """
        plain = [*map(composed, texts)]
        encodings = self._backend.encode_batch(plain, add_special_tokens=False)
        mark = vocabularies.BYTE_SPACE if self.is_byte_level else vocabularies.SPACE
        found = []
        for text, read, encoding in zip(texts, plain, encodings, strict=True):
            offsets = _trim(read, encoding, mark)
            if len(read) < len(text):
                places = origins(text)
                offsets = [(places[start], places[end]) for start, end in offsets]
            found.append(Pieces(encoding.ids, offsets))
        return found

    def sections(self, *, complete: bool = False) -> dict[str, np.ndarray] | None:
        """The tables with which the C runtime does what `pieces` does, or None if it cannot.

        To cover every character takes a second or two. Without `complete`, they cover common ones
        and the vocabulary's, and C reports a text that has any other.
        """
        sections = tokenizer_sections(self._backend, complete=complete)
        if sections is not None:
            sections["tokenizer.truncates_left"] = np.array([self.truncation_side == "left"], "f8")
        return sections

    def truncated(self, parts: list[T], count: int) -> list[T]:
        """The `count` of a text's tokens or windows that truncation keeps."""
        start = max(0, len(parts) - count) if self.truncation_side == "left" else 0
        return parts[start : start + count]

    def join(self, first: list[int], second: list[int] | None = None) -> Tokens:
        """One text or two in the template, such as `[CLS] first [SEP] second [SEP]`."""
        if second is None:
            return Tokens([self.cls, *first, self.sep], len(first) + 2)
        head = [self.cls, *first, *[self.sep] * self.template.separators]
        ids = [*head, *second, self.sep]
        return Tokens(ids, len(head if self.template.has_segments else ids))

    def with_plain_typography(self) -> "Tokenizer":
        return Tokenizer(vocabularies.fold_typography(self._backend), self.settings)

    def without_segments(self) -> "Tokenizer":
        """For a model that tells the two texts of a pair apart only by the separator."""
        backend = tokenizers.Tokenizer.from_str(self.serialised())
        return Tokenizer(backend, self.settings, replace(self.template, has_segments=False))


def _trim(text: str, encoding: tokenizers.Encoding, mark: str) -> list[tuple[int, int]]:
    offsets = []
    for token, (start, end) in zip(encoding.tokens, encoding.offsets, strict=True):
        if token == mark:  # a bare word-start mark covers no character
            start = end = end if text[start:end].isspace() else start
        while start < end and (text[start].isspace() or not text[start].isprintable()):
            start += 1
        offsets.append((start, end))
    return offsets
