"""`quantize`: calibrate on some rows, check on others, and save the int8 copy if it agrees."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from alberti import checkpoint
from alberti.analysis.timing import slower_warning, texts_per_second
from alberti.checkpoint import Checkpoint
from alberti.checkpoint.int8 import compacted
from alberti.checkpoint.order import read_for
from alberti.checkpoint.output import check_inputs
from alberti.checkpoint.threshold import without_threshold
from alberti.compression.quantization.samples import draw_samples, first_rows
from alberti.compression.quantization.verify import quantize_verified, refitted
from alberti.data import ReadOptions, Source
from alberti.data.copies import fingerprint
from alberti.engine.options import ModelOptions
from alberti.errors import CheckFailed, ModelError
from alberti.publishing import save_model
from alberti.tasks import Task, is_assumed, no_head, task_of
from alberti.tasks.coverage import mismatch

log = logging.getLogger("alberti")

FEW_ROWS = 100
REFIT_ROWS = 50
TIMED_TOKENS = 2500


@dataclass(frozen=True)
class QuantizeResult:
    """What `quantize` reports, measured on rows that calibration did not use."""

    output: Path
    agreement: float
    logit_error: float  # the mean absolute difference from fp32
    examples: int
    calibration_examples: int
    per_token_scales: bool
    float_products: tuple[str, ...]
    fp32_texts_per_second: float
    int8_texts_per_second: float
    speedup: float
    original_megabytes: float
    int8_megabytes: float


def quantize_model(
    model: checkpoint.Model,
    data: Source,
    folder: Path,
    options: ModelOptions,
    reading: ReadOptions,
    *,
    min_agreement: float,
    overwrite: bool,
) -> QuantizeResult:
    original, task = _load(model, options)
    source, cores = original.folder, options.cores
    assert source
    check_inputs(folder, [source, data])
    with task.open(data, reading) as inputs:
        examples = (example for example, _ in inputs)
        calibration, check, unseen = draw_samples(examples, inputs.name, original, task)
    if problem := mismatch(check.examples, original.tokenizer):
        log.warning(problem)
    rows = len(check.items)
    log.info(f"Calibrating on {len(calibration.items)} rows, and checking on {rows} others.")
    if rows < FEW_ROWS:
        log.warning(f"{rows} rows are a weak check. Give more text; it needs no labels.")
    trial = quantize_verified(
        original, task, calibration, check, threads=cores, min_agreement=min_agreement
    )
    if trial.agreement < min_agreement:
        raise CheckFailed(
            f"int8 agrees with fp32 on {trial.agreement:.1%} of {rows} rows (mean logit error "
            f"{trial.logit_error:.3f}), under the {min_agreement:.1%} of --min-agreement. "
            "Nothing was written. An undertrained model has many near ties: train it longer, "
            "keep fp32, or lower --min-agreement."
        )
    unseen = unseen if task.refits and len(unseen) >= REFIT_ROWS else []
    if unseen:
        log.info(f"Refitting the threshold on {len(unseen)} labelled rows unseen in training.")
        task = refitted(task, trial, check, unseen, cores)
    elif task.refits:
        log.info(f"The threshold is kept: refitting needs {REFIT_ROWS} unseen labelled rows.")
    timed = first_rows(check.examples, original, task, TIMED_TOKENS).examples
    fp32_speed, int8_speed = texts_per_second([original, trial.model], timed, cores)
    if slower := slower_warning(int8_speed / fp32_speed):
        log.warning(slower)
    report: dict[str, Any] = {
        "agreement": trial.agreement,
        "logit_error": trial.logit_error,
        "examples": rows,
        "calibration_examples": len(calibration.items),
        "per_token_scales": trial.scheme.per_token,
        "float_products": trial.scheme.keep_float,
        "fp32_texts_per_second": fp32_speed,
        "int8_texts_per_second": int8_speed,
        "speedup": int8_speed / fp32_speed,
    }
    record = checkpoint.read_split(source)
    fitted = record.valid.union(map(fingerprint, unseen))
    history = {k: v for k, v in original.history.items() if k != "identity"}
    result = replace(
        trial.model,
        weights=compacted(trial.model.weights),
        task=task.settings(),
        split=record.for_int8(fitted),
        history=history | {"quantization": report},
    )
    save_model(result, folder, overwrite=overwrite)
    before, after = checkpoint.megabytes(source), checkpoint.megabytes(folder)
    return QuantizeResult(output=folder, **report, original_megabytes=before, int8_megabytes=after)


def _load(model: checkpoint.Model, options: ModelOptions) -> tuple[Checkpoint, Task]:
    original, task_name = read_for(model, options.task)
    if original.int8:
        raise ModelError(f"{model} is int8 already. Give its fp32 original.")
    original = without_threshold(original, str(model))
    task = task_of(original, str(model), task_name, pooling=options.pooling)
    if is_assumed(task, original, task_name):
        raise no_head(str(model))
    return replace(original, head=task.head(original.config), task=task.settings()), task
