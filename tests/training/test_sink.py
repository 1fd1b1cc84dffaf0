"""ALBERT's `[CLS]` is held as the attention sink while a fitted head is tuned."""

from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch

from alberti.config import Head, plan_passes
from alberti.nn import Model
from alberti.training.heads import frozen, sink
from alberti.training.heads.sink import Sink
from alberti.training.heads.states import States

ROWS = tiny.reviews(300)


@pytest.mark.parametrize(
    ("passes", "spread", "is_found"),
    [
        (plan_passes(6), 0.1, True),
        (plan_passes(6), 2.0, False),
        (plan_passes(2), 0.1, False),
        (plan_passes(6, share="none"), 0.1, False),
    ],
)
def test_only_a_deep_albert_with_a_constant_cls_has_a_sink(passes, spread, is_found):
    first = np.random.default_rng(0).normal(1, spread, (len(passes), 50, 32))
    found = Sink.find(replace(tiny.CONFIG, passes=passes), States(first, first))
    assert (found is not None) == is_found


def test_the_penalty_changes_the_gradient_but_not_the_loss_however_a_batch_is_divided(stepper):
    def loss_and_gradient(held, **options):
        made = stepper(class_weights=True, **options)
        made.objective = replace(made.objective, sink=held)
        return made.backward(range(13), step=3), made.gradient

    held = Sink(np.ones(32, np.float32))
    (plain_loss, plain), (loss, gradient) = loss_and_gradient(None), loss_and_gradient(held)
    assert loss == pytest.approx(plain_loss)
    assert (gradient - plain).norm() > plain.norm() / 10
    _, in_parts = loss_and_gradient(held, max_batch_tokens=30)
    torch.testing.assert_close(in_parts, gradient, atol=1e-5, rtol=1e-4)


def test_tuning_leaves_cls_near_its_state_halfway_and_still_learns(fit, tmp_path, monkeypatch):
    base = tiny.save(tmp_path / "base", passes=plan_passes(4))
    monkeypatch.setattr(frozen, "averaging_inputs", lambda *_: [])
    ids = torch.tensor(tiny.tokenizer().join(tiny.tokenizer().encode([ROWS[0][0]])[0], None).ids)

    @torch.no_grad()
    def halfway(folder):
        model = Model.load(folder, Head("sequence", 2))
        return list(model.encoder.passes(ids, torch.tensor([len(ids)]), None, None))[1][0]

    def drift_and_score():
        result = fit(ROWS, base=base, max_steps=60, overwrite=True)
        assert result.training["kept"] == "tuned encoder"
        return (halfway(result.output) - halfway(base)).norm(), result.scores["accuracy"]

    drift, score = drift_and_score()
    monkeypatch.setattr(sink, "STRENGTH", 0.0)
    free_drift, _ = drift_and_score()
    assert drift < free_drift / 2
    assert score > 0.9
