"""An exit after every pass of a teacher, by regression on its states: its answers do not change.

The last pass's head is near chance on earlier passes, though they already hold most of the answer.
"""

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import safetensors.numpy
import torch

from alberti.checkpoint import Checkpoint, Weights
from alberti.compression.course import Course
from alberti.compression.lessons import Tutor, shards, transfer_texts
from alberti.compression.notes import Notes
from alberti.files import atomic_file

TIME_SHARE = 0.1  # of a time budget
READS_A_FEATURE = 6  # more hardly improve the fit
FEWEST_TEXTS = 256  # the tokens of one text are too alike to count as many
# As shares of the features' mean variance. The closest fit has weights so large that the first
# steps of training would throw it far off.
PENALTIES, TRAINING_PENALTIES = np.logspace(-4, 1, 11), np.array([3.0])
REFINING_STEPS, REFINING_PENALTY = 25, 2.5  # the penalty is on the sum of the reads' losses


class Exits(NamedTuple):
    as_they_are: Weights
    to_train: Weights


def fitted_exits(course: Course, runner: Checkpoint, notes: Notes, budget: float | None) -> Exits:
    """Those that the teacher lacks. `runner` is the teacher, or its int8 copy."""
    config, head = runner.config, runner.head
    assert head
    if config.exits or len(config.passes) == 1 or head.kind in ("mask", "pool"):
        return Exits({}, {})
    paths = [notes.folder / f"exits-{use}.safetensors" for use in Exits._fields]
    if not all(path.is_file() for path in paths):
        tutor = Tutor(course, runner, notes.folder)
        seconds = TIME_SHARE * (budget or np.inf)
        states, outputs = _observe(course, tutor, seconds)
        deadline, both = time.monotonic() + seconds / 3, Exits({}, {})
        many_classes = course.task.loss_kind in ("softmax", "token") and head.outputs > 2
        for depth in range(len(config.passes) - 1):
            features = _features(course.teacher, states[:, depth].astype(np.float32))
            close, gentle = (ridge(features, outputs, p) for p in (PENALTIES, TRAINING_PENALTIES))
            if many_classes and time.monotonic() < deadline:
                close = refined(features, outputs, *close)
            for exits, (matrix, bias) in zip(both, (close, gentle), strict=True):
                exits |= {f"head.exit.{depth}.weight": matrix, f"head.exit.{depth}.bias": bias}
        for path, exits in zip(paths, both, strict=True):
            with atomic_file(path) as partial:
                partial.write_bytes(safetensors.numpy.save(exits))
    return Exits(*(safetensors.numpy.load(path.read_bytes()) for path in paths))


def with_exits(model: Checkpoint, exits: Weights) -> Checkpoint:
    config = replace(model.config, exits=model.config.exits or bool(exits))
    return replace(model, config=config, weights=model.weights | exits)


def ridge(
    features: np.ndarray, targets: np.ndarray, penalties: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A matrix `[C, H]` and a bias, at the penalty that generalised cross-validation prefers."""
    x, y = (rows - rows.mean(0) for rows in (features.astype(float), targets.astype(float)))
    variances, axes = np.linalg.eigh(x.T @ x)
    variances, along = variances.clip(1e-12), axes.T @ (x.T @ y)  # [H], [H, C]

    def error(penalty: float) -> float:
        kept = variances / (variances + penalty)
        explained = ((2 - kept) / (variances + penalty)) @ np.square(along).sum(1)
        return (np.square(y).sum() - explained) / max(1e-9, len(x) - 1 - kept.sum()) ** 2

    penalty = min(penalties * variances.mean(), key=error)
    matrix = (axes @ (along / (variances + penalty)[:, None])).T
    bias = targets.mean(0) - matrix @ features.mean(0)
    return matrix.astype(np.float32, order="C"), bias.astype(np.float32)


def refined(
    features: np.ndarray, logits: np.ndarray, matrix: np.ndarray, bias: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Move an exit towards the teacher's probabilities.

    Least squares spends itself on classes that a text is nowhere near, and so is unsure of the few
    that matter.
    """
    mean = features.mean(0)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(features.T, bias=True)))
    whiten = (axes / np.sqrt(variances.clip(0) + variances.mean() + 1e-12)).astype(np.float32)
    x, start = torch.tensor((features - mean) @ whiten), torch.tensor(features @ matrix.T + bias)
    wanted = torch.tensor(logits).softmax(1)
    change = torch.zeros(len(mean), len(bias), requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [change], max_iter=REFINING_STEPS, history_size=8, line_search_fn="strong_wolfe"
    )

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        error = torch.nn.functional.cross_entropy(start + x @ change, wanted)
        total = error + REFINING_PENALTY / len(x) * change.square().sum()
        total.backward()
        return total

    optimizer.step(loss)
    added = (whiten @ change.detach().numpy()).T  # [C, H]
    return np.ascontiguousarray(matrix + added), bias - added @ mean


def _observe(course: Course, tutor: Tutor, seconds: float) -> tuple[np.ndarray, np.ndarray]:
    """Hidden states `[R, passes, H]` and outputs `[R, C]` for real texts, then altered ones."""
    deadline = time.monotonic() + seconds
    wanted = READS_A_FEATURE * course.teacher.config.hidden_size
    a_text, chance = max(1, 2 * wanted // FEWEST_TEXTS), np.random.default_rng(0)
    states: list[np.ndarray] = []
    outputs: list[np.ndarray] = []
    for shard in shards(course, transfer_texts(course, 2, 0)):
        for rows, found in tutor.trace(*shard):
            taken = _telling(found, a_text, chance)
            states.append(rows[taken].astype(np.float16))
            outputs.append(found[taken])
        enough = len(states) >= FEWEST_TEXTS and sum(map(len, states)) >= wanted
        if enough or time.monotonic() > deadline:
            break
    return np.concatenate(states), np.concatenate(outputs)


def _telling(outputs: np.ndarray, count: int, chance: np.random.Generator) -> np.ndarray:
    """Some of a text's reads, the unusual ones above all: few tokens are in an entity or answer."""
    oddness = np.square(outputs - np.median(outputs, 0)).sum(1).astype(float) + 1e-9
    return chance.choice(len(outputs), min(count, len(outputs)), False, oddness / oddness.sum())


def _features(teacher: Checkpoint, states: np.ndarray) -> np.ndarray:
    if not (teacher.head and teacher.head.pooled):
        return states
    matrix, bias = (teacher.weights[f"head.pooler.{leaf}"] for leaf in ("weight", "bias"))
    return np.tanh(states @ matrix.T + bias)
