"""What matters on a GPU, as far as a CPU can show it."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
import torch
import toy

import alberti
from alberti import checkpoint
from alberti.data import ReadOptions
from alberti.training.loop import planning
from alberti.training.loop.schedule import Validation
from alberti.training.running import EngineRunner, TorchRunner


def test_the_plan_does_not_time_the_first_forward_pass(stepper, monkeypatch):
    training, ticks, delay = stepper(), itertools.count(), []
    training.model.register_forward_hook(lambda *_: delay.append(0 if delay else 1000))
    monkeypatch.setattr(
        planning, "time", SimpleNamespace(monotonic=lambda: next(ticks) + sum(delay))
    )
    plan = planning.make_plan(training, training.settings, Validation.OFTEN, 0, math.inf)
    assert plan.validation_seconds == pytest.approx(1)


def test_the_copies_to_the_device_do_not_grow_with_the_rows(stepper, monkeypatch):
    objective, copies, as_tensor = stepper().objective, [], torch.as_tensor
    monkeypatch.setattr(torch, "as_tensor", lambda *a, **k: copies.append(a) or as_tensor(*a, **k))

    def count(rows):
        copies.clear()
        objective.loss(range(rows), 0)
        with torch.no_grad():
            objective.evaluate(objective.outputs(range(rows)))
        return len(copies)

    assert count(2) == count(8)


@pytest.mark.parametrize("name", ["classify", "tag"])
def test_the_teacher_gives_the_same_in_torch_as_on_the_engine(classifier, tuned, name):
    folder = classifier if name == "classify" else tuned(name).output
    rows = tiny.reviews(9) if name == "classify" else toy.rows(name, 9)
    model, task = checkpoint.read(folder), alberti.load(folder).task
    items = task.encode(task.read(rows, ReadOptions()).examples, model.tokenizer)
    ours, theirs = TorchRunner(model, torch.device("cpu")), EngineRunner(model)
    for found, wanted in zip(ours.trace(items), theirs.trace(items), strict=True):
        np.testing.assert_allclose(found[0], wanted[0], atol=1e-4)
        np.testing.assert_allclose(found[1], wanted[1], atol=1e-4)
    found, wanted = (np.concatenate(each.outputs(items)) for each in (ours, theirs))
    np.testing.assert_allclose(found, wanted, atol=1e-4)
