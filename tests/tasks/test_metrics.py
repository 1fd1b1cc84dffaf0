import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as oracle

from alberti.tasks import metrics


def random_labels(seed):
    """Skewed labels, so that some classes are missing from the truth, the predictions or both."""
    rng = np.random.default_rng(seed)
    classes, rows = int(rng.integers(2, 12)), int(rng.integers(1, 80))
    truth, guesses = (
        rng.choice(classes, rows, p=rng.dirichlet(np.full(classes, 0.4))) for _ in range(2)
    )
    return truth, np.where(rng.random(rows) < rng.random(), truth, guesses), classes


@pytest.mark.filterwarnings("ignore::UserWarning:sklearn")
@pytest.mark.parametrize("seed", range(25))
def test_classification_scores_match_scikit_learn(seed):
    truth, predicted, classes = random_labels(seed)
    matrix = metrics.confusion(truth, predicted, classes)
    labels = np.arange(classes)

    np.testing.assert_array_equal(matrix, oracle.confusion_matrix(truth, predicted, labels=labels))
    for score, expected in [
        (metrics.accuracy(matrix), oracle.accuracy_score(truth, predicted)),
        (metrics.macro_f1(matrix), oracle.f1_score(truth, predicted, average="macro")),
        (metrics.matthews(matrix), oracle.matthews_corrcoef(truth, predicted)),
    ]:
        assert type(score) is float
        assert score == pytest.approx(expected)
    np.testing.assert_allclose(
        metrics.precision_recall_f1(matrix.diagonal(), matrix.sum(axis=0), matrix.sum(axis=1)),
        oracle.precision_recall_fscore_support(truth, predicted, labels=labels)[:3],
    )


@pytest.mark.filterwarnings("error")
def test_no_rows_score_zero():
    nothing = np.array([])
    matrix = metrics.confusion(nothing, nothing, 3)
    assert matrix.tolist() == [[0] * 3] * 3
    assert metrics.accuracy(matrix) == metrics.macro_f1(matrix) == metrics.matthews(matrix) == 0


def test_narrow_labels_and_large_counts_do_not_overflow():
    last = np.array([99], np.int8)
    assert metrics.confusion(last, last, 100)[99, 99] == 1
    assert metrics.matthews(np.array([[9, 1], [1, 9]]) * 10**9) == pytest.approx(0.8)


@pytest.mark.filterwarnings("error")
def test_precision_recall_and_f1_of_single_counts():
    assert metrics.precision_recall_f1(3, 4, 6) == (0.75, 0.5, 0.6)
    assert metrics.precision_recall_f1(0, 0, 0) == (0, 0, 0)


@pytest.mark.parametrize("seed", range(15))
def test_correlations_match_scipy(seed):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=rng.integers(10, 80))
    b = rng.normal() * a + rng.normal(size=len(a))
    a, b = a.round(seed % 3) + 1e6, b.round(seed % 5)  # with ties, and far from zero
    for score, expected in [
        (metrics.pearson(a, b), stats.pearsonr(a, b)),
        (metrics.spearman(a, b), stats.spearmanr(a, b)),
    ]:
        assert type(score) is float
        assert score == pytest.approx(expected.statistic)


def test_a_perfect_correlation_stays_within_one():
    for a in np.random.default_rng(0).normal(size=(50, 7)):
        assert 1 - 1e-12 < metrics.pearson(a, 3 * a) <= 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("correlation", [metrics.pearson, metrics.spearman])
@pytest.mark.parametrize("values", [[], [1.0], [0.1, 0.1, 0.1], [1.0, 2.0, np.nan]])
def test_an_undefined_correlation_is_zero(correlation, values):
    a, b = np.array(values), np.arange(len(values)) ** 2
    assert correlation(a, b) == correlation(b, a) == 0


@pytest.mark.parametrize(("successes", "total"), [(0, 1), (1, 1), (0, 9), (7, 10), (800, 872)])
def test_wilson_interval_matches_scipy(successes, total):
    expected = stats.binomtest(successes, total).proportion_ci(method="wilson")
    low, high = metrics.wilson_interval(successes, total)
    assert (low, high) == pytest.approx(tuple(expected))
    assert 0 <= low <= successes / total <= high <= 1


def test_no_trials_leave_any_proportion_possible():
    assert metrics.wilson_interval(0, 0) == (0, 1)
