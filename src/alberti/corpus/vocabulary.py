"""Training a tokenizer: unigram for spaced languages, WordPiece for Chinese."""

import io
import json
import logging
import random
import re
import tempfile
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import tokenizers
from tokenizers import normalizers

from alberti.data.examples.tags import UNSPACED
from alberti.errors import DataError
from alberti.text import Tokenizer

log = logging.getLogger("alberti")

CHARACTERS_A_PIECE = 500  # of text to train on. More would change little, and cost memory.
LONGEST_LINE = 1000


def train_tokenizer(
    documents: Iterable[list[str]], size: int, *, exact: bool, keep_case: bool, keep_accents: bool
) -> Tokenizer:
    """Unless `exact`, the vocabulary is smaller than `size` where the text has no more pieces.

    Accents are kept in any case where the text has many, as Hindi and Norwegian do.
    """
    lines = _sample(documents, CHARACTERS_A_PIECE * size)
    if not lines:
        raise DataError("The corpus is empty: it has no text.")
    some = "".join(lines[:2000])
    marks = sum(unicodedata.category(c)[0] == "M" for c in unicodedata.normalize("NFKD", some))
    if not keep_accents and marks > len(some) / 100:
        log.info("This text has many accents or vowel signs, so the tokenizer keeps them.")
        keep_accents = True
    settings = {
        "do_lower_case": not keep_case,
        "keep_accents": keep_accents,
        "strip_accents": not keep_accents,
    }
    chinese = len(re.findall(f"[{UNSPACED}]", some)) > len(some) / 4
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
        (_wordpiece if chinese else _unigram)(lines, size, settings, folder)
        tokenizer = Tokenizer.from_folder(folder)
    if tokenizer.size < size:
        fact = f"The text supports a vocabulary of {tokenizer.size:,} tokens, not {size:,}."
        if exact:
            raise DataError(f"{fact} Leave out --vocab-size to take that, or give more text.")
        log.info(fact)
    return tokenizer


def _sample(documents: Iterable[list[str]], characters: int) -> list[str]:
    """Lines from all over the corpus: whenever there are too many, a random tenth goes."""
    rng, share, size = random.Random(0), 1.0, 0
    kept: list[tuple[float, str]] = []
    for paragraph in (paragraph for document in documents for paragraph in document):
        for start in range(0, len(paragraph), LONGEST_LINE):
            if (draw := rng.random()) < share:
                kept.append((draw, paragraph[start : start + LONGEST_LINE]))
                size += len(kept[-1][1])
            if size > characters and len(kept) > 1000:
                share *= 0.9
                kept = [entry for entry in kept if entry[0] < share]
                size = sum(len(line) for _, line in kept)
    return [line for _, line in sorted(kept)]


def _unigram(lines: list[str], size: int, settings: dict[str, bool], folder: Path) -> None:
    import sentencepiece

    steps = [] if settings["keep_accents"] else [normalizers.NFKD(), normalizers.StripAccents()]
    if settings["do_lower_case"]:
        steps.append(normalizers.Lowercase())
    normalizer = normalizers.Sequence(steps)
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=map(normalizer.normalize_str, lines),
            model_writer=model,
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=0.99995,
            control_symbols=["[CLS]", "[SEP]", "[MASK]"],
            pad_id=0,
            unk_id=1,
            bos_id=-1,
            eos_id=-1,
            num_threads=2,  # the result depends on their number
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        raise DataError(
            f"No vocabulary of {size:,} tokens can be trained on this text. It needs one for each "
            "character at least: raise --vocab-size, or give more text."
        ) from error
    (folder / "spiece.model").write_bytes(model.getvalue())


def _wordpiece(lines: list[str], size: int, settings: dict[str, bool], folder: Path) -> None:
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece())
    tokenizer.normalizer = normalizers.BertNormalizer(
        lowercase=settings["do_lower_case"], strip_accents=settings["strip_accents"]
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    trainer = tokenizers.trainers.WordPieceTrainer(
        vocab_size=size,
        min_frequency=2,
        limit_alphabet=size * 4 // 5,
        special_tokens=special,
        show_progress=False,
    )
    tokenizer.train_from_iterator(lines, trainer)
    numbers = tokenizer.get_vocab()
    pieces = sorted(numbers, key=numbers.__getitem__)[len(special) : size]
    (folder / "vocab.txt").write_text("\n".join([*special, *sorted(pieces)]), encoding="utf-8")
