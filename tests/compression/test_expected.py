"""The expected drop for tags and numbers, against what many true labels show."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score, r2_score

from alberti.tasks.regress import Regress
from alberti.tasks.tag import Tag

ROWS = 6000


@pytest.mark.parametrize(
    ("metric", "oracle"),
    [
        ("spearman", lambda *sides: stats.spearmanr(*sides).statistic),
        ("pearson", lambda *sides: stats.pearsonr(*sides).statistic),
        ("r2", r2_score),
    ],
)
def test_a_changed_number_costs_a_little_less_than_expected(metric, oracle):
    early, later, noise = np.random.default_rng(0).normal(0, [[1], [0.4], [0.3]], (3, ROWS))
    last, truth = early + later, early + later + noise
    costs = Regress(metric=metric).change_costs([], [], last[:, None, None], early[:, None, None])
    assert 0.8 < (oracle(truth, last) - oracle(truth, early)) / costs.mean() < 1.05


def test_changed_entities_cost_the_f1_that_labels_show():
    """Each row is one word, and each exit's odds that it is a name are calibrated."""
    generator = np.random.default_rng(0)
    is_name, gains = generator.random(ROWS) < 0.3, np.array([[3.0], [2.0]])
    odds = generator.normal(gains * (is_name - 0.5), gains**0.5).cumsum(0) + np.log(0.3 / 0.7)
    early, last = np.stack([0 * odds, odds, 0 * odds - 99], -1)[:, :, None]
    costs = Tag(labels=("O", "B-x", "I-x")).change_costs([], [], last, early)
    wanted = f1_score(is_name, odds[1] > 0) - f1_score(is_name, odds[0] > 0)
    assert costs.mean() == pytest.approx(wanted, rel=0.2)
