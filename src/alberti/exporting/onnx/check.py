"""Holding an exported file against the engine: the same outputs, and the speed of each."""

import time
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np
import onnxruntime

from alberti.data import Example, ReadOptions, Source
from alberti.engine import Predictor
from alberti.errors import CheckFailed, DataError
from alberti.exporting.onnx.graph import GIVEN, INPUTS
from alberti.tasks import Item
from alberti.text import Tokens

CHECK_ROWS, CHECK_TOKENS, BATCH = 64, 2048, 8
# Of the mean difference, against the outputs' size. In int8 a change in the last bit can move a
# value to the next level, so two right graphs differ by about as much as int8 does from fp32.
TOLERANCE = {False: 1e-3, True: 0.1}
SAMPLE = (
    "The parcel came two days late, but the people who answered my call were kind and quick. "
    "我觉得还不错。 Nobody in Paris could say why the film, which cost 40 million, was so dull!"
)


def first_examples(predictor: Predictor, data: Source, reading: ReadOptions) -> list[Example]:
    with predictor.task.open(data, reading) as inputs:
        examples = [example for example, _ in islice(inputs, CHECK_ROWS)]
    if not examples:
        raise DataError(f"{inputs.name} has no rows to check on. Give a file with some texts.")
    return examples


def sample_sequences(
    predictor: Predictor, data: Source | None, reading: ReadOptions
) -> list[Tokens]:
    words, task = predictor.tokenizer, predictor.task
    if data is None:
        room = task.max_length - words.special_count(pair=True)
        ids = words.encode([SAMPLE])[0][:room]
        parts = [ids[start : start + size] for size in (3, 9, 17, 30) for start in range(6)]
        if predictor.config.pattern != "full":  # long enough for it to show
            parts = [
                parts[0],
                (ids * task.max_length)[: min(room, 3 * predictor.config.span)],
            ]
        found = [
            words.join(p) if task.texts == 1 or n % 2 else words.join(p[:2], p[2:])
            for n, p in enumerate(parts)
        ]
    else:
        examples = first_examples(predictor, data, reading)
        found = [tokens for item in predictor.encode(examples) for tokens in item.sequences]
    limit = CHECK_TOKENS // (8 if task.head_kind == "mask" else 1)  # it scores every word at each
    found = found[: max(2, int(np.searchsorted(np.cumsum([len(t.ids) for t in found]), limit)))]
    whole = (
        task.head_kind not in ("sequence", "choice") and task.settings().get("pooling") != "first"
    )
    found = [t._replace(reads=range(len(t.ids) if whole else 1)) for t in found]
    return sorted(found, key=lambda tokens: len(tokens.ids))


def compare(content: bytes, predictor: Predictor, sequences: list[Tokens]) -> dict[str, float]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = predictor.threads, 3
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs() if output.name != GIVEN]

    def through_file(part: Sequence[Tokens]) -> list[np.ndarray]:
        found = []
        for start in range(0, len(part), BATCH):
            batch = part[start : start + BATCH]
            arrays = np.zeros((3, len(batch), max(len(t.ids) for t in batch)), np.int64)
            for row, (ids, second, _) in enumerate(batch):
                arrays[:, row, : len(ids)] = ids, np.ones(len(ids)), np.arange(len(ids)) >= second
            outputs = session.run(names, dict(zip(INPUTS, arrays, strict=True)))
            values = outputs[0] if len(outputs) == 1 else np.stack(outputs, -1)
            found += [
                v if v.ndim == 1 else v[: len(t.ids)] for v, t in zip(values, batch, strict=True)
            ]
        return found

    def through_engine(part: Sequence[Tokens]) -> list[np.ndarray]:
        return [predictor.task.logits(rows) for rows, _ in predictor.run([Item([t]) for t in part])]

    def timed(run: Callable[[Sequence[Tokens]], list[np.ndarray]]) -> tuple[np.ndarray, float]:
        time.sleep(0.1)  # the other one's threads stop spinning
        run(sequences[:2])
        clock = time.perf_counter()
        found = run(sequences)
        speed = len(sequences) / (time.perf_counter() - clock)
        return np.concatenate([values.ravel() for values in found]), speed

    (theirs, onnx_speed), (ours, engine_speed) = timed(through_file), timed(through_engine)
    errors = np.abs(theirs - ours)
    if not errors.mean() <= TOLERANCE[predictor.int8] * np.abs(ours).mean():
        raise CheckFailed(
            f"The exported model's outputs differ from the engine's by {errors.mean():.3g} on "
            "average, so nothing was written. Try the fp32 model, or another onnxruntime."
        )
    return {
        "max_difference": float(errors.max()),
        "mean_difference": float(errors.mean()),
        "onnx_texts_per_second": onnx_speed,
        "engine_texts_per_second": engine_speed,
    }
