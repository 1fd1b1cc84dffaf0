"""The fp32 model that faster settings are held against, and the rows that they are judged on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from alberti.checkpoint import Checkpoint, SplitRecord
from alberti.compression.candidates import Candidate
from alberti.compression.exits import in_fixed_order
from alberti.data import Example
from alberti.data.copies import fingerprint
from alberti.engine.network import Network
from alberti.tasks import Task
from alberti.training.balance import rarities
from alberti.training.data import EncodedRows, Scored, distinct
from alberti.training.drop import (
    Drop,
    DropEstimator,
    drop_estimator,
    has_expected_drop,
    labelled_drop,
)
from alberti.training.reading import apart_from
from alberti.training.split import FEWEST_ROWS, Split

# Of the unlabelled texts, this share is kept from the exits, to judge them by.
JUDGED_SHARE, FEWEST_JUDGED, MOST_JUDGED = 0.25, 100, 800


@dataclass(frozen=True)
class Reference:
    """The fp32 model's calibrated outputs, against which each faster setting is judged.

    They are already divided by `temperature`, so `task` has a temperature of 1.
    """

    task: Task
    temperature: float
    labelled: Scored  # rows that did not train it, or that its folds' models answered
    judged: Scored  # `labelled`, its rows with stored exit outputs, or else unlabelled texts
    by_folds: bool  # whether the judged outputs are the folds' and not its own
    train: list[Example]
    unlabelled: list[Example]  # the unlabelled texts that are not among `judged`
    teacher: Scored | None  # for a student: its teacher's outputs for the labelled rows

    def drop(self, candidate: Candidate) -> Drop:
        """The score that the candidate loses. For a student, that is against its teacher."""
        if not has_expected_drop(self.task):
            return labelled_drop(self.task, self.teacher or self.labelled, candidate.scored)
        own = self.own_drop(candidate)
        return own + self._behind_teacher if self._behind_teacher else own

    def own_drop(self, candidate: Candidate) -> Drop:
        """The expected drop from the candidate's rounding and exits alone."""
        return self.expected.drop(candidate.scored.outputs, candidate.least_drop)

    @cached_property
    def expected(self) -> DropEstimator:
        rarity = rarities(self.task, self.train)
        return drop_estimator(self.task, self.labelled, self.judged, rarity)

    @cached_property
    def _behind_teacher(self) -> Drop | None:
        return labelled_drop(self.task, self.teacher, self.labelled) if self.teacher else None


def outputs_of(model: Checkpoint, task: Task, examples: Sequence[Example]) -> list[np.ndarray]:
    network = Network.of(model, threads=torch.get_num_threads())
    return network.outputs(task.encode(examples, model.tokenizer))


def is_cross_validated(record: SplitRecord, split: Split) -> bool:
    """Whether the model trained on the held-out rows, and stored out-of-fold outputs for them."""
    stored = record.cross_validated
    return bool(stored) and all(fingerprint(row) in stored for row in split.held_out)


def reference_of(
    original: Checkpoint,
    model: Checkpoint,
    split: Split,
    most_texts: int,
    teacher: Scored | None = None,
) -> Reference:
    """Run and calibrate the `original` model, and choose the rows to judge by.

    `model` is the `original`, perhaps with a smaller vocabulary, whose cost counts in the drop.
    """
    record, by_folds = original.split, is_cross_validated(original.split, split)
    train = in_fixed_order(split.examples if by_folds else split.train)
    if by_folds:
        held = [row for row in train if fingerprint(row) in record.cross_validated]
        outputs = [record.cross_validated[fingerprint(row)][None] for row in held]
    else:
        held, outputs = split.held_out, outputs_of(original, split.task, split.held_out)
    rows = EncodedRows.of(held, split.task, model.tokenizer)
    task, temperature = Scored(rows, outputs).calibrate(split.task), 1.0
    if task.classifies:
        temperature = task.settings()["temperature"]
        task = replace(task, **task.applicable({"temperature": 1.0}))
    labelled = judged = Scored(rows, [own / temperature for own in outputs])
    stored_exits = record.cross_validated_exits
    with_exits = [n for n, row in enumerate(held) if fingerprint(row) in stored_exits]
    if by_folds and FEWEST_ROWS <= len(with_exits) < len(held) and has_expected_drop(task):
        judged = Scored(rows.rows(with_exits), [labelled.outputs[n] for n in with_exits])

    # Unlabelled texts judge instead, if there are more of them than of labelled rows that can.
    if by_folds:
        usable_rows = len(with_exits)
    elif record.train:
        usable_rows = len(held)
    else:  # A model from elsewhere may have trained on any of them.
        usable_rows = 0
    texts = in_fixed_order(apart_from(split.examples, distinct(split.unlabelled)))
    unseen = [row for row in texts if fingerprint(row) not in record.train]
    unseen = unseen[: min(MOST_JUDGED, most_texts, int(JUDGED_SHARE * len(unseen)))]
    # Other tasks are calibrated again on the judged rows, which must therefore have labels.
    needs_no_labels = task.classifies and has_expected_drop(task)
    if needs_no_labels and len(unseen) >= max(FEWEST_JUDGED, usable_rows):
        outputs = [own / temperature for own in outputs_of(original, task, unseen)]
        judged = Scored(EncodedRows.of(unseen, task, model.tokenizer), outputs)
        texts, by_folds = apart_from(unseen, texts), False
    return Reference(task, temperature, labelled, judged, by_folds, train, texts, teacher)
