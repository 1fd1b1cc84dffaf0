"""Checks that the held-out rows can judge a teacher from elsewhere, before the time is spent."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from alberti.errors import DataError, UsageError
from alberti.tasks import Task, metrics
from alberti.training.data import Scored
from alberti.training.job import Job
from alberti.training.rivals import baseline_answers, best_baseline

# On new text, even a good model seldom makes under this share of a simple rival's mistakes.
LEAST_SHARE_OF_MISTAKES = 1 / 8
CHANCE_ERRORS = 3  # standard errors by which another order of the labels may score better


def refuse_if_labels_swapped(task: Task, teacher: Scored) -> None:
    """Raise if a classifier would be right far more often with its labels in another order.

    A student would then learn one thing from the labels, and the opposite from its teacher.
    """
    sides = [*map(task.truth, teacher.rows.examples)], [*map(task.decision, teacher.answers(task))]
    names, numbers = np.unique(np.array(sides, str), return_inverse=True)
    truth, given = numbers.reshape(2, -1)
    matrix, rows = metrics.confusion(truth, given, len(names)), len(truth)
    _, order = linear_sum_assignment(matrix, maximize=True)
    hits, best = matrix.diagonal(), matrix[range(len(names)), order]
    # Another order would also help a weak teacher that favours a rare label. But only with swapped
    # labels does a teacher do worse than chance on the labels that move.
    moved = order != np.arange(len(names))
    by_chance = matrix.sum(0) * matrix.sum(1)  # each label's hits by chance, times the rows
    is_under_chance = rows * hits[moved].sum() < by_chance[moved].sum()
    if is_under_chance and best.sum() > max(rows / 2, hits.sum() + CHANCE_ERRORS * rows**0.5):
        worst = (best - hits).argmax()
        raise DataError(
            f"The teacher answers {str(names[order[worst]])!r} where the data has "
            f"{str(names[worst])!r}. It is right on {hits.sum() / rows:.0%} of the rows, and with "
            f"its labels in another order it would be on {best.sum() / rows:.0%}. Correct the "
            "data's labels, or the order of any --label-names or of id2label in the teacher's "
            "config.json."
        )


def refuse_if_memorised(job: Job, teacher: Scored, remedy: str) -> None:
    """Raise if the teacher makes implausibly few mistakes on the job's held-out rows.

    It is compared with the best simple baseline. One that gives the same answer to every row is
    ignored, since it does not show that the task is hard.
    """
    task, examples = job.task, teacher.rows.examples
    baselines = {
        name: answers
        for name, answers in baseline_answers(job, len(examples)).items()
        if not task.is_constant(examples, answers)
    }
    if not baselines:
        return
    score = teacher.score(task)
    name, rival_score = best_baseline(task, examples, baselines)
    mistakes = max(1 - score, 3 / len(examples))  # With none in n rows, one in n / 3 may be wrong.
    if mistakes < LEAST_SHARE_OF_MISTAKES * (1 - rival_score):
        raise UsageError(
            f"The teacher seems to have learned {job.split.facts['file']} by heart: its "
            f"{task.metric} on {len(examples):,} of the rows is {100 * score:.1f}, where the "
            f"{name} baseline has {100 * rival_score:.1f}. No student could pass on those. Give "
            f"labelled rows that the teacher never saw, with --valid{remedy}."
        )
