"""The settings of one int8 model, from safe to bold, each with its outputs on the held-out rows.

One run through all the passes gives every exit's outputs, and each setting's follow from those.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from alberti.checkpoint import Checkpoint
from alberti.checkpoint.speed_settings import first_passes
from alberti.compression.exit_temperatures import ExitCalibrator, by_item
from alberti.compression.thresholds import ExitOutputs, exits_taken, threshold_ladder
from alberti.config import NGRAMS
from alberti.distillation.data import TeacherData
from alberti.engine.network import Network
from alberti.engine.ngrams import NgramExit
from alberti.tasks import Item
from alberti.text import pack


@dataclass(frozen=True, eq=False)
class Candidate:
    source: str  # whose weights it has
    model: Checkpoint
    items: Sequence[Item]  # the held-out rows, in its own tokens
    outputs: Sequence[np.ndarray]  # `[reads, C]` for each
    depths: np.ndarray  # the passes that each of their sequences took

    @property
    def flops(self) -> float:
        """The encoder's operations for all those rows. Unlike a time, it never varies."""
        config = self.model.config
        lengths = np.array([len(tokens.ids) for item in self.items for tokens in item.sequences])
        per_pass = config.flops_per_token(int(lengths.mean())) / len(config.passes)
        return float(per_pass * lengths @ self.depths)


def as_it_is(source: str, model: Checkpoint, data: TeacherData, threads: int) -> Candidate:
    items = data.task_for(model.config).encode(data.held_out, model.tokenizer)
    outputs = Network.of(model, threads=threads).outputs(items)
    return at_full_depth(source, model, items, outputs)


def at_full_depth(
    source: str, model: Checkpoint, items: Sequence[Item], outputs: Sequence[np.ndarray]
) -> Candidate:
    depths = np.full(sum(len(item.sequences) for item in items), len(model.config.passes))
    return Candidate(source, model, items, outputs, depths)


def ladder(source: str, model: Checkpoint, data: TeacherData, threads: int) -> list[Candidate]:
    """Classes and sets of labels get ever lower thresholds, and other tasks ever fewer passes."""
    if not (model.config.exits and model.head and model.head.can_exit):
        return [as_it_is(source, model, data, threads)]
    task = data.task_for(model.config)
    items = task.encode(data.held_out, model.tokenizer)
    logits, familiar = exit_logits(model, items, threads)
    if task.classifies:
        outputs = ExitOutputs(logits, familiar, multilabel=task.loss_kind == "sigmoid")
        return _by_threshold(source, model, outputs, ExitCalibrator(task, data.held_out, items))
    return [
        at_full_depth(source, first_passes(model, depth), items, by_item(logits[depth], items))
        for depth in range(len(model.config.passes), 0, -1)
    ]


def exit_logits(
    model: Checkpoint, items: Sequence[Item], threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Logits `[1 + passes, R, C]`; and `[R]`, where exit 0 exists and knows enough to answer."""
    network = Network.of(model, threads=threads)

    def through_exits(states: np.ndarray) -> np.ndarray:
        by_pass = np.ascontiguousarray(states.swapaxes(0, 1))
        return np.stack([network.engine.head(x, depth) for depth, x in enumerate(by_pass, 1)])

    logits = np.concatenate([*map(through_exits, network.trace(items))], axis=1)
    first, familiar = np.zeros_like(logits[0]), np.zeros(logits.shape[1], bool)
    if model.config.ngrams:
        batch = pack([tokens for item in items for tokens in item.sequences])
        first, familiar = NgramExit(model.weights, model.config.vocab_size)(batch)
    return np.concatenate([first[None], logits]), familiar


def _by_threshold(
    source: str, model: Checkpoint, outputs: ExitOutputs, calibrator: ExitCalibrator
) -> list[Candidate]:
    model, outputs = calibrator.calibrate(model, outputs)
    items, candidates = calibrator.items, []
    shared = model.config.ffn_count < len(model.config.passes)
    for thresholds in threshold_ladder(outputs, shared=shared):
        cut = first_passes(model, len(thresholds))
        cut, own = calibrator.calibrate(cut, outputs, thresholds.tolist())
        depths = exits_taken(own.confidences(), thresholds)
        config = replace(cut.config, exit_thresholds=tuple(thresholds.tolist()))
        weights = cut.weights
        if not (depths == 0).any():
            config = replace(config, ngrams=0, exit_thresholds=(1.0, *config.exit_thresholds[1:]))
            weights = {name: array for name, array in weights.items() if NGRAMS not in name}
        taken = by_item(own.logits[depths, np.arange(len(depths))], items)
        chosen = replace(cut, config=config, weights=weights)
        candidates.append(Candidate(source, chosen, items, taken, depths))
    return candidates
