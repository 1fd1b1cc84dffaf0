"""Cross-validation: when rows are too few to spare any, and how they are divided."""

import math
from collections.abc import Sequence, Set

from alberti.data import Example
from alberti.data.holdout import split
from alberti.errors import DataError
from alberti.tasks import Task
from alberti.training.settings import FitSettings

FOLDS = 5
FEW_ROWS, FEW_ROWS_PER_LABEL, NEVER_FEW = 1000, 20, 4000
SHORTEST_BUDGET = 60  # seconds, for two runs with no frozen model to fall back on


def are_few(rows: int, task: Task) -> bool:
    """Whether holding rows out would cost accuracy, and still give too noisy a score."""
    return rows < min(NEVER_FEW, max(FEW_ROWS, FEW_ROWS_PER_LABEL * len(task.labels)))


def wants_folds(rows: int, task: Task, settings: FitSettings, *, has_valid: bool) -> bool:
    """--max-steps asks for one run of that length, and --valid says what to score it on."""
    if settings.folds is not None:
        return settings.folds > 0
    is_hurried = task.texts != 1 and (settings.budget_seconds or math.inf) < SHORTEST_BUDGET
    if settings.max_steps or has_valid or is_hurried:
        return False
    return task.head_kind == "sequence" and are_few(rows, task)


def make_folds(
    task: Task,
    examples: Sequence[Example],
    count: int,
    seed: int,
    train_only: Set[int] = frozenset(),
) -> list[list[int]]:
    """The rows that each fold holds out, by the rules of `holdout.split`.

    So a label's only row is in no fold, and tiny data may have fewer folds than `count`.
    """
    keys, strata = [task.leak_key(example) for example in examples], task.strata(examples)
    folds, used = [], set(train_only)
    for remaining in range(count, 0, -1):
        size = max(1, (len(examples) - len(used)) // remaining)
        try:
            held = split(keys, strata, size=size, seed=seed, train_only=used)[1]
        except DataError:
            break
        folds.append(held)
        used.update(held)
    return folds
