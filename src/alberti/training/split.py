"""Cross-validation: when rows are too few to spare any, and how they are divided."""

import math
from collections.abc import Sequence, Set

from alberti.data import Example
from alberti.data.holdout import split
from alberti.errors import DataError
from alberti.tasks import Task
from alberti.training.settings import FitSettings

FOLDS = 5
FEW_ROWS, FEW_ROWS_PER_LABEL, MANY_ROWS = 1000, 20, 4000
# In seconds. Pairs have no frozen model to fall back on if two runs do not fit in the time.
SHORTEST_BUDGET_FOR_PAIRS = 60


def are_few(rows: int, task: Task) -> bool:
    """Whether holding rows out would cost accuracy, and still give too noisy a score."""
    return rows < min(MANY_ROWS, max(FEW_ROWS, FEW_ROWS_PER_LABEL * len(task.labels)))


def wants_folds(rows: int, task: Task, settings: FitSettings, *, has_valid: bool) -> bool:
    if settings.folds is not None:
        return settings.folds > 0
    if settings.max_steps or has_valid:  # the user asks for one run, or names the rows to score
        return False
    if task.texts != 1 and (settings.budget_seconds or math.inf) < SHORTEST_BUDGET_FOR_PAIRS:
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
