"""Every exit's outputs for texts that did not train the model, which is all that a verdict needs.

A model that trained on every row has no such texts. Its folds' models then stand in for it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from alberti.checkpoint import Checkpoint
from alberti.checkpoint.split_record import Outputs
from alberti.compression.exits import calibrated, with_taught_exits
from alberti.data.copies import fingerprint
from alberti.engine.exits import confidence
from alberti.engine.gates import Gates
from alberti.engine.network import Network
from alberti.engine.ngrams import NgramExit
from alberti.tasks import Item
from alberti.text import pack
from alberti.training.data import EncodedRows, by_item
from alberti.training.report import Outcome

DECIMALS = 3  # of the logits that are stored


@dataclass(frozen=True)
class ExitOutputs:
    """Logits `[1 + passes, R, C]` for R reads. Exit 0 gives zeros where it knows too little."""

    logits: np.ndarray
    reads: np.ndarray  # [sequences]: how many each has. Only a tagger's have more than one.
    multilabel: bool = False

    def confidence(self, depth: int) -> np.ndarray:
        """`[sequences]`. It is under any threshold where exit 0 cannot answer."""
        found = confidence(self.logits[depth], self.reads, multilabel=self.multilabel)
        can_answer = self.logits[0, self.reads.cumsum() - 1].any(1)
        return found if depth else np.where(can_answer, found, -1)

    def confidences(self) -> np.ndarray:
        return np.stack([*map(self.confidence, range(len(self.logits)))])


@dataclass(frozen=True)
class ExitEvidence:
    """What every exit makes of R reads."""

    logits: np.ndarray  # [1 + passes, R, C]
    held_back: np.ndarray | None = None  # [1 + passes, R]: where a gate lets no text leave


def exit_evidence(model: Checkpoint, items: Sequence[Item]) -> ExitEvidence:
    """From one run through all the passes."""
    network = Network.of(model, threads=torch.get_num_threads())
    gates, depths = Gates.of(model.config, model.weights), range(1, len(model.config.passes) + 1)
    logits, held_back = [], []
    for states in network.trace(items):
        after = dict(zip(depths, np.ascontiguousarray(states.swapaxes(0, 1)), strict=True))
        logits.append(np.stack([network.engine.head(after[depth], depth) for depth in depths]))
        if gates:  # Exit 0 and the last exit have none.
            held = [gates.hold_back(after[depth], depth) for depth in depths[:-1]]
            held_back.append(np.pad(held, ((1, 1), (0, 0))))
    later = np.concatenate(logits, axis=1)
    first = np.zeros_like(later[0])
    if model.config.ngrams:
        batch = pack([tokens for item in items for tokens in item.sequences])
        found, has_coverage = NgramExit(model.weights, model.config.vocab_size)(batch)
        first = found * has_coverage[:, None]
    by_exit = np.concatenate([first[None], later])
    return ExitEvidence(by_exit, np.concatenate(held_back, axis=1) if gates else None)


def stored_exit_logits(stored: Outputs, rows: EncodedRows) -> np.ndarray:
    """`[1 + passes, R, C]`, from what `fold_exit_outputs` gave for these rows."""
    parts = []
    for example, item in zip(rows.examples, rows.items, strict=True):
        logits = stored[fingerprint(example)]
        if logits.shape[1] != item.reads:  # Texts with one fingerprint may differ in their windows.
            logits = logits.mean(1, keepdims=True).repeat(item.reads, 1)
        parts.append(logits)
    return np.concatenate(parts, 1).astype(np.float32)


def fold_exit_outputs(outcome: Outcome, device: torch.device, seconds: float) -> Outputs:
    """Every exit's out-of-fold logits, by the fingerprint of each row.

    Each fold's model first has its exits taught, as the saved model's will be. It needs no gates,
    which have no part in choosing thresholds.
    """
    job, found = outcome.job, Outputs()
    task = outcome.scored.calibrate(job.task)
    temperature = task.settings().get("temperature", 1.0)
    # Tracing gets half of each fold's time, and fitting the rest.
    seconds_each = seconds / len(outcome.fold_models) / 2
    for number, model in enumerate(outcome.fold_models):
        data, model = job.data(number), replace(model, task=task.settings())
        model = calibrated(model, temperature) if task.classifies else model
        taught = with_taught_exits(
            model, task, data.train.examples, [], device, seconds_each, gated=False
        )
        logits = temperature * exit_evidence(taught, data.valid.items).logits.astype(np.float64)
        by_row = by_item(logits.round(DECIMALS), data.valid.items, axis=1)
        found |= dict(zip(map(fingerprint, data.valid.examples), by_row, strict=True))
    # A model's exits agree on the rows that trained its base, so those cannot judge them.
    return {key: own for key, own in found.items() if key not in job.split.inherited.record.train}
