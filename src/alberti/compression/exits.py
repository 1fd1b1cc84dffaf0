"""An exit after every pass of a teacher, by regression: no gradient, and no change to its answers.

The last pass's head is near chance on earlier passes, though they already hold most of the answer.
"""

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import safetensors.numpy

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
        states, outputs = _observe(course, tutor, TIME_SHARE * (budget or np.inf))
        for path, penalties in zip(paths, (PENALTIES, TRAINING_PENALTIES), strict=True):
            exits: Weights = {}
            for depth in range(len(config.passes) - 1):
                features = _features(course.teacher, states[:, depth].astype(np.float32))
                matrix, bias = ridge(features, outputs, penalties)
                exits |= {f"head.exit.{depth}.weight": matrix, f"head.exit.{depth}.bias": bias}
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
