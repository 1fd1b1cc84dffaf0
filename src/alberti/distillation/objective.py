"""Learning from a teacher, as an objective for the loop. `build.py` builds it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from alberti.checkpoint import Checkpoint, Weights
from alberti.distillation.soft_losses import SOFT_LOSSES
from alberti.tasks import Task
from alberti.training.heads.scaling import InputScale
from alberti.training.loop.batches import encoder_inputs, to_device
from alberti.training.loop.objective import ValidationResult
from alberti.training.losses import LOSSES
from alberti.training.model import TunedModel
from alberti.training.objective import FineTuning
from alberti.training.teacher.outputs import TeacherOutput, matched_passes
from alberti.training.teacher.settings import StudentOptions


class StudentModel(TunedModel):
    """With a projection of its hidden states to the teacher's width, which is not saved."""

    def __init__(
        self,
        student: Checkpoint,
        task: Task,
        input_scales: Sequence[InputScale],
        dropout: float | None,
        teachers_width: int | None,
    ) -> None:
        # A fitted exit reads small differences, which the head's dropout would drown.
        config = replace(student.config, head_dropout=0.0)
        super().__init__(config, task.head(config), student.weights, input_scales, dropout=dropout)
        self.projection: nn.Module = nn.Identity()
        if teachers_width and teachers_width != config.hidden_size:
            self.projection = nn.Linear(config.hidden_size, teachers_width)


@dataclass(frozen=True, kw_only=True)
class Distillation(FineTuning):
    """alpha x T^2 x KL + (1 - alpha) x the task's own loss at each exit, plus hidden states."""

    model: StudentModel
    teacher_outputs: Sequence[TeacherOutput]
    options: StudentOptions
    alphas: Sequence[float]  # the teacher's share in each row's loss
    matches_norm: bool  # whether an embedding's norm is taught too, which a cosine leaves free

    def final_weights(self) -> Weights:
        weights = super().final_weights()
        return {name: array for name, array in weights.items() if not name.startswith("projection")}

    def loss(self, rows: Sequence[int], step: int, *, checkpointing: bool = False) -> Tensor:
        items, device = [self.prepared.train.items[row] for row in rows], self.device
        inputs = encoder_inputs(items, device)
        outputs, states = self.model.every_pass(
            *inputs, self.head_noise(rows, step), checkpointing=checkpointing
        )
        counts = [item.reads for item in items]
        teacher = to_device([self.teacher_outputs[row].outputs for row in rows], device)
        targets = to_device([self.targets[row].values for row in rows], device)
        with torch.autocast(device.type, enabled=False):
            student = self.in_label_units(outputs).split(counts, 1)
            by_exit = torch.stack([*map(self._exit_losses, rows, student, teacher, targets)])
            # An exit's share grows with its depth, as in fine-tuning.
            depths = torch.arange(1, len(outputs) + 1, device=device)
            losses = (by_exit * depths).sum(1) / depths.sum() / self._scale**2
            if share := self.options.hidden_weight:
                losses = losses + share * self._state_loss(rows, states, counts)
            weights = torch.tensor([float(self.weights[row]) for row in rows], device=device)
            return (weights * losses).sum()

    def _state_loss(self, rows: Sequence[int], states: Tensor, counts: list[int]) -> Tensor:
        """For each row, from the hidden states `[passes, R, H]`, of which it has `counts`."""
        matched = states[matched_passes(len(states))].float()  # [MATCHED, R, H]
        means = torch.stack([part.mean(1) for part in matched.split(counts, 1)])
        wanted = np.stack([self.teacher_outputs[row].states for row in rows])
        projected = self.model.projection(means)
        return (projected - torch.as_tensor(wanted, device=self.device)).square().mean((1, 2))

    def _exit_losses(self, row: int, student: Tensor, teacher: Tensor, target: Tensor) -> Tensor:
        """`[exits]`, from one row's outputs `[exits, reads, C]`."""
        kind, alpha, item = self.task.loss_kind, self.alphas[row], self.prepared.train.items[row]
        loss = student.new_zeros(len(student))
        if alpha > 0:
            soft = SOFT_LOSSES[kind](student, teacher, item, self.options.temperature)
            if self.matches_norm:
                norms = student[:, : item.layout].mean(1).norm(dim=1)
                soft = soft + (norms / teacher[0].norm()).log().square()
            loss = alpha * soft
        if alpha < 1:
            loss = loss + (1 - alpha) * torch.stack(
                [LOSSES[kind](x, target, item) for x in student]
            )
        return loss

    def evaluate(self, outputs: Sequence[np.ndarray]) -> ValidationResult:
        """The loss picks the best weights: a lucky early score would come with untrained exits."""
        result = super().evaluate(outputs)
        return replace(result, score=-result.loss)
