"""The base of `fit` when the user names none: ALBERT, or `auto` for text that it cannot read."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from alberti import checkpoint
from alberti.data import Example
from alberti.tasks.coverage import has_english_letters, mismatch
from alberti.text import Tokenizer
from alberti.training.bases import is_auto
from alberti.training.settings import AUTO, FitSettings
from alberti.training.settings_file import AUTO_BUDGET

log = logging.getLogger("alberti")


def with_base_for_language(settings: FitSettings, examples: Sequence[Example]) -> FitSettings:
    """The settings with `--base auto`, if the default base would be refused for these texts."""
    asks_for_albert = settings.recipe or settings.keep_shape or settings.allow_unknown
    if asks_for_albert or is_auto(settings.base) or has_english_letters(examples):
        return settings
    vocabulary = Tokenizer.from_folder(checkpoint.locate(settings.base, weights=False))
    if not mismatch(examples, vocabulary):
        return settings
    log.info("The default base cannot read this text, so another is chosen, as by --base auto.")
    return replace(settings, base=AUTO, time_budget=settings.time_budget or AUTO_BUDGET)
