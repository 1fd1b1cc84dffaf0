"""`--base auto`: an English encoder for English text, and a multilingual one for the rest."""

import logging
from collections.abc import Sequence
from pathlib import Path

from alberti.data import Example
from alberti.tasks.coverage import MULTILINGUAL, is_beyond_english
from alberti.training.settings import DEFAULT_BASE

log = logging.getLogger("alberti")

AUTO = "auto"


def is_auto(base: str) -> bool:
    """A model in a folder of that name wins, as it does over a hub id."""
    return base == AUTO and not Path(AUTO, "config.json").is_file()


def choose_base(base: str, examples: Sequence[Example]) -> str:
    """The model that `--base` stands for. The choice needs no download."""
    if not is_auto(base):
        return base
    chosen = MULTILINGUAL if is_beyond_english(examples) else DEFAULT_BASE
    log.info(f"--base auto takes {chosen}, going by the letters in the text.")
    return chosen
