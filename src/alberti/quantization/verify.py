"""Finding the fastest int8 scheme that agrees with the float model on rows that it has not seen."""

import logging
import random
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from alberti.checkpoint import Checkpoint, Weights, read_split
from alberti.data import Example
from alberti.data.split import fingerprint
from alberti.engine.network import Network
from alberti.errors import DataError
from alberti.quantization import scheme as int8
from alberti.quantization.scheme import Scheme
from alberti.tasks import Item, Task
from alberti.tasks.base import batches_by_output

log = logging.getLogger("alberti")

CALIBRATION_ROWS, CALIBRATION_TOKENS = 160, 6_000
CHECK_ROWS, CHECK_TOKENS = 600, 40_000
MIN_CALIBRATION_ROWS = 8
GOOD_AGREEMENT = 0.99  # under this, scales for each token are worth their time


@dataclass(frozen=True)
class Sample:
    examples: list[Example]
    items: list[Item]


@dataclass(frozen=True)
class Trial:
    scheme: Scheme
    weights: Weights  # as they would be stored
    outputs: list[np.ndarray]
    agreement: float
    logit_error: float  # the mean absolute one
    seconds: float


class Samples(NamedTuple):
    calibration: Sample
    check: Sample
    unseen: list[Example]  # with labels, and not trained on


def draw_samples(examples: Iterable[Example], name: str, model: Checkpoint, task: Task) -> Samples:
    """Rows to calibrate on and rows to check on, with no text in both, in flat memory.

    The check takes rows that the model was not trained on first: it is less sure of them,
    so they agree less often, as new texts will.
    """
    trained, chance = read_split(model.folder)["train"], random.Random(0)
    room = CALIBRATION_ROWS + CHECK_ROWS
    pools: tuple[list[Example], list[Example]] = [], []
    counts = [0, 0]
    for example in map(task.probe, examples):
        if example.text or example.pair:
            side = bool(trained) and fingerprint(example) not in trained
            counts[side] += 1
            if counts[side] <= room:
                pools[side].append(example)
            elif (place := chance.randrange(counts[side])) < room:
                pools[side][place] = example
    for pool in pools:
        chance.shuffle(pool)
    rows = list({(fingerprint(e), e.options): e for e in [*pools[True], *pools[False]]}.values())
    if len(rows) < 2:
        raise DataError(
            f"{name} has too few different texts ({len(rows)}) to calibrate on some and check on "
            "others. Give a few hundred; they need no labels."
        )
    cut = len(rows) - min(CALIBRATION_ROWS, max(1, len(rows) // 3))

    def sample(chosen: list[Example], tokens: int, least: int) -> Sample:
        items = task.encode(chosen, model.tokenizer)
        fitting = int(np.searchsorted(np.cumsum([item.size for item in items]), tokens))
        held = next(batches_by_output(items, task.head(model.config).outputs)).stop
        count = min(held, max(least, fitting))
        return Sample(chosen[:count], items[:count])

    calibration = sample(rows[cut:][::-1], CALIBRATION_TOKENS, MIN_CALIBRATION_ROWS)
    check = sample(rows[: min(cut, CHECK_ROWS)], CHECK_TOKENS, 50)
    return Samples(calibration, check, [row for row in pools[True] if row.label is not None])


class Verifier:
    """Compares int8 schemes with the float model, on one sample."""

    def __init__(self, model: Checkpoint, task: Task, sample: Sample, threads: int) -> None:
        self.model, self.task, self.sample, self.threads = model, task, sample, threads
        self.reference, self.seconds = self._run(model.weights)

    def trial(self, quantized: Weights, scheme: Scheme) -> Trial:
        weights = int8.apply_scheme(self.model.weights, quantized, scheme)
        outputs, seconds = self._run(int8.as_loaded(weights))
        errors = [np.abs(a - b).mean() for a, b in zip(outputs, self.reference, strict=True)]
        examples, items = self.sample.examples, self.sample.items
        agreement = self.task.fidelity(examples, items, self.reference, outputs)
        return Trial(scheme, weights, outputs, agreement, float(np.mean(errors)), seconds)

    def _run(self, weights: Weights) -> tuple[list[np.ndarray], float]:
        config, items = self.model.config, self.sample.items
        network = Network(config, self.task.head(config), weights, threads=self.threads)
        network.outputs(items[:4])  # warm up
        clock = time.perf_counter()
        return network.outputs(items), time.perf_counter() - clock


def search(verifier: Verifier, calibration: Sample, min_agreement: float) -> Trial:
    """Step towards exactness until agreement is good. The result may still fall short."""
    model, task, threads = verifier.model, verifier.task, verifier.threads
    statistics = int8.calibrate(model, task.head(model.config), calibration.items, threads)
    quantized = int8.quantize_weights(model, statistics)
    del statistics
    trial = verifier.trial(quantized, Scheme())
    if trial.agreement < max(GOOD_AGREEMENT, min_agreement):
        log.info(f"Agreement is {trial.agreement:.1%}; trying a scale for each token.")
        finer = verifier.trial(quantized, Scheme(per_token=True))
        trial = max(finer, trial, key=lambda t: (t.agreement >= min_agreement, -t.logit_error))
    if trial.agreement < min_agreement <= 1:
        order = _by_sensitivity(Verifier(model, task, calibration, threads), quantized)
        for count in (1, 2, 3):
            log.info(f"Agreement is {trial.agreement:.1%}; trying {order[count - 1]} in float.")
            trial = verifier.trial(quantized, replace(trial.scheme, keep_float=(*order[:count],)))
            if trial.agreement >= min_agreement:
                break
    return trial


def refitted(verifier: Verifier, trial: Trial, rows: list[Example]) -> Task:
    """The task, calibrated again on what the int8 model makes of these labelled rows."""
    model, task = verifier.model, verifier.task
    items, head = task.encode(rows, model.tokenizer), task.head(model.config)
    known = dict(zip(verifier.sample.examples, trial.outputs, strict=True))
    rest = {row: item for row, item in zip(rows, items, strict=True) if row not in known}
    network = Network(model.config, head, int8.as_loaded(trial.weights), threads=verifier.threads)
    known.update(zip(rest, network.outputs([*rest.values()]), strict=True))
    return task.calibrated(rows, items, [known[row] for row in rows])


def _by_sensitivity(verifier: Verifier, quantized: Weights) -> Sequence[str]:
    """The products, by how little error is left when each is kept in float."""
    return sorted(
        int8.PRODUCTS, key=lambda name: verifier.trial(quantized, Scheme(True, (name,))).logit_error
    )
