"""Telling a teacher whose labels are in another order from one that is only weak."""

from unittest import mock

import numpy as np
import pytest

from alberti.data import Example
from alberti.errors import DataError
from alberti.tasks.classify import Classification, Classify
from alberti.training.teacher.checks import refuse_if_labels_swapped


def check(matrix):
    """The matrix counts rows as [the data's label, the teacher's answer]."""
    cells = [(str(i), str(j)) for (i, j), count in np.ndenumerate(matrix) for _ in range(count)]
    teacher = mock.Mock()
    teacher.rows.examples = [Example("a text", label=label) for label, _ in cells]
    teacher.answers.return_value = [Classification(answer, 0.9) for _, answer in cells]
    return refuse_if_labels_swapped(Classify(labels=tuple(map(str, range(len(matrix))))), teacher)


@pytest.mark.parametrize(
    "matrix",
    [
        [[100, 0], [600, 300]],  # It finds a third of the common label, and is never wrong then.
        [[100, 0], [900, 0]],  # It always gives the rare label.
        [[100, 400, 0], [0, 0, 0], [0, 50, 450]],  # It is often neutral, and the data never.
    ],
)
def test_a_weak_teacher_is_not_taken_for_one_with_swapped_labels(matrix):
    assert check(matrix) is None


@pytest.mark.parametrize(
    "matrix",
    [
        [[150, 350], [350, 150]],
        [[20, 930], [45, 5]],
        [[10, 20, 300], [20, 290, 20], [300, 20, 10]],
        np.roll(5 * np.eye(77, dtype=int), 1, axis=1),
    ],
)
def test_swapped_labels_are_refused(matrix):
    with pytest.raises(DataError, match="in another order"):
        check(matrix)
