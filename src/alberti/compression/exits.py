"""An exit after every pass of a teacher, by regression on its states: its answers do not change.

The last pass's head is near chance on earlier passes, though they already hold most of the answer.
"""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from alberti.analysis.ridge import Regression
from alberti.checkpoint import Checkpoint, Weights
from alberti.data import Example
from alberti.distillation.data import TeacherData
from alberti.nn.heads import POOLER_ACTIVATIONS
from alberti.training.teacher.outputs import TeacherCache, shards

TIME_SHARE = 0.1  # of a time budget
ROWS_PER_FEATURE = 6  # more hardly improve the fit
FEWEST_TEXTS = 256  # the tokens of one text are too alike to count as many
# The closest fit has weights so large that the first steps of training would throw it far off.
TRAINING_PENALTIES = np.array([3.0])


def fit_exits(
    data: TeacherData,
    cache: TeacherCache,
    texts: Iterator[Example],
    budget: float | None,
    *,
    for_training: bool = False,
) -> Weights:
    """The exits that the teacher lacks. What it makes of `texts` stays in the cache."""
    teacher, head = data.teacher, data.task.head(data.teacher.config)
    if teacher.config.exits or len(teacher.config.passes) == 1 or not head.can_exit:
        return {}
    seconds = TIME_SHARE * (budget or np.inf)
    states, outputs = _observe(data, cache, texts, seconds)
    deadline = time.monotonic() + seconds / 3
    exits: Weights = {}
    many_classes = data.task.loss_kind in ("softmax", "token") and head.outputs > 2
    for depth in range(len(teacher.config.passes) - 1):
        regression = Regression(_features(teacher, states[:, depth].astype(np.float32)), outputs)
        matrix, bias = regression.ridge(TRAINING_PENALTIES) if for_training else regression.ridge()
        if many_classes and not for_training and time.monotonic() < deadline:
            matrix, bias = regression.refined(matrix, bias)
        exits |= {f"head.exit.{depth}.weight": matrix, f"head.exit.{depth}.bias": bias}
    return exits


def with_exits(model: Checkpoint, exits: Weights) -> Checkpoint:
    config = replace(model.config, exits=model.config.exits or bool(exits))
    return replace(model, config=config, weights=model.weights | exits)


def _observe(
    data: TeacherData, cache: TeacherCache, texts: Iterator[Example], seconds: float
) -> tuple[np.ndarray, np.ndarray]:
    """Hidden states `[R, passes, H]` and outputs `[R, C]`, until there are enough or time is up."""
    deadline = time.monotonic() + seconds
    wanted = ROWS_PER_FEATURE * data.teacher.config.hidden_size
    per_text, generator = max(1, 2 * wanted // FEWEST_TEXTS), np.random.default_rng(0)
    states: list[np.ndarray] = []
    outputs: list[np.ndarray] = []
    for shard in shards(data, texts):
        for rows, found in cache.trace(*shard):
            taken = _unusual_rows(found, per_text, generator)
            states.append(rows[taken].astype(np.float16))
            outputs.append(found[taken])
        enough = len(states) >= FEWEST_TEXTS and sum(map(len, states)) >= wanted
        if enough or time.monotonic() > deadline:
            break
    return np.concatenate(states), np.concatenate(outputs)


def _unusual_rows(outputs: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """Some of a text's rows, unusual ones above all: few tokens are in an entity or answer."""
    distance = np.square(outputs - np.median(outputs, 0)).sum(1).astype(float) + 1e-9
    return generator.choice(
        len(outputs), min(count, len(outputs)), False, distance / distance.sum()
    )


def _features(teacher: Checkpoint, states: np.ndarray) -> np.ndarray:
    if not (teacher.head and teacher.head.has_pooler(teacher.config)):
        return states
    matrix, bias = (teacher.weights[f"head.pooler.{leaf}"] for leaf in ("weight", "bias"))
    activation = POOLER_ACTIVATIONS[teacher.config.pooler_activation]
    return activation(torch.from_numpy(states @ matrix.T + bias)).numpy()
