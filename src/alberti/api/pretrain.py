"""`alberti.pretrain`. PyTorch is loaded only when it is called."""

import os
import time
from collections.abc import Sequence
from typing import Any

from alberti.api.fit import FitResult, fit_result, run_folder
from alberti.data import ReadOptions
from alberti.errors import UsageError
from alberti.files import File
from alberti.messages import shown
from alberti.pretraining.settings import DEFAULTS, PAPER, Pretraining
from alberti.training.settings import LoopSettings
from alberti.training.settings_file import resolve


def pretrain(
    corpus: File | Sequence[File],
    output: File,
    *,
    recipe: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    settings: File | None = None,
    progress: bool = True,
    **options: Any,
) -> FitResult:
    """Train a `preset=` from nothing on raw text, or adapt a `base=` to it.

    `corpus` is files or folders. `recipe="paper"` gives ALBERT's own settings, and `options` are
    those of `alberti pretrain`.
    """
    started = time.monotonic()
    if recipe not in (None, "paper"):
        raise UsageError(f"There is no recipe {recipe!r} for pretraining. The only one is paper.")
    defaults = DEFAULTS | (PAPER if recipe else {})
    loop, own, reading = resolve(
        [LoopSettings, Pretraining, ReadOptions], settings, options, defaults
    )
    sources = [corpus] if isinstance(corpus, str | os.PathLike) else corpus
    inputs = [*sources, own.base, own.tokenizer]
    run = run_folder(output, inputs, resume=resume, overwrite=overwrite)
    from alberti.pretraining.pretrain import pretrain

    with shown(progress):
        return fit_result(run.folder, pretrain(sources, run, loop, own, reading, started))
