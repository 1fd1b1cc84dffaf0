import gc
import json
import logging
from functools import cache
from typing import NamedTuple

import pytest
import tiny
import torch
import toy
from typer.testing import CliRunner

import alberti
from alberti.analysis import resampling
from alberti.cli.commands import app

torch.set_num_threads(1)  # tiny models are slower on more
DEFAULT_RESAMPLES = resampling.RESAMPLES


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collecting imports a million objects, which the garbage collector need never walk again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


class Outcome(NamedTuple):
    code: int
    stdout: str
    stderr: str

    @property
    def rows(self):
        assert self.code == 0, self.stderr
        return [json.loads(line) for line in self.stdout.splitlines()]

    @property
    def json(self):
        [value] = self.rows
        return value


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ALBERTI_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def few_resamples():
    """With the default number, the bootstrap takes a quarter of a tiny model's run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(resampling, "RESAMPLES", 40)
        yield


@pytest.fixture
def all_resamples(monkeypatch):
    """For a test that checks the size of an interval or of a standard error."""
    monkeypatch.setattr(resampling, "RESAMPLES", DEFAULT_RESAMPLES)


@pytest.fixture
def cli(monkeypatch):
    """Run the command line in this process, with its messages on stderr as users get them."""
    monkeypatch.setenv("ALBERTI_DEBUG", "1")

    def run(*arguments, stdin=None):
        with monkeypatch.context() as patch:
            patch.setattr(logging.getLogger("alberti"), "propagate", False)
            result = CliRunner().invoke(app, [*map(str, arguments)], stdin, catch_exceptions=False)
        return Outcome(result.exit_code, result.stdout, result.stderr)

    return run


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("models") / "base")


@pytest.fixture(scope="session")
def reviews(tmp_path_factory):
    return tiny.write_csv(tmp_path_factory.mktemp("data") / "reviews.csv", tiny.reviews(400))


@pytest.fixture(scope="session")
def classifier(tmp_path_factory, base, reviews):
    folder = tmp_path_factory.mktemp("models") / "classifier"
    return alberti.fit(reviews, folder, base=base, **tiny.QUICK).output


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
