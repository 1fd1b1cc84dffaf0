"""`alberti.export`."""

from pathlib import Path
from typing import Any

from alberti.api.options import ModelOrPredictor, split_options
from alberti.checkpoint.contents import EXPORT
from alberti.checkpoint.output import check_inputs, check_output
from alberti.data import Source
from alberti.exporting.folder import ExportResult, export_model
from alberti.files import File
from alberti.options import changed, warn_of_unused


def export(
    model: ModelOrPredictor,
    output: File,
    *,
    data: Source | None = None,
    overwrite: bool = False,
    **options: Any,
) -> ExportResult:
    """Write one ONNX file with its tokenizer and labels, if it answers as the engine does.

    It is checked and timed on the first rows of `data`, or else on sample texts. `options` are
    those of `load`, and those that say how to read the data.
    """
    folder = Path(output).expanduser()
    check_output(folder, EXPORT, overwrite=overwrite)
    predictor, reading = split_options(model, options)
    if data is None:
        warn_of_unused(changed(reading, options), "an export without --data")
    check_inputs(folder, [predictor.folder, data])
    return export_model(predictor, folder, data, reading, overwrite=overwrite)
