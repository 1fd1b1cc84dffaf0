"""Checks that an exported graph gives the engine's outputs, and times the two."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnxruntime

from alberti.data import ReadOptions, Source
from alberti.engine import Predictor
from alberti.errors import CheckFailed
from alberti.exporting.onnx.graph import GIVEN, INPUTS
from alberti.exporting.samples import FP32_TOLERANCE, INT8_TOLERANCE, SAMPLE, first_examples
from alberti.tasks import Item
from alberti.text import Tokens

CHECK_TOKENS, BATCH = 2048, 8
CHECK_MASK_TOKENS = 256  # A mask head scores the whole vocabulary at every token.

Runner = Callable[[Sequence[Tokens]], list[np.ndarray]]  # It gives each sequence's outputs.


@dataclass(frozen=True)
class Comparison:
    max_difference: float
    mean_difference: float
    onnx_texts_per_second: float
    engine_texts_per_second: float


def sample_sequences(
    predictor: Predictor, data: Source | None, reading: ReadOptions
) -> list[Tokens]:
    """At least two sequences, shortest first. Each reads the tokens that the graph answers for."""
    if data is None:
        sequences = _made_up_sequences(predictor)
    else:
        items = predictor.encode(first_examples(predictor, data, reading))
        sequences = [tokens for item in items for tokens in item.sequences]
    kind, pooling = predictor.task.head_kind, predictor.task.settings().get("pooling")
    totals = np.cumsum([len(tokens.ids) for tokens in sequences])
    count = int(totals.searchsorted(CHECK_MASK_TOKENS if kind == "mask" else CHECK_TOKENS))
    reads_first = kind in ("sequence", "choice") or pooling == "first"
    sequences = [
        tokens._replace(reads=range(1 if reads_first else len(tokens.ids)))
        for tokens in sequences[: max(2, count)]
    ]
    return sorted(sequences, key=lambda tokens: len(tokens.ids))


def compare(graph: bytes, predictor: Predictor, sequences: list[Tokens]) -> Comparison:
    """Raises `CheckFailed` if the serialised graph's outputs are too far from the engine's."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = predictor.threads, 3
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    exported, onnx_speed = _timed(partial(_run_graph, session), sequences)
    expected, engine_speed = _timed(partial(_run_engine, predictor), sequences)
    errors = np.abs(np.concatenate(exported) - np.concatenate(expected))
    if not errors.mean() <= _allowed_error(predictor, expected):  # NaN fails too.
        raise CheckFailed(
            f"The exported model's outputs differ from the engine's by {errors.mean():.3g} on "
            "average, so nothing was written. Try the fp32 model, or another onnxruntime."
        )
    return Comparison(float(errors.max()), float(errors.mean()), onnx_speed, engine_speed)


def _allowed_error(predictor: Predictor, expected: list[np.ndarray]) -> float:
    """In int8 the largest sequence sets the size: an unsure answer is small, but no less noisy."""
    if predictor.int8:
        return INT8_TOLERANCE * max(float(np.abs(values).mean()) for values in expected)
    return FP32_TOLERANCE * float(np.abs(np.concatenate(expected)).mean())


def _made_up_sequences(predictor: Predictor) -> list[Tokens]:
    """Stretches of the sample text. Every other one is a pair, if the model may take pairs."""
    tokenizer, task, config = predictor.tokenizer, predictor.task, predictor.config
    room = task.max_length - tokenizer.special_count(pair=True)
    ids = tokenizer.encode([SAMPLE])[0][:room]
    parts = [ids[start : start + size] for size in (3, 9, 17, 30) for start in range(6)]
    if config.pattern != "full":  # A pattern shows only in a text that is longer than its span.
        parts = [parts[0], (ids * task.max_length)[: min(room, 3 * config.span)]]
    return [
        tokenizer.join(part) if task.texts == 1 or index % 2 else tokenizer.join(part[:2], part[2:])
        for index, part in enumerate(parts)
    ]


def _run_graph(
    session: onnxruntime.InferenceSession, sequences: Sequence[Tokens]
) -> list[np.ndarray]:
    names = [output.name for output in session.get_outputs() if output.name != GIVEN]
    results = []
    for start in range(0, len(sequences), BATCH):
        batch = sequences[start : start + BATCH]
        lengths = [len(tokens.ids) for tokens in batch]
        ids, mask, segments = np.zeros((3, len(batch), max(lengths)), np.int64)
        for row, (tokens, length) in enumerate(zip(batch, lengths, strict=True)):
            ids[row, :length], mask[row, :length] = tokens.ids, 1
            segments[row, tokens.second : length] = 1
        outputs = session.run(names, dict(zip(INPUTS, (ids, mask, segments), strict=True)))
        padded = outputs[0] if len(outputs) == 1 else np.stack(outputs, -1)  # [B, C] or [B, L, C]
        for values, length in zip(padded, lengths, strict=True):
            results.append(values if values.ndim == 1 else values[:length])
    return results


def _run_engine(predictor: Predictor, sequences: Sequence[Tokens]) -> list[np.ndarray]:
    results = predictor.run([Item([tokens]) for tokens in sequences])
    return [predictor.task.logits(outputs) for outputs, _ in results]


def _timed(run: Runner, sequences: Sequence[Tokens]) -> tuple[list[np.ndarray], float]:
    """Each sequence's outputs as a flat array, and the texts a second."""
    time.sleep(0.1)  # This lets the threads of the other runner stop spinning.
    run(sequences[:2])
    start = time.perf_counter()
    outputs = run(sequences)
    speed = len(sequences) / (time.perf_counter() - start)
    return [values.ravel() for values in outputs], speed
