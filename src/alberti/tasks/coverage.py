"""Whether a model's vocabulary can read a text at all."""

import re
from collections.abc import Sequence

from alberti.data import Example
from alberti.data.examples.tags import UNSPACED
from alberti.text import Tokenizer
from alberti.text.scripts import is_multilingual

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_UNKNOWN = 0.3
MAX_FOREIGN_LETTERS = 0.02  # English has a few, in names and borrowed words
# These are common in English and rare in other languages. They make up a fifth of English prose.
ENGLISH_WORDS = frozenset(
    """the and you your that this these there they their with for from have has had were been not
    it my she his what when where which who why how would could should can does did about but very
    are be by if or""".split()  # noqa: SIM905
)
LEAST_ENGLISH_WORDS = 0.08
SAMPLE_ROWS, SAMPLE_CHARACTERS = 300, 1000


def unknown_share(examples: Sequence[Example], tokenizer: Tokenizer) -> float:
    """The share of characters in unknown tokens, since one such token may be a whole sentence."""
    texts = _sample(examples)
    unknown = sum(
        end - start
        for pieces in tokenizer.pieces(texts)
        for token, (start, end) in zip(*pieces, strict=True)
        if token == tokenizer.unknown
    )
    return min(1.0, unknown / max(1, sum(len("".join(text.split())) for text in texts)))


def is_english(examples: Sequence[Example]) -> bool:
    """Whether the text has English's letters, which many languages share, and its common words."""
    words = [word for text in _sample(examples) for word in re.findall(r"[^\W\d_]+", text.lower())]
    small = sum(word in ENGLISH_WORDS for word in words)
    return has_english_letters(examples) and small >= LEAST_ENGLISH_WORDS * len(words)


def has_english_letters(examples: Sequence[Example]) -> bool:
    """Whether few letters are outside A to Z. An English vocabulary loses or flattens those."""
    letters = [letter for text in _sample(examples) for letter in text if letter.isalpha()]
    return sum(not letter.isascii() for letter in letters) <= MAX_FOREIGN_LETTERS * len(letters)


def language_note(examples: Sequence[Example], tokenizer: Tokenizer) -> str | None:
    """A sentence for the user, if the vocabulary is English and the text is not."""
    if is_english(examples):
        return None
    encoded = tokenizer.encode([f" {word}" for word in ENGLISH_WORDS])
    knows_english = all(len(ids) <= 1 and tokenizer.unknown not in ids for ids in encoded)
    if not knows_english or is_multilingual(tokenizer):
        return None
    return (
        "The text does not look like English, and the base is an English model. If it is in "
        f"another language, give --base auto, or a model for that language such as {MULTILINGUAL}."
    )


def may_be_unknown(examples: Sequence[Example]) -> bool:
    """A quick test that spares mostly ASCII text the cost of `mismatch`."""
    beyond_ascii = sum(len(e.text) for e in examples if not e.text.isascii())
    return beyond_ascii > MAX_UNKNOWN * sum(len(example.text) for example in examples)


def mismatch(
    examples: Sequence[Example], tokenizer: Tokenizer, *, is_compressed: bool = False
) -> str | None:
    """A sentence for the user, if much of the text is unknown."""
    if (share := unknown_share(examples, tokenizer)) <= MAX_UNKNOWN:
        return None
    text = "".join(_sample(examples))
    chinese = len(re.findall(f"[{UNSPACED}]", text)) > MAX_UNKNOWN * len(text) / 2
    remedy = (
        "Fit with --base auto, or with a Chinese model such as voidful/albert_chinese_base."
        if chinese
        else "Fit with --base auto, or with a --base for this language."
    )
    if is_compressed:
        remedy += " If its teacher reads this text, compress that again with some in --unlabelled."
    return f"{share:.0%} of the characters are unknown to the model's vocabulary. {remedy}"


def _sample(examples: Sequence[Example]) -> list[str]:
    some = examples[:: len(examples) // SAMPLE_ROWS + 1]
    return [text[:SAMPLE_CHARACTERS] for e in some for text in (e.text, e.pair) if text]
