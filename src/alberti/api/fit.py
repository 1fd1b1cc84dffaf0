"""`alberti.fit`. PyTorch is loaded only when it is called."""

import logging
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from alberti.checkpoint.output import check_inputs
from alberti.data import Source
from alberti.errors import require
from alberti.files import File
from alberti.messages import shown
from alberti.publishing import rival
from alberti.publishing.card import NO_SCORE, all_warnings
from alberti.training.reading import Sources
from alberti.training.settings import ALBERT, FitSettings
from alberti.training.settings_file import resolve_fit

if TYPE_CHECKING:
    from alberti.training.loop.folder import RunFolder

log = logging.getLogger("alberti")


@dataclass(frozen=True)
class FitResult:
    output: Path
    task: str
    metric: str
    scores: dict[str, float]  # on the validation rows; empty if those are no fair sample
    baselines: dict[str, dict[str, float]]
    training: dict[str, Any]
    warnings: list[str]


def fit(
    data: Source,
    output: File,
    *,
    valid: Source | None = None,
    resume: bool = False,
    overwrite: bool = False,
    settings: File | None = None,
    progress: bool = True,
    **options: Any,
) -> FitResult:
    """Fine-tune a model on labelled data, and save the best one in the folder `output`.

    `data` and `valid` are files, lists of `(text, label)` or data frames. `options` are those
    of `alberti fit`, with underscores: `base=`, `epochs=`, `label_column=` and so on. They win
    over the TOML file `settings`.
    """
    started = time.monotonic()
    chosen, reading = resolve_fit(settings, options)
    folder = run_folder(output, [data, valid, chosen.base], resume=resume, overwrite=overwrite)
    from alberti.pipeline.fit import fit

    sources = Sources(data, valid, None, reading)
    with shown(progress):
        history = fit(sources, folder, chosen, started, names_base=names_base(options, chosen))
        result = fit_result(folder.folder, history)
        if not result.scores:
            log.warning(NO_SCORE)
            return replace(result, warnings=[*result.warnings, NO_SCORE])
        if defeat := rival.defeat(history):
            log.warning(defeat)
    return result


def names_base(options: dict[str, Any], chosen: FitSettings) -> bool:
    """Whether the caller or a settings file gave a base, so that it is not just the default."""
    return bool(options.get("base")) or chosen.base != ALBERT


def run_folder(output: File, inputs: list[Any], **how: bool) -> "RunFolder":
    """The folder of a command that trains. It is refused if it would replace any of `inputs`."""
    require_training()
    from alberti.training.loop.folder import RunFolder

    check_inputs(path := Path(output).expanduser(), inputs)
    return RunFolder(path, **how)


def require_training() -> None:
    for module in ("torch", "psutil", "matplotlib", "tensorboard"):
        require(module, "train")


def fit_result(folder: Path, history: dict[str, Any]) -> FitResult:
    baselines = dict(history["scores"])
    return FitResult(
        output=folder,
        task=history["settings"]["task"],
        metric=history["settings"]["metric"],
        scores=baselines.pop("model", {}),
        baselines=baselines,
        training=history["training"],
        warnings=all_warnings(history),
    )
