"""`alberti.quantize`."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from alberti import checkpoint
from alberti.api.messages import shown
from alberti.api.options import read_options
from alberti.checkpoint.order import read_for
from alberti.checkpoint.output import check_inputs, check_output
from alberti.data import Source
from alberti.data.split import fingerprint
from alberti.engine.predictor import choose_threads
from alberti.errors import CheckFailed, ModelError, UsageError
from alberti.quantization.verify import Verifier, draw_samples, refitted, search
from alberti.tasks import is_assumed, no_head, task_of
from alberti.tasks.coverage import mismatch

log = logging.getLogger("alberti")

FEW_ROWS = 100
REFIT_ROWS = 50


@dataclass(frozen=True)
class QuantizeResult:
    """Measured on rows that calibration did not use."""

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


def quantize(
    model: checkpoint.Model,
    data: Source,
    output: str | os.PathLike[str],
    *,
    min_agreement: float = 0.98,
    overwrite: bool = False,
    task: str | None = None,
    pooling: str | None = None,
    threads: int | None = None,
    progress: bool = True,
    **reading: Any,
) -> QuantizeResult:
    """Save an int8 copy of a model, if it agrees with the original. `data` needs no labels.

    Raises `CheckFailed`, and writes nothing, if agreement is under `min_agreement`.
    """
    folder, options, cores = (
        Path(output).expanduser(),
        read_options(reading),
        choose_threads(threads),
    )
    if not min_agreement >= 0:
        raise UsageError(f"--min-agreement is a fraction such as 0.98, not {min_agreement}.")
    check_output(folder, overwrite=overwrite)
    original, task = read_for(model, task)
    assert original.folder
    if original.int8:
        raise ModelError(f"{model} is int8 already. Give its fp32 original.")
    check_inputs(folder, [original.folder, data])
    job = task_of(original, str(model), task, pooling=pooling)
    if is_assumed(job, original, task):
        raise no_head(str(model))
    with shown(progress):
        with job.open(data, options) as inputs:
            examples = (example for example, _ in inputs)
            calibration, check, unseen = draw_samples(examples, inputs.name, original, job)
        if problem := mismatch(check.examples, original.tokenizer):
            log.warning(problem)
        rows = len(check.items)
        log.info(f"Calibrating on {len(calibration.items)} rows, and checking on {rows} others.")
        if rows < FEW_ROWS:
            log.warning(f"{rows} rows are a weak check. Give more text; it needs no labels.")
        verifier = Verifier(original, job, check, cores)
        trial = search(verifier, calibration, min_agreement)
        unseen = unseen if job.refits and len(unseen) >= REFIT_ROWS else []
        if unseen and trial.agreement >= min_agreement:
            log.info(f"Refitting the threshold on {len(unseen)} labelled rows unseen in training.")
            job = refitted(verifier, trial, unseen)
        elif job.refits:
            log.info(f"The threshold is kept: refitting needs {REFIT_ROWS} unseen labelled rows.")
    if trial.agreement < min_agreement:
        raise CheckFailed(
            f"int8 agrees with fp32 on {trial.agreement:.1%} of {rows} rows (mean logit error "
            f"{trial.logit_error:.3f}), under the {min_agreement:.1%} of --min-agreement. Nothing "
            "was written. An undertrained model has many near ties: train it longer, keep fp32, "
            "or lower --min-agreement."
        )
    report: dict[str, Any] = {
        "agreement": trial.agreement,
        "logit_error": trial.logit_error,
        "examples": rows,
        "calibration_examples": len(calibration.items),
        "per_token_scales": trial.scheme.per_token,
        "float_products": trial.scheme.keep_float,
        "fp32_texts_per_second": rows / verifier.seconds,
        "int8_texts_per_second": rows / trial.seconds,
        "speedup": verifier.seconds / trial.seconds,
    }
    # The hashes of the training rows could outweigh the model. Those of the fitted ones cannot.
    fitted = checkpoint.read_split(original.folder)["valid"].union(map(fingerprint, unseen))
    history = {k: v for k, v in original.history.items() if k != "identity"}
    result = replace(
        original,
        int8=True,
        weights=trial.weights,
        head=job.head(original.config),
        task=job.settings(),
        split={"valid": sorted(fitted)} if fitted else {},
        history=history | {"quantization": report},
    )
    checkpoint.write(result, folder, overwrite=overwrite)
    before, after = checkpoint.megabytes(original.folder), checkpoint.megabytes(folder)
    return QuantizeResult(output=folder, **report, original_megabytes=before, int8_megabytes=after)
