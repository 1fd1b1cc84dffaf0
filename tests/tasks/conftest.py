from functools import cache

import pytest
import tiny
import toy

import alberti


@pytest.fixture(scope="session")
def tuned(tmp_path_factory, base):
    """The result of fitting a tiny model to a task's toy data."""

    @cache
    def fit(task):
        given = {"task": task} if task in ("mask", "embed") else {}
        given |= {"batch_size": 32} if task == "multilabel" else {}
        folder = tmp_path_factory.mktemp("models") / task
        return alberti.fit(toy.rows(task, 600), folder, base=base, **tiny.QUICK | given)

    return fit
