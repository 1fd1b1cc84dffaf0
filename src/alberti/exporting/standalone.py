"""Exports that need no Python: a model's bytes, with the runtime as C or as WebAssembly."""

from dataclasses import dataclass
from pathlib import Path

from alberti.checkpoint.contents import Contents
from alberti.checkpoint.output import output_folder
from alberti.data import ReadOptions, Source
from alberti.engine import Predictor
from alberti.exporting import standalone_check, toolchain
from alberti.exporting.model_bytes import model_bytes
from alberti.exporting.sources import HERE, c_sources

MODEL = "model.alberti"
CONTENTS = {
    "c": Contents(weights=MODEL, manifest="alberti.h", parts=("example.c",)),
    "wasm": Contents(weights=MODEL, manifest="alberti.mjs", parts=("alberti.wasm", "example.mjs")),
}
COMMANDS = {
    "c": f"cc -O2 *.c -lm -pthread && ./a.out {MODEL}",
    "wasm": f"node example.mjs {MODEL}",
}


@dataclass(frozen=True)
class StandaloneResult:
    output: Path
    command: str  # In that folder, it answers each line of stdin.
    megabytes: float  # of model.alberti
    examples: int  # on which it was checked
    max_difference: float  # from the engine's scores
    mean_difference: float


def export_standalone(
    predictor: Predictor,
    kind: str,
    folder: Path,
    data: Source | None,
    reading: ReadOptions,
    *,
    overwrite: bool,
) -> StandaloneResult:
    model, inputs = model_bytes(predictor), standalone_check.sample_inputs(predictor, data, reading)
    if kind == "c":
        files = {name: text.encode() for name, text in c_sources().items()}
        lines = standalone_check.run_program(toolchain.c_program(), model, inputs)
    else:
        paths = [toolchain.wasm_module(), *(HERE / "wasm").glob("*.mjs")]
        files = {path.name: path.read_bytes() for path in paths}
        lines = standalone_check.run_module(files["alberti.wasm"], model, inputs)
    differences = standalone_check.compare(lines, predictor, inputs)
    with output_folder(folder, CONTENTS[kind], overwrite=overwrite) as partial:
        for name, content in (files | {MODEL: model}).items():
            (partial / name).write_bytes(content)
    return StandaloneResult(
        output=folder,
        command=COMMANDS[kind],
        megabytes=len(model) / 1e6,
        examples=len(inputs),
        max_difference=float(differences.max(initial=0)),
        mean_difference=float(differences.sum() / max(1, len(differences))),
    )
