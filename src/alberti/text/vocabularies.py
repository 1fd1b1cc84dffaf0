"""Tokenizers built from whichever file a model has."""

import importlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

SPECIAL = ("<pad>", "<unk>", "[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
SPACE = "▁"

# ALBERT's English vocabulary has none of these, so each would be an unknown token.
TYPOGRAPHY = {"'": "‘’‚‛′", '"': "“”„‟″«»", "-": "‐‑‒–—―−"}
EMOJI = "[\u2600-\u27bf\U0001f000-\U0001faff]"


def from_json(path: Path, settings: Mapping[str, Any]) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(path))
    if _is_stock_albert(tokenizer):
        _split_on_spaces(tokenizer)
    return tokenizer


def from_sentencepiece(path: Path, settings: Mapping[str, Any]) -> Tokenizer:
    schema = importlib.import_module("sentencepiece.sentencepiece_model_pb2")
    proto = schema.ModelProto.FromString(path.read_bytes())
    if not proto.pieces or proto.trainer_spec.model_type != proto.trainer_spec.UNIGRAM:
        raise ValueError("it is not a unigram SentencePiece model")
    # ALBERT was trained with "1999," as two tokens, so such pieces must never win.
    pieces = [
        (entry.piece, entry.score - 100 * (entry.piece[-1] == "," and entry.piece[-2:-1].isdigit()))
        for entry in proto.pieces
    ]
    tokenizer = Tokenizer(models.Unigram(pieces, proto.trainer_spec.unk_id, False))
    # The file holds none of this: Google's code did it before SentencePiece saw the text.
    steps: list[Any] = [normalizers.Replace("``", '"'), normalizers.Replace("''", '"')]
    if not settings.get("keep_accents"):
        steps += [normalizers.NFKD(), normalizers.StripAccents()]
    if settings.get("do_lower_case", True):
        steps.append(normalizers.Lowercase())
    if proto.normalizer_spec.precompiled_charsmap:
        steps.append(normalizers.Precompiled(proto.normalizer_spec.precompiled_charsmap))
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.decoder = decoders.Metaspace()
    _add_special_tokens(tokenizer)
    _split_on_spaces(tokenizer)
    return tokenizer


def from_wordpiece(path: Path, settings: Mapping[str, Any]) -> Tokenizer:
    # Not splitlines(): the Chinese vocabulary has U+2028 as a token.
    lines = path.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
    tokenizer = Tokenizer(models.WordPiece({token: i for i, token in enumerate(lines)}))
    tokenizer.normalizer = normalizers.BertNormalizer(
        lowercase=settings.get("do_lower_case", True),
        strip_accents=settings.get("strip_accents"),
        handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    _add_special_tokens(tokenizer)
    return tokenizer


LOADERS = {
    "tokenizer.json": from_json,
    "spiece.model": from_sentencepiece,
    "vocab.txt": from_wordpiece,
}


def fold_typography(tokenizer: Tokenizer) -> Tokenizer:
    """A copy that reads curly quotes and long dashes as plain ones, where they are unknown."""
    folded = Tokenizer.from_str(tokenizer.to_str())
    unknown = {tokenizer.token_to_id(name) for name in ("<unk>", "[UNK]")}

    def is_known(mark: str) -> bool:
        return unknown.isdisjoint(tokenizer.encode(mark, add_special_tokens=False).ids)

    steps: list[Any] = []
    for plain, marks in TYPOGRAPHY.items():
        missing = "".join(mark for mark in marks if not is_known(mark))
        if missing and is_known(plain):
            steps.append(normalizers.Replace(Regex(f"[{missing}]"), plain))
    if steps:
        folded.normalizer = normalizers.Sequence([*steps, *_steps(folded)])
    # To WordPiece, a word with an emoji attached is one unknown token.
    if folded.pre_tokenizer and len(folded.encode("a🫠", add_special_tokens=False)) == 1:
        apart = pre_tokenizers.Split(Regex(EMOJI), "isolated")
        folded.pre_tokenizer = pre_tokenizers.Sequence([folded.pre_tokenizer, apart])
    return folded


def _is_stock_albert(tokenizer: Tokenizer) -> bool:
    if tokenizer.pre_tokenizer is None:
        return False
    steps = json.loads(tokenizer.pre_tokenizer.__getstate__()).get("pretokenizers", [])
    return [step["type"] for step in steps] == ["WhitespaceSplit", "Metaspace"]


def _split_on_spaces(tokenizer: Tokenizer) -> None:
    """Mark a word's start only where the text has one.

    The stock pipeline also marks whatever follows a special token, so that `[MASK].` gains
    a token that pretraining never showed there. Other text gets the same tokens as from it.
    """
    # If the first character were deleted, the first word would not count as first.
    keep_start = normalizers.Replace(Regex(r"^[\x01-\x1f\x7f-\x9f\p{M}]"), " ")
    one_space = normalizers.Replace(Regex(r"\s+"), " ")
    strip_end = normalizers.Strip(left=False, right=True)
    tokenizer.normalizer = normalizers.Sequence(
        [keep_start, *_steps(tokenizer), one_space, strip_end]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(SPACE, prepend_scheme="first")


def _steps(tokenizer: Tokenizer) -> list[Any]:
    normalizer = tokenizer.normalizer
    if isinstance(normalizer, normalizers.Sequence):
        return [normalizer[i] for i in range(len(normalizer))]
    return [] if normalizer is None else [normalizer]


def _add_special_tokens(tokenizer: Tokenizer) -> None:
    present = [name for name in SPECIAL if tokenizer.token_to_id(name) is not None]
    tokenizer.add_special_tokens([AddedToken(name, normalized=False) for name in present])
