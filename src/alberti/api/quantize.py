"""`alberti.quantize`."""

from pathlib import Path
from typing import Any

from alberti import checkpoint
from alberti.api.options import read_options
from alberti.checkpoint.output import check_output
from alberti.compression.quantization.quantize import QuantizeResult, quantize_model
from alberti.compression.quantization.verify import MIN_AGREEMENT
from alberti.data import Source
from alberti.engine.options import ModelOptions
from alberti.errors import UsageError
from alberti.files import File
from alberti.messages import shown
from alberti.options import split_off


def quantize(
    model: checkpoint.Model,
    data: Source,
    output: File,
    *,
    min_agreement: float = MIN_AGREEMENT,
    overwrite: bool = False,
    progress: bool = True,
    **options: Any,
) -> QuantizeResult:
    """Save an int8 copy of a model, if it agrees with the original. `data` needs no labels.

    Raises `CheckFailed`, and writes nothing, if agreement is under `min_agreement`. `options` are
    `task`, `pooling` and `threads` as for `load`, and those that say how to read the data.
    """
    own, others = split_off(ModelOptions, options)
    folder, loading, reading = Path(output).expanduser(), ModelOptions(**own), read_options(others)
    if not min_agreement >= 0:
        raise UsageError(f"--min-agreement is a fraction such as 0.98, not {min_agreement}.")
    check_output(folder, overwrite=overwrite)
    with shown(progress):
        return quantize_model(
            model, data, folder, loading, reading, min_agreement=min_agreement, overwrite=overwrite
        )
