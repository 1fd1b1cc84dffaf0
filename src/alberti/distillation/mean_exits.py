"""Distillation into a pretrained encoder that gets a new linear exit after every layer.

What all texts have in common is far larger than what tells them apart. So while the exits train,
their inputs are centred and scaled. Afterwards that is folded into their weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from alberti.checkpoint import Checkpoint, Weights
from alberti.config import Config
from alberti.distillation.data import TeacherData, first_sequences
from alberti.distillation.objective import Distillation
from alberti.distillation.settings import DistillSettings
from alberti.distillation.teacher_outputs import TeacherOutput
from alberti.engine.network import Network
from alberti.nn import Model
from alberti.nn.model import INITIAL_STD, OUTPUTS, without_output, without_pooler
from alberti.tasks import Item
from alberti.training.settings import Settings

EXIT_RATE = 15  # times the encoder's
MEASURED_ROWS, MEASURED_TOKENS = 128, 2500


def with_new_exits(encoder: Checkpoint, data: TeacherData) -> Checkpoint:
    """Each exit starts by giving every text the labels' base rates.

    A student for embeddings gets a projection instead, so that its vectors can replace the
    teacher's. One for masks is cut from the teacher, and keeps that head.
    """
    theirs = data.task.head(data.teacher.config)
    config = replace(
        encoder.config.plain(),
        exits=theirs.can_exit,
        pooling="mean" if theirs.pooled else "first",
        vector_size=theirs.outputs if theirs.kind == "pool" else None,
    )
    task, head = data.task_for(config), data.task.head(config)
    weights, generator = without_output(without_pooler(encoder.weights)), np.random.default_rng(0)
    base_rates = task.frame(data.train).shift
    for name, shape in head.shapes(config).items():
        if name.startswith(OUTPUTS) and name.endswith("bias"):
            weights[name] = np.full(shape, base_rates, np.float32)
        elif name.startswith(OUTPUTS):  # a vector of zeros would have no direction to correct
            spread = INITIAL_STD if head.kind == "pool" else 0
            weights[name] = generator.normal(0, spread, shape).astype(np.float32)
    if head.kind == "pool" and encoder is data.teacher:  # it is in that space already
        identity = np.eye(head.outputs, config.hidden_size, dtype=np.float32)
        weights["head.output.weight"] = encoder.weights.get("head.output.weight", identity)
    return replace(encoder, config=config, head=head, task=task.settings(), weights=weights)


def exit_layers(config: Config) -> list[str]:
    """The name of the linear layer that answers after each pass."""
    return [*(f"head.exit.{n}" for n in range(len(config.passes) - 1)), "head.output"]


@dataclass(frozen=True)
class InputScale:
    """The mean and the standard deviation `[H]` of one exit's input."""

    layer: str
    mean: np.ndarray
    deviation: np.ndarray

    def unfolded(self, weights: Weights) -> Weights:
        """The layer that gives the same outputs from standardised inputs."""
        matrix, bias = weights[f"{self.layer}.weight"], weights[f"{self.layer}.bias"]
        return self._tensors(matrix * self.deviation, bias + matrix @ self.mean)

    def folded(self, weights: Weights) -> Weights:
        """The reverse."""
        matrix = weights[f"{self.layer}.weight"] / self.deviation
        return self._tensors(matrix, weights[f"{self.layer}.bias"] - matrix @ self.mean)

    def _tensors(self, matrix: np.ndarray, bias: np.ndarray) -> Weights:
        return {f"{self.layer}.weight": matrix, f"{self.layer}.bias": bias}


def measure_inputs(student: Checkpoint, data: TeacherData) -> list[InputScale]:
    """For each of the student's exits, on some training rows."""
    items = data.task_for(student.config).encode(data.train[:MEASURED_ROWS], student.tokenizer)
    network = Network.of(student, threads=torch.get_num_threads())
    states = np.concatenate([*network.trace(first_sequences(items, MEASURED_TOKENS))])
    means, variances = states.mean(0), states.var(0)  # [passes, H]
    deviations = np.sqrt(variances + 0.1 * variances.mean(1, keepdims=True) + 1e-6)
    scales = map(InputScale, exit_layers(student.config), means, deviations)
    return [scale for scale in scales if f"{scale.layer}.weight" in student.weights]


class MeanExitDistillation(Distillation):
    def __init__(
        self,
        student: Checkpoint,
        scales: Sequence[InputScale],
        data: TeacherData,
        teacher_outputs: Sequence[TeacherOutput],
        settings: Settings,
        options: DistillSettings,
        device: torch.device,
    ) -> None:
        self._scales = scales
        super().__init__(student, data, teacher_outputs, settings, options, device, rate_factor=1)
        self.rates |= {name: EXIT_RATE for name in self.rates if name.startswith(OUTPUTS)}

    def _start(self, settings: Settings) -> tuple[Config, Weights]:
        config, weights = super()._start(settings)
        for scale in self._scales:
            weights = weights | scale.unfolded(weights)
        return config, weights

    def _build(self, config: Config) -> Model:
        model = super()._build(config)
        for scale in self._scales:
            mean, deviation = self._tensor(scale.mean), self._tensor(scale.deviation)
            standardise = partial(_standardised, mean, deviation)
            model.get_submodule(scale.layer).register_forward_pre_hook(standardise)
        return model

    def _soft_loss(self, ours: Tensor, theirs: Tensor, item: Item) -> Tensor:
        loss = super()._soft_loss(ours, theirs, item)
        if self.task.head_kind != "pool":
            return loss
        # A cosine leaves the length of a projected vector free.
        return loss + (ours[:, : item.layout].mean(1).norm(dim=1) / theirs[0].norm()).log().square()

    def final_weights(self) -> Weights:
        weights = super().final_weights()
        for scale in self._scales:
            weights |= scale.folded(weights)
        return weights


def _standardised(mean: Tensor, deviation: Tensor, _: object, inputs: tuple[Tensor]) -> Tensor:
    return (inputs[0] - mean) / deviation
