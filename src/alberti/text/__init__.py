"""From text to packed tokens."""

from alberti.text.packing import Packed, Tokens, batch_by_tokens, pack
from alberti.text.tokenizer import Pieces, Tokenizer
from alberti.text.windows import fit_pair, window_starts

__all__ = [
    "Packed",
    "Pieces",
    "Tokenizer",
    "Tokens",
    "batch_by_tokens",
    "fit_pair",
    "pack",
    "window_starts",
]
