"""Scoring a model whose base was tuned on some of the same rows.

Those rows flatter it. And the rows that are new were often added because the base got them wrong,
so they do the opposite. A score needs rows of neither kind, or else a correction: for a row that
a fold of the base's own run held out, it is known how much the base gained by training on it.
"""

import math
import random
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Self

import numpy as np

from alberti import checkpoint
from alberti.analysis.resampling import score_interval
from alberti.checkpoint import Checkpoint, SplitRecord
from alberti.checkpoint.split_record import Outputs
from alberti.data import Example, Origin
from alberti.data.copies import fingerprint, trained_on
from alberti.engine.network import Network
from alberti.tasks import Task, task_of
from alberti.training.data import EncodedRows, Scored

FEWEST_UNSEEN = 20  # This many unseen rows give a better score than more that the base has seen.
MOST_TESTED = 200  # of the new rows, to see whether they are hard


class Standing(IntEnum):
    """How well a row can score the new model, from best to worst."""

    FAIR = 0
    CORRECTABLE = 1  # It trained the base, after a fold had held it out.
    SEEN = 2
    HARD = 3  # `suggest` picked it, or it is new and the new rows are far harder than the others.


@dataclass(frozen=True)
class Inheritance:
    """Which rows a tuned base has seen, and so which of them can fairly score a new model."""

    record: SplitRecord = field(default_factory=SplitRecord)  # of a tuned base or a teacher
    unscored: frozenset[str] = frozenset()  # the fingerprints of the rows that no fold may hold
    # For scored rows that trained the base, [2, C]: its outputs, and those of its fold's model.
    memorised: Outputs = field(default_factory=dict)
    note: str | None = None  # for the user, if the new rows are hard

    @classmethod
    def of(cls, name: str, task: Task, examples: Sequence[Example], threads: int) -> Self:
        record = checkpoint.read_split(checkpoint.locate(name, weights=False))
        if not (record.train and examples):
            return cls(record)
        keys, model = [*map(fingerprint, examples)], checkpoint.read(name)
        standings = [Standing.SEEN if s else Standing.FAIR for s in trained_on(record, examples)]
        if model.task.get("name") != task.name:  # Then it cannot answer these rows.
            return cls(record, _unscored(keys, standings, task.strata(examples)))
        base = TunedBase(model, task_of(model, name), threads)
        new, known = [], set(base.task.labels)
        for row, key in enumerate(keys):
            if key in record.cross_validated:
                standings[row] = Standing.CORRECTABLE
            elif standings[row] == Standing.FAIR and key not in record.valid:
                new.append(row)
        new = [row for row in new if known.issuperset(task.label_names(examples[row]))]
        note = base.why_hard([examples[row] for row in new], len(examples)) if new else None
        picked = [row for row, example in enumerate(examples) if example.origin is Origin.PICKED]
        for row in picked + (new if note else []):
            standings[row] = Standing.HARD
        unscored = _unscored(keys, standings, task.strata(examples))
        correctable = record.cross_validated.keys() - unscored
        rows = [example for key, example in zip(keys, examples, strict=True) if key in correctable]
        return cls(record, unscored, base.memorised(task, rows, record) if rows else {}, note)

    def unscored_rows(self, examples: Sequence[Example]) -> set[int]:
        keys = map(fingerprint, examples if self.unscored else ())
        return {row for row, key in enumerate(keys) if key in self.unscored}

    def validated_rows(self, examples: Sequence[Example]) -> set[int]:
        keys = map(fingerprint, examples if self.record.valid else ())
        return {row for row, key in enumerate(keys) if key in self.record.valid}

    def leaks(self, examples: Sequence[Example]) -> int:
        """How many of these rows trained the base, and cannot be corrected for it."""
        others = [row for row in examples if fingerprint(row) not in self.memorised]
        return sum(trained_on(self.record, others))

    def corrected(self, task: Task, scored: Scored) -> Scored:
        """The outputs, less what the base gained by training on these rows."""
        keys = [*map(fingerprint, scored.rows.examples)] if self.memorised else []
        if not (rows := [row for row, key in enumerate(keys) if key in self.memorised]):
            return scored
        base, unseen = np.stack([self.memorised[keys[row]] for row in rows], 1)  # [rows, C] each
        own = np.stack([task.logits(scored.outputs[row]) for row in rows])
        # The regression slope of the new logits on the base's says how much of the base is left.
        spread = base - base.mean(0)
        share = (spread * own).sum() / max(np.square(spread).sum(), 1e-9)
        outputs = list(scored.outputs)
        for row, change in zip(rows, max(share, 0) * (unseen - base), strict=True):
            outputs[row] = outputs[row] + change
        return replace(scored, outputs=outputs)


def _unscored(
    keys: Sequence[str], standings: Sequence[Standing], strata: Sequence[Hashable]
) -> frozenset[str]:
    """The fingerprints of the rows that must not score the model.

    Rows are admitted from the best standing down until there are enough. So are the best of each
    label, since a label with no scored row could be forgotten unnoticed.
    """
    enough = (worst for worst in Standing if sum(s <= worst for s in standings) >= FEWEST_UNSEEN)
    worst = next(enough, Standing.HARD)
    best: dict[Hashable, Standing] = defaultdict(lambda: Standing.HARD)
    for standing, stratum in zip(standings, strata, strict=True):
        best[stratum] = min(best[stratum], standing)
    rows = zip(keys, standings, strata, strict=True)
    return frozenset(key for key, own, stratum in rows if own > max(worst, best[stratum]))


@dataclass(frozen=True)
class TunedBase:
    model: Checkpoint
    task: Task
    threads: int

    def why_hard(self, new: Sequence[Example], total: int) -> str | None:
        """A note for the user, if the base does clearly worse on the new rows than it recorded."""
        recorded = self.model.history.get("scores", {}).get("model", {})
        metric = "accuracy" if "accuracy" in recorded else str(self.task.metric)
        if metric not in recorded:
            return None
        tested = self._answered(random.Random(0).sample(new, min(len(new), MOST_TESTED)))
        score = tested.bootstrapped(replace(self.task, metric=metric))
        # Two standard errors of a proportion are at most 1 / sqrt(rows).
        least = recorded[metric] - 1 / math.sqrt(recorded["examples"])
        if len(new) > total / 2:  # Mostly new rows count as hard only if the score halves.
            least = min(least, recorded[metric] / 2)
        if score_interval(metric, score)[1] >= least:
            return None
        return (
            f"The base has {metric} {score.value:.2f} on the {len(new):,} new rows, against "
            f"{recorded[metric]:.2f} on its own, so they look picked for being hard. The score and "
            "the calibration come from the earlier rows, as far as the data has them. If the new "
            "rows are the kind to come, give some of them with --valid."
        )

    def memorised(self, task: Task, examples: Sequence[Example], record: SplitRecord) -> Outputs:
        """Each row's logits `[2, C]`: the base's, and those of the fold that held the row out.

        The columns follow the new task's labels. A label that the base lacks gets zeros.
        """
        columns = np.equal.outer(self.task.labels, task.labels) if task.labels else None
        found = {}
        for example, outputs in zip(examples, self._answered(examples).outputs, strict=True):
            key = fingerprint(example)
            both = np.stack([self.task.logits(outputs), record.cross_validated[key]])
            if task.loss_kind == "softmax":  # A shift of all logits changes no probability.
                both -= both.mean(1, keepdims=True)
            found[key] = both if columns is None else both @ columns
        return found

    def _answered(self, examples: Sequence[Example]) -> Scored:
        rows = EncodedRows.of(examples, self.task, self.model.tokenizer)
        return Scored(rows, Network.of(self.model, threads=self.threads).outputs(rows.items))
