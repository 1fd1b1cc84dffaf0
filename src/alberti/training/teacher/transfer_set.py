"""A teacher's outputs for some texts, as the targets that a student is tuned on."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from alberti.data import Example
from alberti.errors import UsageError
from alberti.tasks import Item, Target, Task
from alberti.training.data import EncodedRows, TrainingData
from alberti.training.teacher.interface import Teacher, TeacherOutput
from alberti.training.teacher.settings import StudentOptions
from alberti.training.teacher.units import Units

log = logging.getLogger("alberti")

MATCHED = 3  # hidden states a text, evenly spaced over the passes


@dataclass(frozen=True)
class Distillation:
    """The distillation targets for each of a student's rows. The first `labelled` have labels."""

    outputs: Sequence[TeacherOutput]
    targets: Sequence[Target]
    alphas: Sequence[float]  # the teacher's share of the loss
    labelled: int
    temperature: float
    hidden_weight: float
    width: int  # of the teacher's states


def matched_passes(count: int) -> list[int]:
    """The evenly spaced passes, counted from 0, at which student and teacher states are matched."""
    return [math.ceil(count * part / MATCHED) - 1 for part in range(1, MATCHED + 1)]


@dataclass(frozen=True)
class TransferSet:
    """Texts with the teacher's outputs. The first `labelled` are the training rows."""

    teacher: Teacher
    examples: list[Example]
    outputs: list[TeacherOutput]
    labelled: int
    options: StudentOptions
    units: Units = field(default_factory=Units)  # from the teacher's to the student's

    @property
    def task(self) -> Task:
        return self.teacher.task

    def for_student(self, data: TrainingData) -> tuple[TrainingData, Distillation]:
        """The student's data with all these texts as its training rows, and their targets."""
        task, labelled, options = data.task, self.labelled, self.options
        train = EncodedRows.of(self.examples, task, data.base.tokenizer)
        if not all(aligned := self._alignment(train, data)):
            train = EncodedRows.of(self._with_teachers_labels(), task, data.base.tokenizer)
            labelled = len(train)
        alphas = [options.alpha] * labelled + [1.0] * (len(train) - labelled)
        for row, own in enumerate(self.outputs):
            if not (aligned[row] and own.outputs.size):  # Such a row has only its label.
                alphas[row] = 0.0
        distillation = Distillation(
            [own._replace(outputs=self.units(own.outputs)) for own in self.outputs],
            _targets(task, train, labelled),
            alphas,
            labelled,
            options.temperature,
            options.hidden_weight,
            self.outputs[0].states.shape[-1],
        )
        return replace(data, train=train), distillation

    def _alignment(self, train: EncodedRows, data: TrainingData) -> list[bool]:
        """For each row, whether the student's outputs line up with the teacher's."""
        kind, same_words = self.task.head_kind, data.base.tokenizer == self.teacher.tokenizer
        if kind in ("sequence", "choice", "pool"):
            return [True] * len(train)
        pairs = zip(train.items, self.teacher.encode(self.examples).items, strict=True)
        if same_words:
            return [ours.sequences == theirs.sequences for ours, theirs in pairs]
        # A tagger has an output for each unit of the text, whatever its tokens.
        return [kind == "token" and _units(ours) == _units(theirs) for ours, theirs in pairs]

    def _with_teachers_labels(self) -> list[Example]:
        """The texts, with the teacher's answers as labels for the unlabelled ones.

        A student with other tokens cannot use the teacher's raw outputs.
        """
        if self.task.head_kind == "mask":
            raise UsageError(
                "A student that fills masks needs its teacher's tokenizer and windows. "
                "Leave out --student and --max-length."
            )
        log.info("Where the student has other tokens or windows, it learns the teacher's answers.")
        texts = self.teacher.encode(self.examples[self.labelled :])
        outputs = [each.outputs for each in self.outputs[self.labelled :]]
        answers = self.task.answers(texts.examples, texts.items, outputs)
        return [*self.examples[: self.labelled], *map(self.task.labelled, texts.examples, answers)]


def _targets(task: Task, train: EncodedRows, labelled: int) -> list[Target]:
    """Each row's target. An unlabelled row gets an empty one, with the weight of an average row."""
    targets = train.first(labelled).targets(task)
    per_token = sum(target.weight for target in targets) / train.first(labelled).tokens
    # Weights that differ, as a tagger's do, grow with the row's length.
    by_size = len({target.weight for target in targets}) > 1
    return targets + [
        Target(np.empty(0), item.size * per_token if by_size else targets[0].weight)
        for item in train.items[labelled:]
    ]


def _units(item: Item) -> list[tuple[int, int]]:
    return [(unit.start, unit.end) for unit in item.layout]
