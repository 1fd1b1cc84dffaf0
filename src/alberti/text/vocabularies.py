"""Tokenizers built from whichever file a model has."""

import importlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from unicodedata import category

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from alberti.text.specials import token_text

SPECIAL = ("<pad>", "<unk>", "[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
ROBERTA_SPECIAL = ("<s>", "<pad>", "</s>", "<unk>")  # in the order of their ids
SPACE = "▁"
BYTE_SPACE = "Ġ"  # how a byte-level vocabulary spells a space

# ALBERT's English vocabulary has none of these, so each would be an unknown token.
TYPOGRAPHY = {"'": "‘’‚‛′", '"': "“”„‟″«»", "-": "‐‑‒–—―−"}
EMOJI = "⌚⌛⏩-⏺◽◾⬛⬜⭐⭕\u2600-\u266c\u2670-\u27bf\U0001f000-\U0001faff"  # not ♭, ♮ or ♯
# Earlier releases saved a slower step with this pattern, which `isolate_symbols` replaces.
FORMER_EMOJI = "[\u2600-\u27bf\U0001f000-\U0001faff]"
EMOJI_MARKS = "\u20e3\ufe0e\ufe0f"  # a keycap, and the choice between text and a picture


def from_json(path: Path, settings: Mapping[str, Any]) -> Tokenizer:
    return Tokenizer.from_file(str(path))


def from_sentencepiece(path: Path, settings: Mapping[str, Any]) -> Tokenizer:
    proto = _read_unigram(path)
    # ALBERT was trained with "1999," as two tokens, so such pieces must never win.
    pieces = [
        (entry.piece, entry.score - 100 if _ends_with_digit_and_comma(entry.piece) else entry.score)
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
    split_on_spaces(tokenizer)
    return tokenizer


def from_wordpiece(path: Path, settings: Mapping[str, Any]) -> Tokenizer:
    # Not splitlines(): the Chinese vocabulary has U+2028 as a token.
    lines = path.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
    unknown = token_text(settings.get("unk_token"))
    numbers = {token: i for i, token in enumerate(lines)}
    tokenizer = Tokenizer(
        models.WordPiece(numbers, unk_token=unknown if unknown in numbers else "[UNK]")
    )
    tokenizer.normalizer = normalizers.BertNormalizer(
        lowercase=settings.get("do_lower_case", True),
        strip_accents=settings.get("strip_accents"),
        handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    _add_special_tokens(tokenizer)
    return tokenizer


def from_byte_pairs(path: Path, settings: Mapping[str, Any]) -> Tokenizer:
    """RoBERTa's `vocab.json`, with `merges.txt` beside it."""
    tokenizer = Tokenizer(models.BPE.from_file(str(path), str(path.with_name(MERGES))))
    prefixed = bool(settings.get("add_prefix_space"))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=prefixed)
    tokenizer.decoder = decoders.ByteLevel()
    _add_special_tokens(tokenizer, (*ROBERTA_SPECIAL, "<mask>"))
    return tokenizer


def from_fairseq_pieces(path: Path, settings: Mapping[str, Any]) -> Tokenizer:
    """XLM-R's pieces. fairseq put its four special tokens in place of the file's three."""
    proto = _read_unigram(path)
    pieces = [(token, 0.0) for token in ROBERTA_SPECIAL]
    pieces += [*((entry.piece, entry.score) for entry in proto.pieces[3:]), ("<mask>", 0.0)]
    tokenizer = Tokenizer(models.Unigram(pieces, ROBERTA_SPECIAL.index("<unk>"), False))
    if proto.normalizer_spec.precompiled_charsmap:
        tokenizer.normalizer = normalizers.Precompiled(proto.normalizer_spec.precompiled_charsmap)
    steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace(SPACE)]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    tokenizer.decoder = decoders.Metaspace()
    _add_special_tokens(tokenizer, (*ROBERTA_SPECIAL, "<mask>"))
    return tokenizer


MERGES = "merges.txt"
LOADERS = {
    "tokenizer.json": from_json,
    "spiece.model": from_sentencepiece,
    "vocab.txt": from_wordpiece,
    "vocab.json": from_byte_pairs,
    "sentencepiece.bpe.model": from_fairseq_pieces,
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
        folded.normalizer = normalizers.Sequence([*steps, *normalizer_steps(folded)])
    return folded


def isolate_symbols(tokenizer: Tokenizer) -> None:
    """Split symbols from words, since WordPiece makes one unknown token of a word that has one.

    Emoji are always split off. Another symbol stays if the vocabulary has it as a `##` piece.
    """
    splitter = tokenizer.pre_tokenizer
    if not isinstance(tokenizer.model, models.WordPiece) or splitter is None:
        return
    if len(splitter.pre_tokenize_str("a\ufe0f")) > 1:  # It was saved with this step already.
        return
    endings = (token[2] for token in tokenizer.get_vocab() if len(token) == 3 and token[:2] == "##")
    codes = sorted(ord(each) for each in endings if category(each)[0] == "S")
    known = "".join(rf"\u{code:04x}" for code in codes if 0x7F < code <= 0xFFFF)
    symbols = Regex(rf"[{EMOJI}{EMOJI_MARKS}]|[^\x00-\x7f{known}\P{{S}}]")
    present: Any = splitter if isinstance(splitter, pre_tokenizers.Sequence) else [splitter]
    steps = [step for step in present if FORMER_EMOJI not in step.__getstate__().decode()]
    # As the first step it searches each text once, and not each word.
    apart = pre_tokenizers.Split(symbols, "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([apart, *steps])


def is_stock_albert(tokenizer: Tokenizer) -> bool:
    if tokenizer.pre_tokenizer is None or tokenizer.token_to_id("[CLS]") is None:
        return False
    steps = json.loads(tokenizer.pre_tokenizer.__getstate__()).get("pretokenizers", [])
    return [step["type"] for step in steps] == ["WhitespaceSplit", "Metaspace"]


def split_on_spaces(tokenizer: Tokenizer) -> None:
    """Mark a word's start only where the text has one.

    The stock pipeline also marks whatever follows a special token, so that `[MASK].` gains
    a token that pretraining never showed there. Other text gets the same tokens as from it.
    """
    # If the first character were deleted, the first word would not count as first.
    keep_start = normalizers.Replace(Regex(r"^[\x01-\x1f\x7f-\x9f\p{M}]"), " ")
    one_space = normalizers.Replace(Regex(r"\s+"), " ")
    strip_end = normalizers.Strip(left=False, right=True)
    tokenizer.normalizer = normalizers.Sequence(
        [keep_start, *normalizer_steps(tokenizer), one_space, strip_end]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(SPACE, prepend_scheme="first")


def normalizer_steps(tokenizer: Tokenizer) -> list[Any]:
    normalizer = tokenizer.normalizer
    if isinstance(normalizer, normalizers.Sequence):
        return [normalizer[i] for i in range(len(normalizer))]
    return [] if normalizer is None else [normalizer]


def _ends_with_digit_and_comma(piece: str) -> bool:
    return piece[-1] == "," and piece[-2:-1].isdigit()


def _read_unigram(path: Path) -> Any:
    schema = importlib.import_module("sentencepiece.sentencepiece_model_pb2")
    proto = schema.ModelProto.FromString(path.read_bytes())
    if not proto.pieces or proto.trainer_spec.model_type != proto.trainer_spec.UNIGRAM:
        raise ValueError("it is not a unigram SentencePiece model")
    return proto


def _add_special_tokens(tokenizer: Tokenizer, names: Sequence[str] = SPECIAL) -> None:
    # RoBERTa's mask stands for a word together with the space before it.
    tokens = [AddedToken(name, lstrip=name == "<mask>", normalized=False) for name in names]
    tokenizer.add_special_tokens(
        [t for t in tokens if tokenizer.token_to_id(t.content) is not None]
    )
