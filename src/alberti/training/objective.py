"""Tuning on a task, from labels or from a teacher too, as an objective for the loop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from alberti.checkpoint import Checkpoint, Weights
from alberti.nn import Model
from alberti.nn.model import INITIAL_STD, OUTPUTS
from alberti.tasks import Item, Target, Task
from alberti.tasks.parts.supervision import OutputScale
from alberti.text import Tokens
from alberti.training.data import Scored, TrainingData
from alberti.training.heads.scaling import InputScale
from alberti.training.heads.sink import Sink
from alberti.training.loop.batches import encoder_inputs, to_device
from alberti.training.loop.objective import NOT_FINITE, ValidationResult
from alberti.training.losses import LOSSES, SOFT_LOSSES, as_predicted
from alberti.training.model import TunedModel
from alberti.training.running import CPU
from alberti.training.teacher.transfer_set import Distillation, matched_passes


@dataclass(frozen=True, kw_only=True)
class FineTuning:
    """The objective for tuning on a task, with or without a teacher.

    At each exit, a row's loss is (1 - alpha) x the label loss + alpha x the distillation loss.

    While they train, the output layers have standardised inputs and outputs. `input_scales` and
    `output_scale` say how, and `trained_model` folds both into the weights.
    """

    optimizer: ClassVar[str] = "adamw"

    data: TrainingData
    model: TunedModel
    device: torch.device
    seed: int
    given_weights: Weights  # as a model folder holds them
    random_weights: Weights  # the other tensors, in the units of training
    input_scales: Sequence[InputScale]
    output_scale: OutputScale
    targets: Sequence[Target]
    valid_targets: Sequence[Target]
    rates: dict[str, float]
    safe_lr: float
    epochs: int
    exit_shares: np.ndarray  # [exits], of the loss
    label_smoothing: float = 0.0
    word_dropout: float = 0.0  # the share of a text's tokens that each step leaves out
    sink: Sink | None = None
    distillation: Distillation | None = None

    @property
    def task(self) -> Task:
        return self.data.task

    @property
    def metric(self) -> str:
        return str(self.task.metric)

    @property
    def max_length(self) -> int:
        return self.task.max_length

    @cached_property
    def sizes(self) -> Sequence[int]:
        return [item.size for item in self.data.train.items]

    @cached_property
    def valid_sizes(self) -> Sequence[int]:
        return [item.size for item in self.data.valid.items]

    @cached_property
    def weights(self) -> Sequence[float]:
        return [target.weight for target in self.targets]

    def reset(self) -> None:
        weights = _rescaled(self.given_weights, -self._shift / self._scale, 1 / self._scale)
        for scale in self.input_scales:
            if f"{scale.layer}.weight" in weights:
                weights |= scale.unfolded(weights)
        self.model.set_weights(weights | self.random_weights)

    def trained_model(self) -> Checkpoint:
        weights = _rescaled(self.model.weights(), self._shift, self._scale)
        for scale in self.input_scales:
            weights |= scale.folded(weights)
        own = {name: array for name, array in weights.items() if not name.startswith("projection")}
        # The base's config stays, since its dropout tells a later run how it was pretrained.
        return replace(self.data.base, weights=own)

    def loss(self, rows: Sequence[int], step: int, *, checkpointing: bool = False) -> Tensor:
        items = [self._training_item(row, step) for row in rows]
        reads = [item.reads for item in items]
        inputs = *encoder_inputs(items, self.device), self.head_noise(rows, step)
        if len(self.exit_shares) > 1 or self.sink or self.distillation:
            outputs, states = self.model.every_pass(*inputs, checkpointing=checkpointing)
        else:
            outputs = self.model(*inputs, checkpointing=checkpointing)[None]  # [exits, R, C]
        weights = np.array([self.weights[row] for row in rows], np.float32)
        shares, row_weights = to_device([self.exit_shares, weights], self.device)
        with torch.autocast(self.device.type, enabled=False):
            by_exit = self._losses(rows, items, self.in_label_units(outputs).split(reads, 1))
            losses = by_exit @ shares / self._scale**2  # as if targets were standard scores
            if self.sink:
                losses = losses + _means(self.sink.gradient_only_penalty(states), reads)
            if self.distillation and self.distillation.hidden_weight:
                matched = states[matched_passes(len(states))].float().transpose(0, 1)
                projected = self.model.projection(_means(matched, reads))  # [rows, matched, H]
                wanted = np.stack([self.distillation.outputs[row].states for row in rows])
                errors = (projected - torch.as_tensor(wanted, device=self.device)).square()
                losses = losses + self.distillation.hidden_weight * errors.mean((1, 2))
            return losses @ row_weights

    def outputs(self, rows: Sequence[int]) -> list[np.ndarray]:
        items = [self.data.valid.items[row] for row in rows]
        outputs = self.in_label_units(self.model(*encoder_inputs(items, self.device))).cpu()
        return [part.numpy() for part in outputs.split([item.reads for item in items])]

    def evaluate(self, outputs: Sequence[np.ndarray]) -> ValidationResult:
        rows, task = np.concatenate(outputs), self.task
        if not np.isfinite(rows).all():
            return NOT_FINITE
        scored, targets = Scored.of_first(self.data.valid, outputs), self.valid_targets
        answers, labels = scored.answers(task), to_device([each.values for each in targets], CPU)
        scores = task.score(scored.rows.examples, answers)
        weights = np.array([target.weight for target in targets[: len(outputs)]])

        def mean_loss(values: Sequence[np.ndarray]) -> float:
            parts = (as_predicted(task, part[None]) for part in to_device(values, CPU))
            losses = torch.cat([*map(LOSSES[task.loss_kind], parts, labels, scored.rows.items)])
            return float(losses.numpy() @ weights / (weights.sum() or 1) / self._scale**2)

        mean, loss = rows.mean(0, keepdims=True), mean_loss(outputs)
        return ValidationResult(
            # The loss picks a student's weights: a lucky early score would have untrained exits.
            score=-loss if self.distillation else scores[self.metric],
            loss=loss,
            constant_loss=mean_loss([np.repeat(mean, len(part), 0) for part in outputs]),
            spread=float(rows.std(0).mean()),
            constant=task.is_constant(scored.rows.examples, answers),
            metrics={name: scores[name] for name in task.metrics if name in scores},
        )

    def head_noise(self, rows: Sequence[int], step: int) -> Tensor:
        """The head's dropout, drawn for each example: the same however a batch is divided."""
        width, items = self.model.encoder.config.hidden_size, self.data.train.items
        noise = []
        for row in rows:
            generator = np.random.default_rng([self.seed, step, row])
            noise.append(generator.random((items[row].reads, width), np.float32))
        return torch.as_tensor(np.concatenate(noise), device=self.device)

    def in_label_units(self, outputs: Tensor) -> Tensor:
        return outputs.float() * self._scale + torch.as_tensor(self._shift, device=self.device)

    @property
    def _shift(self) -> np.ndarray:
        return np.asarray(self.output_scale.shift, np.float32)

    @property
    def _scale(self) -> float:
        return self.output_scale.scale or 1.0

    def _training_item(self, row: int, step: int) -> Item:
        item = self.data.train.items[row]
        if not self.word_dropout:
            return item
        generator = np.random.default_rng([self.seed, step, row, 1])
        kept = [_drop_words(tokens, self.word_dropout, generator) for tokens in item.sequences]
        return Item(kept)

    def _losses(
        self, rows: Sequence[int], items: Sequence[Item], outputs: Sequence[Tensor]
    ) -> Tensor:
        """`[rows, exits]`, from each row's outputs `[exits, reads, C]`."""
        labels = to_device([self.targets[row].values for row in rows], self.device)
        outputs = [as_predicted(self.task, own) for own in outputs]
        if (distillation := self.distillation) is None:
            return torch.stack([*map(self._label_loss, outputs, labels, items)])
        taught = to_device([distillation.outputs[row].outputs for row in rows], self.device)

        def mixed(row: int, own: Tensor, label: Tensor, teacher: Tensor, item: Item) -> Tensor:
            alpha, loss = distillation.alphas[row], own.new_zeros(len(own))
            if alpha > 0:
                soft_loss = SOFT_LOSSES[self.task.loss_kind]
                wanted = as_predicted(self.task, teacher)
                loss = alpha * soft_loss(own, wanted, item, distillation.temperature)
            if alpha > 0 and self.model.encoder.config.vector_size:
                # A projected embedding replaces the teacher's, and a cosine leaves its norm free.
                norms = own[:, : item.layout].mean(1).norm(dim=1)
                loss = loss + alpha * (norms / teacher[0].norm()).log().square()
            return loss + (1 - alpha) * self._label_loss(own, label, item) if alpha < 1 else loss

        return torch.stack([*map(mixed, rows, outputs, labels, taught, items)])

    def _label_loss(self, outputs: Tensor, label: Tensor, item: Item) -> Tensor:
        loss = LOSSES[self.task.loss_kind](outputs, label, item)
        if not self.label_smoothing:
            return loss
        against_uniform = -outputs.mean(1).log_softmax(1).mean(1)
        return torch.lerp(loss, against_uniform, self.label_smoothing)


def _means(values: Tensor, counts: list[int]) -> Tensor:
    """The mean of each consecutive group of rows, where `counts` are the groups' sizes."""
    return torch.stack([part.mean(0) for part in values.split(counts)])


def fresh_weights(model: Model, names: Sequence[str], seed: int) -> Weights:
    """Random initial values for the named tensors, drawn by NumPy to be the same on any device."""
    random, tensors = np.random.default_rng(seed), model.named_weights()

    def drawn(name: str) -> np.ndarray:
        shape, mean = tensors[name].shape, 1.0 if name.endswith("norm.weight") else 0.0
        return random.normal(mean, INITIAL_STD if len(shape) > 1 else 0.0, shape)

    return {name: drawn(name) for name in names}


def _rescaled(weights: Weights, shift: np.ndarray, scale: float) -> Weights:
    """The weights, with output layers that give `scale * output + shift`."""
    return weights | {
        name: array * scale + (shift if name.endswith("bias") else 0)
        for name, array in weights.items()
        if name.startswith(OUTPUTS)
    }


def _drop_words(tokens: Tokens, share: float, generator: np.random.Generator) -> Tokens:
    """Drop a share of a single text's tokens at random, but never all, and no special ones."""
    first, *words, last = tokens.ids
    kept = [word for word in words if generator.random() >= share] or words
    return Tokens([first, *kept, last], len(kept) + 2)
