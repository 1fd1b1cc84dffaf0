"""A short cut through BERT's tokenizer for ASCII text, which gives the same ids.

The library's pipeline tracks where every character came from. For a text that leaves at an early
exit, that takes longer than the model does.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

import tokenizers

# In printable ASCII, BERT splits at spaces, and around all that is not a letter or a digit.
WORD = re.compile("[0-9A-Za-z]+|[^ ]")
# A character class that lists nothing in ASCII, or that excludes all of it.
CLASS_BEYOND_ASCII = re.compile(r"\[(([^\x00-\x7f](-[^\x00-\x7f])?)+|\^\\x00-\\x7f[^\[\]]*)\]")


@dataclass(frozen=True)
class AsciiWords:
    model: tokenizers.models.WordPiece
    lowercase: bool
    added: re.Pattern[str]  # finds the tokens that are matched before a text is split

    def encode(self, text: str) -> list[int] | None:
        """None for a text that needs the whole pipeline."""
        if not (text.isascii() and text.isprintable()) or self.added.search(text):
            return None
        look_up, longest = self.model.token_to_id, self.model.max_input_chars_per_word
        ids = []
        for word in WORD.findall(text.lower() if self.lowercase else text):
            if len(word) <= longest and (whole := look_up(word)) is not None:
                ids.append(whole)
            else:
                ids += [piece.id for piece in self.model.tokenize(word)]
        return ids


def ascii_words(backend: tokenizers.Tokenizer) -> AsciiWords | None:
    """None unless the backend does to ASCII text exactly what BERT's does."""
    if not isinstance(backend.model, tokenizers.models.WordPiece):
        return None
    steps = [*_steps(backend.normalizer), *_steps(backend.pre_tokenizer)]
    added = [token.content for token in backend.get_added_tokens_decoder().values()]
    if [step["type"] for step in steps] != ["BertNormalizer", "BertPreTokenizer"]:
        return None
    if not all(token.isascii() and token.isprintable() for token in added):
        return None  # once it is normalised, such a token could match ASCII too
    pattern = "|".join(map(re.escape, added)) or "(?!)"
    return AsciiWords(backend.model, steps[0]["lowercase"], re.compile(pattern, re.IGNORECASE))


def _steps(stage: Any) -> list[dict[str, Any]]:
    """Those of a normaliser or a pre-tokenizer that can act on ASCII."""
    if stage is None:
        return []
    whole = json.loads(stage.__getstate__())
    steps = whole.get("normalizers") or whole.get("pretokenizers") or [whole]
    return [step for step in steps if not _spares_ascii(step)]


def _spares_ascii(step: dict[str, Any]) -> bool:
    if step["type"] not in ("Replace", "Split") or step.get("invert"):
        return False
    return all(map(CLASS_BEYOND_ASCII.fullmatch, step["pattern"].get("Regex", "").split("|")))
