"""One tokenizer interface for SentencePiece and WordPiece vocabularies."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import tokenizers

from alberti.errors import ModelError
from alberti.text import vocabularies
from alberti.text.packing import Tokens

SURROGATES = re.compile("[\ud800-\udfff]")


class Pieces(NamedTuple):
    """A text's tokens, without special ones, and the characters that each came from."""

    ids: list[int]
    offsets: list[tuple[int, int]]


class Tokenizer:
    """Special ids come from the vocabulary, since Chinese ALBERT's configs give wrong ones."""

    def __init__(self, backend: tokenizers.Tokenizer) -> None:
        backend.no_padding()
        backend.no_truncation()  # tasks cut text themselves, and count what they cut
        self._backend = backend
        self.cls = self._special("[CLS]")
        self.sep = self._special("[SEP]")
        self.unknown = self._special("<unk>", "[UNK]")
        self.mask: int | None = backend.token_to_id("[MASK]")
        backend.post_processor = tokenizers.processors.TemplateProcessing(
            single="[CLS] $A [SEP]",
            pair="[CLS] $A [SEP] $B:1 [SEP]:1",
            special_tokens=[("[CLS]", self.cls), ("[SEP]", self.sep)],
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tokenizer) and (
            self is other or self.serialised() == other.serialised()
        )

    def serialised(self) -> str:
        return self._backend.to_str()

    @classmethod
    def from_folder(cls, folder: Path) -> "Tokenizer":
        """Load `tokenizer.json`, or else `spiece.model`, or else `vocab.txt`."""
        for name, load in vocabularies.LOADERS.items():
            if not (folder / name).is_file():
                continue
            try:
                settings = folder / "tokenizer_config.json"
                options = json.loads(settings.read_bytes()) if settings.is_file() else {}
                return cls(load(folder / name, options))
            except Exception as error:  # the tokenizers library raises nothing narrower
                raise ModelError(
                    f"Cannot read the tokenizer in {folder / name}: {error}. "
                    "Copy or download the model's tokenizer files again."
                ) from error
        raise ModelError(
            f"{folder} has no tokenizer. Add the model's {' or '.join(vocabularies.LOADERS)}."
        )

    def save(self, folder: Path, *, max_length: int) -> None:
        names = {"cls": self.cls, "sep": self.sep, "unk": self.unknown, "mask": self.mask}
        names["pad"] = self._backend.token_to_id("<pad>") or self._backend.token_to_id("[PAD]") or 0
        settings = {
            # transformers' AlbertTokenizer would rebuild the pipeline; this class keeps ours.
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_input_names": ["input_ids", "token_type_ids", "attention_mask"],
            "model_max_length": max_length,
            **{f"{role}_token": self.token(i) for role, i in names.items() if i is not None},
        }
        (folder / "tokenizer.json").write_text(self.serialised(), encoding="utf-8")
        (folder / "tokenizer_config.json").write_text(json.dumps(settings, indent=2) + "\n")

    @property
    def size(self) -> int:
        """Rows that the word embedding needs."""
        return max(self._backend.get_vocab().values()) + 1

    def token(self, index: int) -> str:
        return self._backend.id_to_token(index) or ""

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Token ids, without special tokens."""
        encodings = self._backend.encode_batch_fast(_whole(texts), add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    def pieces(self, texts: Sequence[str]) -> list[Pieces]:
        """Token ids with offsets, which never include the space before a word."""
        encodings = self._backend.encode_batch(_whole(texts), add_special_tokens=False)
        return [
            Pieces(encoding.ids, _trim(text, encoding))
            for text, encoding in zip(texts, encodings, strict=True)
        ]

    def join(self, first: list[int], second: list[int] | None = None) -> Tokens:
        """`[CLS] first [SEP]`, then `second [SEP]` if there is one."""
        ids = [self.cls, *first, self.sep]
        return Tokens(ids if second is None else [*ids, *second, self.sep], len(ids))

    def with_plain_typography(self) -> "Tokenizer":
        return Tokenizer(vocabularies.fold_typography(self._backend))

    def _special(self, *names: str) -> int:
        for name in names:
            if (index := self._backend.token_to_id(name)) is not None:
                return int(index)
        raise ValueError(f"it has no {' or '.join(names)} token")


def _whole(texts: Sequence[str]) -> list[str]:
    """Half of an emoji cannot be encoded as UTF-8. One character stands for it: offsets hold."""
    return [text if text.isascii() else SURROGATES.sub("\ufffd", text) for text in texts]


def _trim(text: str, encoding: tokenizers.Encoding) -> list[tuple[int, int]]:
    offsets = []
    for token, (start, end) in zip(encoding.tokens, encoding.offsets, strict=True):
        if token == vocabularies.SPACE:  # a bare word-start mark covers no character
            start = end = end if text[start:end].isspace() else start
        while start < end and (text[start].isspace() or not text[start].isprintable()):
            start += 1
        offsets.append((start, end))
    return offsets
