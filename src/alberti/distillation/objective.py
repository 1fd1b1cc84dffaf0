"""Learning from a teacher, as an objective for the loop."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from alberti.checkpoint import Checkpoint, Weights
from alberti.config import Config
from alberti.data import Example
from alberti.distillation.data import TeacherData
from alberti.distillation.settings import DistillSettings
from alberti.distillation.soft_losses import SOFT_LOSSES
from alberti.distillation.students import is_preset
from alberti.distillation.teacher_outputs import TeacherOutput, matched_passes, with_teachers_labels
from alberti.errors import UsageError
from alberti.nn import Model
from alberti.nn.heads import LinearHead
from alberti.tasks import Item, Target, Task
from alberti.training.finetuning import FineTuning
from alberti.training.losses import LOSSES
from alberti.training.objective import Verdict
from alberti.training.preparation import Part, Prepared
from alberti.training.settings import Settings

log = logging.getLogger("alberti")

RATE_FACTOR = 2  # soft targets bear a higher rate than labels do
RANDOM_START_RATE = 5e-4


class Distillation(FineTuning):
    """alpha x T^2 x KL + (1 - alpha) x the task's own loss at each exit, plus hidden states."""

    def __init__(
        self,
        student: Checkpoint,
        data: TeacherData,
        teacher_outputs: Sequence[TeacherOutput],
        settings: Settings,
        options: DistillSettings,
        device: torch.device,
        rate_factor: float = RATE_FACTOR,
    ) -> None:
        task = data.task_for(student.config)
        task = replace(task, max_length=settings.max_length or task.max_length)
        self.teacher_outputs, self.options = teacher_outputs, options
        self._teacher_width = data.teacher.config.hidden_size
        self._labelled = min(len(data.train), len(teacher_outputs))  # these come first
        examples = [output.example for output in teacher_outputs]
        aligned = _has_logits(examples, student, task, data)
        self._soft = np.logical_and(aligned, [row.outputs.size for row in teacher_outputs]).tolist()
        if not all(aligned):
            _note_other_tokens(task)
            others = teacher_outputs[self._labelled :]
            examples[self._labelled :] = with_teachers_labels(data, others)
            self._labelled = len(examples)
        parts = (Part(rows, task.encode(rows, student.tokenizer)) for rows in (examples, data.held))
        super().__init__(
            Prepared(student, task, next(parts), next(parts), data.facts), settings, device
        )
        self.safe_lr = (
            RANDOM_START_RATE if is_preset(options.student) else rate_factor * self.safe_lr
        )

    def _start(self, settings: Settings) -> tuple[Config, Weights]:
        return self.prepared.base.config, self.prepared.base.weights

    def _build(self, config: Config) -> Model:
        model = super()._build(config)
        if isinstance(model.head, LinearHead):
            model.head.dropout = 0.0  # a fitted exit reads small differences, which it would drown
        same = config.hidden_size == self._teacher_width or not self.options.hidden_weight
        model.projection = (
            nn.Identity() if same else nn.Linear(config.hidden_size, self._teacher_width)
        )
        return model

    def _rows_to_probe(self, settings: Settings) -> list[int]:
        return []  # the teacher's logits and states guide the encoder from the first step

    def _with_labels(self) -> Part:
        return self.train.first(self._labelled)

    def _targets(self, settings: Settings) -> list[Target]:
        """A row without a label has an empty target, and the weight of an average row."""
        targets = super()._targets(settings)
        per_token = sum(target.weight for target in targets) / self._with_labels().tokens
        by_size = len({target.weight for target in targets}) > 1
        return targets + [
            Target(np.empty(0), item.size * per_token if by_size else targets[0].weight)
            for item in self.train.items[self._labelled :]
        ]

    def final_weights(self) -> Weights:
        weights = super().final_weights()
        return {name: array for name, array in weights.items() if not name.startswith("projection")}

    def loss(self, rows: Sequence[int], step: int) -> Tensor:
        items = [self.train.items[row] for row in rows]
        outputs, states = self.model.every_pass(*self._inputs(items), self._noise(rows, step))
        counts = [item.reads for item in items]
        with torch.autocast(self.device.type, enabled=False):
            parts = zip(rows, items, self._framed(outputs).split(counts, 1), strict=True)
            losses = torch.stack([self._answer_loss(*part) for part in parts]) / self._scale**2
            if share := self.options.hidden_weight:
                losses = losses + share * self._state_loss(rows, states, counts)
            weights = torch.tensor([float(self.weights[row]) for row in rows], device=self.device)
            return (weights * losses).sum()

    def _state_loss(self, rows: Sequence[int], states: Tensor, counts: list[int]) -> Tensor:
        """For each row, from the hidden states `[passes, R, H]`, of which it has `counts`."""
        matched = states[matched_passes(len(states))].float()  # [MATCHED, R, H]
        means = torch.stack([part.mean(1) for part in matched.split(counts, 1)])
        wanted = self._tensor(np.stack([self.teacher_outputs[row].states for row in rows])).float()
        projected = self.model.get_submodule("projection")(means)
        return F.mse_loss(projected, wanted, reduction="none").mean((1, 2))

    def _soft_loss(self, ours: Tensor, theirs: Tensor, item: Item) -> Tensor:
        return SOFT_LOSSES[self.task.loss_kind](ours, theirs, item, self.options.temperature)

    def _answer_loss(self, row: int, item: Item, outputs: Tensor) -> Tensor:
        """`outputs` is `[exits, reads, C]`."""
        kind, options = self.task.loss_kind, self.options
        alpha = self._soft[row] * (options.alpha if row < self._labelled else 1)
        loss = outputs.new_zeros(len(outputs))
        if alpha > 0:
            theirs = self._tensor(self.teacher_outputs[row].outputs.copy())
            loss = alpha * self._soft_loss(outputs, theirs, item)
        if alpha < 1:
            target = self._tensor(self.targets[row].values)
            own = torch.stack([LOSSES[kind](part, target, item) for part in outputs])
            loss = loss + (1 - alpha) * own
        # By depth: the first exits can do little, and their errors would drown the others'.
        depths = torch.arange(1, len(outputs) + 1, device=self.device)
        return (loss * depths).sum() / depths.sum()

    def judge(self, outputs: Sequence[np.ndarray]) -> Verdict:
        """The loss picks the best weights: a lucky early score would come with untrained exits."""
        verdict = super().judge(outputs)
        return replace(verdict, score=-verdict.loss)


def _has_logits(
    examples: Sequence[Example], student: Checkpoint, task: Task, data: TeacherData
) -> list[bool]:
    """For each row, whether the student's outputs line up with the teacher's."""
    words = data.teacher.tokenizer
    if task.head_kind in ("sequence", "choice", "pool"):
        return [True] * len(examples)
    same_words = student.tokenizer == words
    if (same_words and task == data.task) or (not same_words and task.head_kind != "token"):
        return [same_words] * len(examples)
    encoded = task.encode(examples, student.tokenizer), data.task.encode(examples, words)
    pairs = zip(*encoded, strict=True)
    if not same_words:  # a tagger has an output for each unit of the text, whatever its tokens
        return [_units(ours) == _units(theirs) for ours, theirs in pairs]
    return [ours.sequences == theirs.sequences for ours, theirs in pairs]


def _units(item: Item) -> list[tuple[int, int]]:
    return [(unit.start, unit.end) for unit in item.layout]


def _note_other_tokens(task: Task) -> None:
    """Outputs at other tokens mean nothing to a student, but the teacher's answers do."""
    if task.head_kind == "mask":
        raise UsageError(
            "A student that fills masks needs its teacher's tokenizer and windows. "
            "Leave out --student and --max-length."
        )
    log.info("Where the student has other tokens or windows, it learns from the teacher's answers.")
