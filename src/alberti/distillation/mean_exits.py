"""A new linear exit after every layer of a pretrained student, on the mean of its states."""

from dataclasses import replace

import numpy as np
import torch

from alberti.checkpoint import Checkpoint
from alberti.distillation.data import TeacherData, first_sequences
from alberti.engine.network import Network
from alberti.nn.model import INITIAL_STD, OUTPUTS, without_output, without_pooler
from alberti.training.heads.scaling import InputScale, exit_layers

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
    base_rates = task.output_scale(data.train).shift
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


def measure_inputs(student: Checkpoint, data: TeacherData) -> list[InputScale]:
    """For each of the student's exits, on some training rows."""
    items = data.task_for(student.config).encode(data.train[:MEASURED_ROWS], student.tokenizer)
    network = Network.of(student, threads=torch.get_num_threads())
    states = np.concatenate([*network.trace(first_sequences(items, MEASURED_TOKENS))])
    scales = map(InputScale.measure, exit_layers(student.config), states.swapaxes(0, 1))
    return [scale for scale in scales if f"{scale.layer}.weight" in student.weights]
