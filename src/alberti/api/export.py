"""`alberti.export`."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

from alberti.api.options import ModelOrPredictor, split_options
from alberti.checkpoint.contents import EXPORT
from alberti.checkpoint.output import check_inputs, check_output, output_folder
from alberti.data import Source
from alberti.errors import ModelError
from alberti.exporting.check import compare, sample_sequences
from alberti.exporting.config import runtime_config
from alberti.exporting.graph import PortableGraph

MAX_BYTES = 2**31 - 2**24  # of one protobuf


@dataclass(frozen=True)
class ExportResult:
    output: Path
    outputs: list[str]  # of the graph
    megabytes: float  # of model.onnx
    kept: list[str]  # speed-ups that the graph has
    not_kept: list[str]
    examples: int  # on which it was checked and timed
    max_difference: float  # from the engine's outputs
    mean_difference: float
    onnx_texts_per_second: float
    engine_texts_per_second: float


def export(
    model: ModelOrPredictor,
    output: str | os.PathLike[str],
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
    check_inputs(folder, [predictor.folder, data])
    stored, task, config = predictor.stored(), predictor.task, predictor.config
    if sum(array.nbytes for array in stored.weights.values()) > MAX_BYTES:
        raise ModelError("One ONNX file holds at most 2 GB. Quantize the model first.")
    graph = PortableGraph(config, task.head(config), stored.weights, task.settings()).model()
    onnx.checker.check_model(graph)
    content, sequences = graph.SerializeToString(), sample_sequences(predictor, data, reading)
    figures = compare(content, predictor, sequences)
    with output_folder(folder, EXPORT, overwrite=overwrite) as partial:
        (partial / "model.onnx").write_bytes(content)
        stored.tokenizer.save(partial, max_length=task.max_length)
        settings = {
            "labels.json": task.labels,
            "task.json": task.settings(),
            "config.json": runtime_config(config, task, stored.tokenizer.pad),
        }
        for name, value in settings.items():
            (partial / name).write_text(json.dumps(value, ensure_ascii=False) + "\n", "utf-8")
    usable = task.head(config).usable(config)
    levers = {
        "packed tokens": True,
        "int8": predictor.int8,
        "early exits": usable.thresholds,
        "n-gram exit": usable.ngrams and usable.thresholds,
        "token dropping": usable.keep < 1,
    }
    lost = ["filling batches again after rows leave"] * bool(levers["early exits"])
    lost += [f"the work that {config.pattern} attention skips"] * (config.pattern != "full")
    if "prompt" in task.settings():
        lost.append("the prompt, which is in task.json")
    return ExportResult(
        output=folder,
        outputs=[entry.name for entry in graph.graph.output],
        megabytes=len(content) / 1e6,
        kept=[name for name, present in levers.items() if present],
        not_kept=[*lost, "sorting texts by length", "windows for long texts"],
        examples=len(sequences),
        **figures,
    )
