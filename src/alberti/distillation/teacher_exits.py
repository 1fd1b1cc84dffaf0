"""An exit after every pass of a teacher, by regression on its states: its answers do not change.

The last pass's head is near chance on earlier passes, though they already hold most of the answer.
"""

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from alberti.checkpoint import Checkpoint, Weights
from alberti.distillation.data import TeacherData
from alberti.distillation.regression import Regression
from alberti.distillation.resume import ResumeState
from alberti.distillation.teacher_outputs import TeacherCache, shards, transfer_texts
from alberti.files import atomic_file

TIME_SHARE = 0.1  # of a time budget
READS_A_FEATURE = 6  # more hardly improve the fit
FEWEST_TEXTS = 256  # the tokens of one text are too alike to count as many
# The closest fit has weights so large that the first steps of training would throw it far off.
TRAINING_PENALTIES = np.array([3.0])


class Exits(NamedTuple):
    as_they_are: Weights
    to_train: Weights


def fitted_exits(
    data: TeacherData, runner: Checkpoint, state: ResumeState, budget: float | None
) -> Exits:
    """Those that the teacher lacks. `runner` is the teacher, or its int8 copy."""
    config, head = runner.config, runner.head
    assert head
    if config.exits or len(config.passes) == 1 or head.kind in ("mask", "pool"):
        return Exits({}, {})
    paths = [state.folder / f"exits-{use}.safetensors" for use in Exits._fields]
    if not all(path.is_file() for path in paths):
        cache = TeacherCache(data, runner, state.folder)
        seconds = TIME_SHARE * (budget or np.inf)
        states, outputs = _observe(data, cache, seconds)
        deadline, both = time.monotonic() + seconds / 3, Exits({}, {})
        many_classes = data.task.loss_kind in ("softmax", "token") and head.outputs > 2
        for depth in range(len(config.passes) - 1):
            features = _features(data.teacher, states[:, depth].astype(np.float32))
            fit = Regression(features, outputs)
            close, gentle = fit.ridge(), fit.ridge(TRAINING_PENALTIES)
            if many_classes and time.monotonic() < deadline:
                close = fit.refined(*close)
            for exits, (matrix, bias) in zip(both, (close, gentle), strict=True):
                exits |= {f"head.exit.{depth}.weight": matrix, f"head.exit.{depth}.bias": bias}
        for path, exits in zip(paths, both, strict=True):
            with atomic_file(path) as partial:
                partial.write_bytes(safetensors.numpy.save(exits))
    return Exits(*(safetensors.numpy.load(path.read_bytes()) for path in paths))


def with_exits(model: Checkpoint, exits: Weights) -> Checkpoint:
    config = replace(model.config, exits=model.config.exits or bool(exits))
    return replace(model, config=config, weights=model.weights | exits)


def _observe(
    data: TeacherData, cache: TeacherCache, seconds: float
) -> tuple[np.ndarray, np.ndarray]:
    """Hidden states `[R, passes, H]` and outputs `[R, C]` for real texts, then altered ones."""
    deadline = time.monotonic() + seconds
    wanted = READS_A_FEATURE * data.teacher.config.hidden_size
    a_text, chance = max(1, 2 * wanted // FEWEST_TEXTS), np.random.default_rng(0)
    states: list[np.ndarray] = []
    outputs: list[np.ndarray] = []
    for shard in shards(data, transfer_texts(data, 2, 0)):
        for rows, found in cache.trace(*shard):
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
