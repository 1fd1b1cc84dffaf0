"""Labels for an embedder or a reranker that comes with none: the teacher's own scores.

Against those, a task's metric measures how well another model agrees with the teacher.
"""

import random
from dataclasses import replace

import numpy as np

from alberti.data import Example
from alberti.tasks import Task, ranking
from alberti.training.teacher.interface import Teacher

MOST_LABELLED = 600  # the other rows serve as unlabelled text, as far as time allows
MOST_CANDIDATES = 10  # of a query, so that the labelled rows cover many queries


def needs_no_labels(task: Task) -> bool:
    return task.loss_kind in ("cosine", "squared")


def labelled_by_teacher(
    teacher: Teacher, task: Task, rows: list[Example], seed: int
) -> tuple[list[Example], list[Example]]:
    """Some rows with the teacher's score as their label, and the rest.

    An embedder's score is the similarity of two texts, so single texts are paired at random.
    """
    rows = random.Random(seed).sample(rows, len(rows))
    if task.loss_kind == "cosine" and all(row.pair is None for row in rows):
        firsts, seconds = rows[: 2 * MOST_LABELLED : 2], rows[1 : 2 * MOST_LABELLED : 2]
        chosen = [replace(a, pair=b.text) for a, b in zip(firsts, seconds, strict=False)]
        rest = rows[2 * len(chosen) :]
    elif task.ranks(rows):
        picked = [row for own in ranking.queries(rows) for row in own[:MOST_CANDIDATES]]
        chosen = [rows[row] for row in picked[:MOST_LABELLED]]
        asked = {row.text for row in chosen}
        rest = [row for row in rows if row.text not in asked]
    else:
        chosen, rest = rows[:MOST_LABELLED], rows[MOST_LABELLED:]
    encoded = teacher.encode(chosen)
    answers = task.answers(chosen, encoded.items, teacher.outputs(encoded))
    scores = np.array([*map(task.decision, answers)])
    low, high = task.settings().get("score_range", (0, 1))  # training maps this range to cosines
    labels = (low + scores * (high - low)).tolist()
    return [replace(row, label=str(y)) for row, y in zip(chosen, labels, strict=True)], rest
