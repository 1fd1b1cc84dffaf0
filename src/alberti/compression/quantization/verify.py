"""Finding the fastest int8 scheme that agrees with the float model on rows that it has not seen.

`quantize_verified` is the one way in, for `quantize` and for `compress`.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from alberti.checkpoint import Checkpoint, Weights
from alberti.checkpoint.int8 import as_loaded
from alberti.compression.quantization.calibrate import calibrate
from alberti.compression.quantization.scheme import PRODUCTS, Scheme, apply_scheme, quantize_weights
from alberti.data import Example
from alberti.engine.network import Network
from alberti.tasks import Task
from alberti.training.data import EncodedRows

log = logging.getLogger("alberti")

MIN_AGREEMENT = 0.98  # by default
GOOD_AGREEMENT = 0.99  # under this, scales for each token are worth their time


@dataclass(frozen=True)
class QuantizedModel:
    """The model in one scheme, and how it compares with the float model on a sample."""

    scheme: Scheme
    model: Checkpoint  # in int8, as reading its folder would give it
    outputs: list[np.ndarray]
    float_outputs: list[np.ndarray]
    agreement: float
    logit_error: float  # the mean absolute one


@dataclass(frozen=True)
class Verifier:
    model: Checkpoint
    task: Task
    sample: EncodedRows
    threads: int
    float_outputs: list[np.ndarray]

    @classmethod
    def of(cls, model: Checkpoint, task: Task, sample: EncodedRows, threads: int) -> "Verifier":
        """Run the float model, once for all the trials."""
        outputs = Network.of(model, threads=threads).outputs(sample.items)
        return cls(model, task, sample, threads, outputs)

    def trial(self, quantized: Weights, scheme: Scheme) -> QuantizedModel:
        weights = as_loaded(apply_scheme(self.model.weights, quantized, scheme))
        model, exact = replace(self.model, int8=True, weights=weights), self.float_outputs
        outputs = Network.of(model, threads=self.threads).outputs(self.sample.items)
        errors = [np.abs(a - b).mean() for a, b in zip(outputs, exact, strict=True)]
        agreement = self.task.fidelity(self.sample.examples, self.sample.items, exact, outputs)
        return QuantizedModel(scheme, model, outputs, exact, agreement, float(np.mean(errors)))


def quantize_verified(
    model: Checkpoint,
    task: Task,
    calibration: EncodedRows,
    check: EncodedRows,
    *,
    threads: int,
    min_agreement: float = MIN_AGREEMENT,
) -> QuantizedModel:
    """Quantize by ever more exact schemes until one agrees with fp32. It may still fall short."""
    verifier = Verifier.of(model, task, check, threads)
    quantized = quantize_weights(model, calibrate(model, calibration.items, threads))
    trial = verifier.trial(quantized, Scheme())
    if trial.agreement < max(GOOD_AGREEMENT, min_agreement):
        log.info(f"Agreement is {trial.agreement:.1%}; trying a scale for each token.")
        finer = verifier.trial(quantized, Scheme(per_token=True))
        # One that agrees enough wins. Between equals, the smaller error does.
        trial = max(finer, trial, key=lambda t: (t.agreement >= min_agreement, -t.logit_error))
    if trial.agreement < min_agreement <= 1:
        order = _by_sensitivity(Verifier.of(model, task, calibration, threads), quantized)
        for count in (1, 2, 3):
            log.info(f"Agreement is {trial.agreement:.1%}; trying {order[count - 1]} in float.")
            trial = verifier.trial(quantized, replace(trial.scheme, keep_float=(*order[:count],)))
            if trial.agreement >= min_agreement:
                break
    return trial


def refitted(
    task: Task, trial: QuantizedModel, check: EncodedRows, rows: list[Example], threads: int
) -> Task:
    """The task, calibrated again on the int8 model's outputs for these labelled rows."""
    items = task.encode(rows, trial.model.tokenizer)
    known = dict(zip(check.examples, trial.outputs, strict=True))
    rest = {row: item for row, item in zip(rows, items, strict=True) if row not in known}
    outputs = Network.of(trial.model, threads=threads).outputs([*rest.values()])
    known.update(zip(rest, outputs, strict=True))
    return task.calibrated(rows, items, [known[row] for row in rows])


def _by_sensitivity(verifier: Verifier, quantized: Weights) -> Sequence[str]:
    """The products, by how little error is left when each is kept in float."""

    def error(product: str) -> float:
        return verifier.trial(quantized, Scheme(per_token=True, keep_float=(product,))).logit_error

    return sorted(PRODUCTS, key=error)
