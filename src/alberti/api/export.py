"""`alberti.export`."""

from pathlib import Path
from typing import Any

from alberti.api.options import ModelOrPredictor, split_options
from alberti.checkpoint.contents import EXPORT
from alberti.checkpoint.output import check_inputs, check_output
from alberti.data import Source
from alberti.data.options import FORMATS as DATA_FORMATS
from alberti.errors import UsageError
from alberti.exporting.onnx.export import ExportResult, export_model
from alberti.exporting.standalone import CONTENTS, StandaloneResult, export_standalone
from alberti.files import File
from alberti.options import changed, warn_of_unused

FORMATS = {"onnx": EXPORT, **CONTENTS}


def export(
    model: ModelOrPredictor,
    output: File,
    *,
    format: str = "onnx",
    data: Source | None = None,
    overwrite: bool = False,
    **options: Any,
) -> ExportResult | StandaloneResult:
    """Write a model for use without Alberti, if it answers there as the engine does.

    `format` is "onnx" for one ONNX file with its tokenizer and labels, "c" for the model with the
    sources of the runtime, or "wasm" for the model with a WebAssembly module. It is checked on the
    first rows of `data`, or else on sample texts. `options` are those of `load`, and those that say
    how to read the data.
    """
    if format in DATA_FORMATS:  # As in every other command, this says how to read the data.
        format, options = "onnx", options | {"format": format}
    if format not in FORMATS:
        raise UsageError(f"--format is onnx, c or wasm, not {format!r}.")
    folder = Path(output).expanduser()
    check_output(folder, FORMATS[format], overwrite=overwrite)
    predictor, reading = split_options(model, options)
    if data is None:
        warn_of_unused(changed(reading, options), "an export without --data")
    check_inputs(folder, [predictor.folder, data])
    if format == "onnx":
        return export_model(predictor, folder, data, reading, overwrite=overwrite)
    return export_standalone(predictor, format, folder, data, reading, overwrite=overwrite)
