"""The settings of one int8 model, from safe to bold, each with its outputs on the judged rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from alberti.checkpoint import Checkpoint
from alberti.checkpoint.speed_settings import first_passes
from alberti.compression.evidence import ExitEvidence, ExitOutputs
from alberti.compression.exits import with_temperatures
from alberti.compression.thresholds import (
    cautious_temperature,
    exit_temperatures,
    exits_taken,
    threshold_sweep,
)
from alberti.config import NGRAMS
from alberti.training.data import EncodedRows, Scored, by_item
from alberti.training.drop import DropEstimator
from alberti.training.linear import LinearTargets


@dataclass(frozen=True, eq=False)
class Candidate:
    """One setting of a model, with its outputs and depths on the judged rows."""

    model: Checkpoint
    scored: Scored
    depths: np.ndarray  # the passes that each sequence of those rows took
    least_drop: float = -math.inf  # the fitted cost of its exits, if it has any

    @property
    def lengths(self) -> np.ndarray:
        return np.array([len(t.ids) for item in self.scored.rows.items for t in item.sequences])

    @property
    def flops(self) -> float:
        """The encoder's operations for an average row: a cost that, unlike a time, has no noise."""
        config, lengths = self.model.config, self.lengths
        per_pass = config.flops_per_token(int(lengths.mean())) / len(config.passes)
        return float(per_pass * lengths @ self.depths) / len(self.scored.rows)


def at_full_depth(model: Checkpoint, rows: EncodedRows, outputs: Sequence[np.ndarray]) -> Candidate:
    depths = np.full(sum(len(item.sequences) for item in rows.items), len(model.config.passes))
    return Candidate(model, Scored(rows, outputs), depths)


def by_depth(model: Checkpoint, rows: EncodedRows, logits: np.ndarray) -> Iterator[Candidate]:
    """Yield the model with ever fewer passes, for a task whose exits have no confidence."""
    for depth in range(len(model.config.passes) - 1, 0, -1):
        yield at_full_depth(first_passes(model, depth), rows, by_item(logits[depth], rows.items))


def by_threshold(
    model: Checkpoint, rows: EncodedRows, evidence: ExitEvidence, expected: DropEstimator
) -> Iterator[Candidate]:
    """Yield the model with ever lower exit thresholds. It may have fewer exits than `evidence`.

    The thresholds are chosen as if there were no gates, which only send a few texts deeper.
    """
    logits = evidence.logits
    kind, passes = expected.task.loss_kind, len(model.config.passes)
    wanted = LinearTargets.from_logits("softmax" if kind == "token" else kind, logits[-1])
    reads = np.array([len(tokens.reads) for item in rows.items for tokens in item.sequences])
    outputs = ExitOutputs(logits[: passes + 1], reads, multilabel=kind == "sigmoid")
    _, on_all_rows = exit_temperatures(outputs, wanted, np.ones(passes))
    costs = np.stack([*map(expected.sequence_costs, on_all_rows.logits)])
    shared = model.config.ffn_count < passes
    for thresholds, fitted_cost in threshold_sweep(on_all_rows, costs, shared=shared):
        temperatures, own = exit_temperatures(outputs, wanted, thresholds)
        confidences = own.confidences()
        if evidence.held_back is not None:
            confidences[evidence.held_back[: len(confidences)]] = -1
        depths = exits_taken(confidences, thresholds)
        cut = with_temperatures(first_passes(model, len(thresholds)), temperatures)
        config = replace(cut.config, exits=True, exit_thresholds=tuple(thresholds.tolist()))
        weights = cut.weights
        if not (depths == 0).any():
            config = replace(config, ngrams=0, exit_thresholds=(1.0, *config.exit_thresholds[1:]))
            weights = {name: array for name, array in weights.items() if NGRAMS not in name}
        taken = own.logits[depths.repeat(reads), np.arange(reads.sum())]
        if kind == "softmax":  # For a set of labels, a temperature would change the answers.
            early = depths < len(thresholds)
            temperature = cautious_temperature(taken[early], wanted[early])
            config = replace(config, exit_temperature=temperature)
            taken[early] /= temperature
        cut = replace(cut, config=config, weights=weights)
        yield Candidate(cut, Scored(rows, by_item(taken, rows.items)), depths, fitted_cost)
