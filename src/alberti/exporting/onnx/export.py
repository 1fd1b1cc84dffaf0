"""Writes an ONNX export: the graph, if it passes its check, and the files that go beside it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import onnx

from alberti.checkpoint.contents import EXPORT
from alberti.checkpoint.output import output_folder
from alberti.data import ReadOptions, Source
from alberti.engine import Predictor
from alberti.errors import ModelError, UsageError
from alberti.exporting.onnx.check import compare, sample_sequences
from alberti.exporting.onnx.config import runtime_config
from alberti.exporting.onnx.graph import PortableGraph
from alberti.tasks.passages import FEW_ROWS, MOST_SAFE_FOCUS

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


def export_model(
    predictor: Predictor,
    folder: Path,
    data: Source | None,
    reading: ReadOptions,
    *,
    overwrite: bool,
) -> ExportResult:
    if predictor.task.settings().get("focus", 0) > MOST_SAFE_FOCUS:
        raise UsageError(
            f"{predictor.name} reads only the sentences that best match the question, and does far "
            "worse on a whole passage. An ONNX graph gets no text, so it cannot pick them. Build "
            f"it from {FEW_ROWS:,} questions or more, or from a --base that answers questions "
            "already. Or, if your passages are only a sentence or two, export it with --focus 0."
        )
    # The graph is not told which tokens start a word, so a tagger cannot leave early there.
    loses_exits = predictor.task.head_kind == "token" and bool(predictor.config.thresholds)
    if loses_exits:
        predictor = Predictor(predictor.folder, **asdict(predictor.options) | {"exit_threshold": 1})
    stored, task, config = predictor.stored(), predictor.task, predictor.config
    if sum(array.nbytes for array in stored.weights.values()) > MAX_BYTES:
        raise ModelError("One ONNX file holds at most 2 GB. Quantize the model first.")
    graph = PortableGraph(config, stored.weights, task).model()
    onnx.checker.check_model(graph)
    content, sequences = graph.SerializeToString(), sample_sequences(predictor, data, reading)
    comparison = compare(content, predictor, sequences)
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
    kept, not_kept = _speedups(predictor)
    return ExportResult(
        output=folder,
        outputs=[entry.name for entry in graph.graph.output],
        megabytes=len(content) / 1e6,
        kept=kept,
        not_kept=["early exits", *not_kept] if loses_exits else not_kept,
        examples=len(sequences),
        **asdict(comparison),
    )


def _speedups(predictor: Predictor) -> tuple[list[str], list[str]]:
    """What the engine does that the graph does too, and what it does not."""
    task = predictor.task
    config = task.head(predictor.config).usable(predictor.config)
    kept = {
        "packed tokens": True,
        "int8": predictor.int8,
        "early exits": config.thresholds,
        "n-gram exit": config.ngrams and config.thresholds,
        "token dropping": config.keep < 1,
    }
    not_kept = {
        "filling batches again after rows leave": config.thresholds,
        f"the work that {config.pattern} attention skips": config.pattern != "full",
        "the prompt, which is in task.json": bool(task.settings().get("prompt")),
        "passing over sentences that do not match the question": bool(task.settings().get("focus")),
        "sorting texts by length": True,
        "windows for long texts": True,
    }
    return [name for name in kept if kept[name]], [name for name in not_kept if not_kept[name]]
