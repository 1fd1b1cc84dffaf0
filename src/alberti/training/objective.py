"""Fine-tuning on a task, as an objective for the loop. `build.py` builds it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from alberti.checkpoint import Weights
from alberti.nn import Model
from alberti.nn.model import INITIAL_STD, OUTPUTS
from alberti.tasks import Item, Target, Task
from alberti.tasks.parts.supervision import OutputScale
from alberti.text import Tokens
from alberti.training.heads.scaling import InputScale
from alberti.training.heads.sink import Sink
from alberti.training.loop.batches import encoder_inputs, to_device
from alberti.training.loop.objective import NOT_FINITE, ValidationResult
from alberti.training.losses import LOSSES
from alberti.training.reading import TrainingData

CPU = torch.device("cpu")


@dataclass(frozen=True, kw_only=True)
class FineTuning:
    """While they train, the output layers have standardised inputs and outputs.

    `input_scales` and `output_scale` say how, and `final_weights` folds both into the weights.
    """

    optimizer: ClassVar[str] = "adamw"

    prepared: TrainingData
    model: Model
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
    exit_share: float = 0.0  # of the loss; the last pass has the rest
    label_smoothing: float = 0.0
    word_dropout: float = 0.0  # the share of a text's tokens that each step leaves out
    sink: Sink | None = None

    @property
    def task(self) -> Task:
        return self.prepared.task

    @property
    def metric(self) -> str:
        return str(self.task.metric)

    @property
    def max_length(self) -> int:
        return self.task.max_length

    @cached_property
    def sizes(self) -> Sequence[int]:
        return [item.size for item in self.prepared.train.items]

    @cached_property
    def valid_sizes(self) -> Sequence[int]:
        return [item.size for item in self.prepared.valid.items]

    @cached_property
    def weights(self) -> Sequence[float]:
        return [target.weight for target in self.targets]

    def reset(self) -> None:
        weights = _rescaled(self.given_weights, -self._shift / self._scale, 1 / self._scale)
        for scale in self.input_scales:
            if f"{scale.layer}.weight" in weights:
                weights |= scale.unfolded(weights)
        self.model.set_weights(weights | self.random_weights)

    def final_weights(self) -> Weights:
        """As a model folder holds them."""
        weights = _rescaled(self.model.weights(), self._shift, self._scale)
        for scale in self.input_scales:
            weights |= scale.folded(weights)
        return weights

    def loss(self, rows: Sequence[int], step: int, *, checkpointing: bool = False) -> Tensor:
        items = [self._training_item(row, step) for row in rows]
        targets = [self.targets[row] for row in rows]
        inputs = *encoder_inputs(items, self.device), self.head_noise(rows, step)
        if self.exit_share or self.sink:
            outputs, states = self.model.every_pass(*inputs, checkpointing=checkpointing)
        else:
            outputs = self.model(*inputs, checkpointing=checkpointing)[None]  # [exits, R, C]
        with torch.autocast(self.device.type, enabled=False):
            parts = self.in_label_units(outputs).split([item.reads for item in items], 1)
            if self.task.loss_kind != "softmax":
                return self._total([part[0] for part in parts], items, targets, self.device)
            loss = self._class_loss(parts, targets)
            if self.sink:
                penalties = self.sink.gradient_only_penalty(states)
                loss = loss + penalties @ self._window_weights(items, targets)
            return loss

    def outputs(self, rows: Sequence[int]) -> list[np.ndarray]:
        items = [self.prepared.valid.items[row] for row in rows]
        outputs = self.in_label_units(self.model(*encoder_inputs(items, self.device))).cpu()
        return [part.numpy() for part in outputs.split([item.reads for item in items])]

    def evaluate(self, outputs: Sequence[np.ndarray]) -> ValidationResult:
        valid, targets = self.prepared.valid.first(len(outputs)), self.valid_targets[: len(outputs)]
        rows = np.concatenate(outputs)
        if not np.isfinite(rows).all():
            return NOT_FINITE
        task = self.task
        answers = task.fair_answers(valid.examples, valid.items, outputs)
        scores = task.score(valid.examples, answers)

        def mean_loss(values: Sequence[np.ndarray]) -> float:
            total = self._total(to_device(values, CPU), valid.items, targets, CPU)
            return float(total) / (sum(target.weight for target in targets) or 1)

        mean = rows.mean(0, keepdims=True)
        return ValidationResult(
            score=scores[self.metric],
            loss=mean_loss(outputs),
            constant_loss=mean_loss([np.repeat(mean, len(part), 0) for part in outputs]),
            spread=float(rows.std(0).mean()),
            constant=task.is_constant(valid.examples, answers),
            metrics={name: scores[name] for name in task.metrics if name in scores},
        )

    def head_noise(self, rows: Sequence[int], step: int) -> Tensor:
        """The head's dropout, drawn for each example: the same however a batch is divided."""
        width, items = self.model.encoder.config.hidden_size, self.prepared.train.items
        noise = [
            np.random.default_rng([self.seed, step, row]).random(
                (items[row].reads, width), np.float32
            )
            for row in rows
        ]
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
        item = self.prepared.train.items[row]
        if not self.word_dropout:
            return item
        generator = np.random.default_rng([self.seed, step, row, 1])
        return Item(
            [_drop_words(tokens, self.word_dropout, generator) for tokens in item.sequences]
        )

    def _class_loss(self, outputs: Sequence[Tensor], targets: Sequence[Target]) -> Tensor:
        """The cross-entropy of all rows and exits, from `[exits, windows, C]` for each row."""
        logits = torch.stack([windows.mean(1) for windows in outputs]).mT  # [rows, C, exits]
        exits = logits.shape[2]
        classes = torch.as_tensor(np.stack([t.values for t in targets]), device=self.device)
        losses = F.cross_entropy(
            logits,
            classes[:, None].expand(-1, exits),
            reduction="none",
            label_smoothing=self.label_smoothing,
        )
        # An exit's share grows with its depth, or the first ones' large errors would dominate.
        depths = np.arange(1, exits)
        shares = np.append(self.exit_share * depths / max(1, depths.sum()), 1 - self.exit_share)
        weights = np.outer([target.weight for target in targets], shares).astype(np.float32)
        return (losses * torch.as_tensor(weights, device=self.device)).sum()

    def _window_weights(self, items: Sequence[Item], targets: Sequence[Target]) -> Tensor:
        """`[R]`: each row's weight, divided among its windows."""
        windows = np.array([item.reads for item in items])
        weights = np.repeat([target.weight for target in targets] / windows, windows)
        return torch.as_tensor(weights.astype(np.float32), device=self.device)

    def _total(
        self,
        outputs: Sequence[Tensor],
        items: Sequence[Item],
        targets: Sequence[Target],
        device: torch.device,
    ) -> Tensor:
        loss, values = LOSSES[self.task.loss_kind], to_device([t.values for t in targets], device)
        terms = [
            target.weight * loss(part, wanted, item)
            for part, wanted, item, target in zip(outputs, values, items, targets, strict=True)
        ]
        return torch.stack(terms).sum() / self._scale**2  # as if targets were standard scores


def fresh_weights(model: Model, names: Sequence[str], seed: int) -> Weights:
    """Drawn by NumPy, so that they are the same on any device."""
    random, tensors = np.random.default_rng(seed), model.named_weights()

    def drawn(name: str) -> np.ndarray:
        shape, mean = tensors[name].shape, 1.0 if name.endswith("norm.weight") else 0.0
        return random.normal(mean, INITIAL_STD if len(shape) > 1 else 0.0, shape)

    return {name: drawn(name) for name in names}


def _rescaled(weights: Weights, shift: np.ndarray, scale: float) -> Weights:
    """With output layers that give `scale * output + shift`."""
    return weights | {
        name: array * scale + (shift if name.endswith("bias") else 0)
        for name, array in weights.items()
        if name.startswith(OUTPUTS)
    }


def _drop_words(tokens: Tokens, share: float, generator: np.random.Generator) -> Tokens:
    """A single text without some of the tokens between its special ones, but never without all."""
    first, *words, last = tokens.ids
    kept = [word for word in words if generator.random() >= share] or words
    return Tokens([first, *kept, last], len(kept) + 2)
