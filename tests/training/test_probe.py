"""The head that `fit` starts from, against scikit-learn's solvers."""

from functools import partial

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression, Ridge

from alberti.config import Config, Head, plan_passes
from alberti.nn.heads import LinearHead
from alberti.tasks import Target
from alberti.tasks.base import Frame
from alberti.training import probe
from alberti.training.losses import LOSSES


def fitted(kind, outputs, targets, frame):
    """The head's outputs, and its inputs in units of the priors, on features with a large mean."""
    torch.manual_seed(0)
    head = LinearHead(
        Config(hidden_size=8, heads=1, ffn_size=8, passes=plan_passes(1)), Head("sequence", outputs)
    ).eval()
    features = 5 + torch.randn(len(targets), 8)
    loss = partial(LOSSES[kind], item=None)
    probe.fit_head(head, list(features.split(1)), [*map(Target, targets)], loss, frame)
    with torch.no_grad():
        assert head.pooler(features).mean(0).abs().max() < 1e-5
        pooled = head.pooler(features).tanh().numpy()
        inputs = np.c_[pooled * probe.WEIGHT_STD, np.full(len(pooled), probe.BIAS_STD)]
        return head(features, None, None).numpy(), inputs


def test_classes_get_a_logistic_regression():
    labels = np.random.default_rng(0).integers(3, size=60)
    outputs, inputs = fitted("softmax", 3, [*map(np.array, labels)], Frame())
    oracle = LogisticRegression(fit_intercept=False, tol=1e-8).fit(inputs, labels)
    assert outputs == pytest.approx(oracle.decision_function(inputs), abs=1e-3)


def test_numbers_get_a_ridge_regression_in_standard_scores():
    scores = np.random.default_rng(0).normal(size=(60, 1))
    outputs, inputs = fitted("squared", 1, 900 + 50 * scores, Frame(np.array([900.0]), 50.0))
    oracle = Ridge(alpha=0.5, fit_intercept=False).fit(inputs, scores.ravel())
    assert outputs.ravel() == pytest.approx(oracle.predict(inputs), abs=1e-3)


@pytest.mark.parametrize(
    ("rows", "labels", "trained", "count"),
    [(255, 2, 1536, 255), (9000, 2, 9000, 512), (9000, 77, 9000, 1232), (9000, 2, 80, 0)],
)
def test_it_reads_no_more_rows_than_the_run_is_worth(rows, labels, trained, count):
    assert len(set(probe.choose_rows(rows, labels, trained, 0))) == count


def test_a_run_starts_from_it(stepper):
    trainer = stepper()
    rows = range(len(trainer.objective.sizes))
    before = trainer.backward(rows, 0)
    trainer.reset()
    assert trainer.backward(rows, 0) < 0.93 * before
