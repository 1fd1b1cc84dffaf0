"""The head that `fit` starts from, against scikit-learn's solvers."""

from functools import partial

import numpy as np
import pytest
import tiny
import torch
from sklearn.linear_model import LogisticRegression, Ridge

import alberti
from alberti.config import Config, Head, plan_passes
from alberti.nn.heads import LinearHead
from alberti.tasks import Target
from alberti.tasks.base import Frame
from alberti.training import probe
from alberti.training.losses import LOSSES

FEATURES = 5 + 3 * torch.randn(60, 8, generator=torch.Generator().manual_seed(0))


def fitted(kind, outputs, targets, frame, features=FEATURES):
    torch.manual_seed(0)
    config = Config(hidden_size=8, heads=1, ffn_size=8, passes=plan_passes(1))
    head = LinearHead(config, Head("sequence", outputs)).eval()
    loss = partial(LOSSES[kind], item=None)
    layers = head.pooler, head.output
    probe.fit_head(layers, list(features.split(1)), [*map(Target, targets)], loss, frame)
    return head.requires_grad_(False)


def in_units_of_the_priors(head):
    assert head.pooler(FEATURES).mean(0).abs().max() < 1e-5
    pooled = head.pooler(FEATURES).tanh().numpy()
    return np.c_[pooled * probe.WEIGHT_STD, np.full(len(pooled), probe.BIAS_STD)]


def test_classes_get_a_logistic_regression():
    labels = FEATURES[:, :3].argmax(1).numpy()
    head = fitted("softmax", 3, [*map(np.array, labels)], Frame())
    inputs = in_units_of_the_priors(head)
    oracle = LogisticRegression(fit_intercept=False, tol=1e-8).fit(inputs, labels)
    found = head(FEATURES, None, None).numpy()
    assert found == pytest.approx(oracle.decision_function(inputs), abs=1e-3)


def test_numbers_get_a_ridge_regression_in_standard_scores():
    scores = (FEATURES[:, :1].numpy() - 5) / 3
    head = fitted("squared", 1, 900 + 50 * scores, Frame(np.array([900.0]), 50.0))
    inputs = in_units_of_the_priors(head)
    oracle = Ridge(alpha=0.5, fit_intercept=False).fit(inputs, scores.ravel())
    found = head(FEATURES, None, None).numpy().ravel()
    assert found == pytest.approx(oracle.predict(inputs), abs=1e-3)


def test_features_that_say_nothing_leave_the_head_random():
    head = fitted("softmax", 2, [*map(np.array, [0, 1] * 30)], Frame(), torch.ones(60, 8))
    assert head.output.weight.std() > 0.1


@pytest.mark.parametrize(
    ("rows", "labels", "trained", "count"),
    [(255, 2, 1536, 255), (9000, 2, 9000, 512), (9000, 77, 9000, 1232), (9000, 2, 80, 0)],
)
def test_it_reads_no_more_rows_than_the_run_is_worth(rows, labels, trained, count):
    assert len(set(probe.choose_rows(rows, labels, trained, 0))) == count


def test_a_run_that_learns_nothing_more_still_has_it(classifier, tmp_path):
    rows = [(text, label.upper()) for text, label in tiny.reviews(200)]
    result = alberti.fit(rows, tmp_path / "m", base=classifier, max_steps=20, lr=1e-9)
    assert result.scores["accuracy"] > 0.9
    assert alberti.evaluate(result.output, rows)["accuracy"] > 0.9
