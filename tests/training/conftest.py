import multiprocessing
from types import SimpleNamespace

import pytest
import tiny
import torch
from objectives import objective_for

import alberti
from alberti.training import selection
from alberti.training.loop.cluster import Cluster
from alberti.training.loop.stepper import Stepper
from alberti.training.settings import FitSettings


@pytest.fixture
def fit(base, reviews, tmp_path):
    def run(data=reviews, output="m", **options):
        return alberti.fit(data, tmp_path / output, **{"base": base, **tiny.QUICK, **options})

    return run


@pytest.fixture
def tuning_wins(monkeypatch):
    for rule in ("reason_from_scores", "reason_from_last_run"):
        monkeypatch.setattr(selection, rule, lambda *_: None)


@pytest.fixture
def stepper(base):
    """Make the loop's stepper for a toy task."""

    def make(precision="fp32", max_batch_tokens=2048, **given):
        settings, cpu = FitSettings(**{"base": str(base), **given}), torch.device("cpu")
        rows = tiny.reviews(60, positive=0.7)
        objective = objective_for(rows, settings)
        return Stepper(
            objective,
            Cluster(cpu),
            settings,
            precision=precision,
            max_batch_tokens=max_batch_tokens,
        )

    return make


@pytest.fixture
def clock(monkeypatch):
    """A clock on which a backward pass takes a second, and scoring a tenth."""
    clock = SimpleNamespace(now=0.0)

    def taking(seconds, method):
        def timed(*arguments, **options):
            clock.now += seconds
            return method(*arguments, **options)

        return timed

    monkeypatch.setattr(Stepper, "backward", taking(1, Stepper.backward))
    monkeypatch.setattr(Stepper, "outputs", taking(0.1, Stepper.outputs))
    monkeypatch.setattr("time.monotonic", lambda: clock.now)
    return clock


@pytest.fixture(scope="session")
def processes():
    """Real processes that start at once, forked from one that has done the slow imports."""
    context = multiprocessing.get_context("forkserver")
    slow = ["torch._dynamo", "torch.utils.tensorboard", "matplotlib.figure"]
    context.set_forkserver_preload(["alberti.pipeline.fit", "alberti.cli.commands", *slow])
    return context
