"""The heads that `fit` starts from, against scikit-learn's solvers."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from alberti.tasks import Target
from alberti.training import linear
from alberti.training.linear import LinearTargets, WithinClassCovariance, fit_linear

FEATURES = (5 + np.random.default_rng(0).normal(size=(90, 8))).astype(np.float32)
CLASSES = FEATURES[:, :3].argmax(1)


@pytest.fixture(autouse=True)
def free_bias(monkeypatch):
    """As scikit-learn has it."""
    monkeypatch.setattr(linear, "BIAS_VARIANCE", 1e9)


def test_weighted_classes_get_a_logistic_regression():
    weights = 1.0 + CLASSES
    targets = LinearTargets.of("softmax", [*map(Target, map(np.array, CLASSES), weights)], 3)
    oracle = LogisticRegression(C=0.3, solver="newton-cg").fit(
        FEATURES.astype(float), CLASSES, weights
    )
    found = fit_linear(FEATURES, targets, 0.3)(FEATURES)
    assert found == pytest.approx(oracle.decision_function(FEATURES), abs=0.02)


def test_each_label_of_a_set_gets_its_own():
    present = FEATURES[:, :2] > 5.5
    given = [Target(np.stack([row, np.ones(2)]).astype("f")) for row in present]
    found = fit_linear(FEATURES, LinearTargets.of("sigmoid", given, 2), 0.3)(FEATURES)
    for label in range(2):
        oracle = LogisticRegression(C=0.3, solver="newton-cg").fit(
            FEATURES.astype(float), present[:, label]
        )
        assert found[:, label] == pytest.approx(oracle.decision_function(FEATURES), abs=0.02)


def test_numbers_get_a_ridge_regression_of_what_the_offset_leaves():
    values, offset = FEATURES[:, :1] * FEATURES[:, 1:2] / 10, FEATURES[:, 2:3]
    targets = LinearTargets.of("squared", [*map(Target, values)], 1)
    oracle = Ridge(alpha=1 / 0.3).fit(FEATURES, (values - offset).ravel())
    found = fit_linear(FEATURES, targets, 0.3, offset)(FEATURES)
    assert found.ravel() == pytest.approx(oracle.predict(FEATURES), abs=0.02)


def test_whitening_evens_out_what_varies_within_classes():
    features = (FEATURES - FEATURES.mean(0)) * np.array([1, 1, 1, 50, 1, 1, 1, 1], np.float32) + 0.1
    targets = LinearTargets.of("softmax", [*map(Target, map(np.array, CLASSES))], 3)
    white = WithinClassCovariance.of(features, targets).whitening(1e-7)(features)
    within = np.concatenate([white[c == CLASSES] - white[c == CLASSES].mean(0) for c in range(3)])
    covariance = np.cov(within.T)
    assert covariance / covariance[0, 0] == pytest.approx(np.eye(8), abs=0.01)
    assert (np.abs(white.mean(0)).max(), white.var()) == pytest.approx((0, 1), abs=1e-3)
