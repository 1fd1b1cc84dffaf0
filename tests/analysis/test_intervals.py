"""The metrics of order and the intervals, against scikit-learn, SciPy and brute force."""

from itertools import permutations

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as oracle

from alberti.analysis import resampling
from alberti.data import Example
from alberti.tasks import ranking
from alberti.tasks.classify import Classification, Classify
from alberti.tasks.regress import Regress, Regression

pytestmark = pytest.mark.usefixtures("all_resamples")


def intervals(task, examples, answers):
    scores = resampling.resampled_scores(task, examples, answers)
    return {name: resampling.score_interval(name, score) for name, score in scores.items()}


def candidates(grades):
    """From `[queries, candidates]`, with the rows of each query far apart."""
    return [
        Example(f"query {query}", "passage", str(grade))
        for column in grades.T
        for query, grade in enumerate(column)
    ]


def test_two_classes_get_roc_auc_and_average_precision():
    generator = np.random.default_rng(0)
    truth = generator.random(300) < 0.2
    spam = (0.3 * truth + 0.7 * generator.random(300)).round(1)  # with many ties
    examples = [Example("", label="spam" if t else "ham") for t in truth]
    answers = [Classification("spam" if p > 0.5 else "ham", round(max(p, 1 - p), 1)) for p in spam]
    task = Classify(labels=("ham", "spam"))
    found = task.score(examples, answers)
    assert found["roc_auc"] == pytest.approx(oracle.roc_auc_score(truth, spam))
    assert found["average_precision"] == pytest.approx(oracle.average_precision_score(truth, spam))
    assert "roc_auc" not in task.score(examples[:1], answers[:1])


def test_ndcg_and_mrr_are_within_each_query():
    generator = np.random.default_rng(0)
    grades = generator.choice(3, (40, 5), p=[0.7, 0.2, 0.1])
    values = generator.integers(3, size=grades.shape) + 10.0 * np.arange(40)[:, None]
    answers = [*map(Regression, values.T.ravel())]
    found = Regress(labels=("LABEL_0",)).score(candidates(grades), answers)

    def reciprocal_rank(grades, values):
        """The mean over every order of the candidates that the values allow."""
        orders = [o for o in map(list, permutations(range(5))) if (np.diff(values[o]) <= 0).all()]
        return np.mean([1 / (1 + np.argmax(grades[order] > 0)) for order in orders])

    usable = grades.max(1) > 0
    assert found["queries"] == usable.sum() < 40
    assert found["ndcg"] == pytest.approx(oracle.ndcg_score(grades[usable], values[usable]))
    assert found["mrr"] == pytest.approx(
        np.mean([*map(reciprocal_rank, grades[usable], values[usable])])
    )
    assert "r2" not in found  # A cross-encoder's logit is not in the labels' units.
    assert "r2" in Regress().score(candidates(grades), answers)


def test_a_classifier_of_pairs_ranks_by_its_positive_label():
    grades = np.array([[1, 0, 0], [0, 1, 0]])
    relevance = np.array([[0.4, 0.3, 0.1], [0.9, 0.8, 0.2]]).T.ravel()
    answers = [Classification(str(int(p > 0.5)), max(p, 1 - p)) for p in relevance]
    for labels in (("0", "1"), ("1", "0")):
        assert Classify(labels=labels).score(candidates(grades), answers)["mrr"] == 0.75


def test_pairs_without_queries_get_no_ranking():
    examples = [Example(f"text {n % 90}", "other", str(n)) for n in range(100)]
    assert not ranking.has_queries(examples)
    assert "ndcg" not in Regress().score(examples, [Regression(n) for n in range(100)])


@pytest.mark.parametrize(("rows", "wrong"), [(400, 40), (20, 0), (3000, 900)])
def test_the_interval_of_accuracy_is_wilsons(rows, wrong, monkeypatch):
    monkeypatch.setattr(resampling, "MOST_DRAWN", 500)
    answers = [Classification("b" if row < wrong else "a", 1) for row in range(rows)]
    examples = [Example(f"text {row}", label="a") for row in range(rows)]
    found = intervals(Classify(labels=("a", "b", "c")), examples, answers)
    low, high = stats.binomtest(rows - wrong, rows).proportion_ci(method="wilson")
    assert found["accuracy"] == pytest.approx((low, high), abs=0.07 * (high - low))


@pytest.mark.parametrize("wrong", [0, 15])
@pytest.mark.parametrize("by_group", [False, True])
def test_near_copies_and_groups_narrow_no_interval(wrong, by_group):
    examples = [
        Example(f"{n} {end}", label="a", group=str(n))
        if by_group
        else Example(f"my order {n} is late {'#' * bool(end)}{end}", label="a")
        for n in range(60)
        for end in ("", "sad", "again", "fail", "help")
    ]
    answers = [Classification("b" if row < 5 * wrong else "a", 1) for row in range(300)]
    found = intervals(Classify(labels=("a", "b", "c")), examples, answers)
    low, high = stats.binomtest(60 - wrong, 60).proportion_ci(method="wilson")
    assert found["accuracy"] == pytest.approx((low, high), abs=0.07 * (high - low))


def test_two_groups_that_happen_to_score_alike_are_drawn_by_rows():
    examples = [Example(f"text {row}", label="a", group=str(row % 2)) for row in range(200)]
    answers = [Classification("b" if row < 50 else "a", 1) for row in range(200)]
    found = intervals(Classify(labels=("a", "b", "c")), examples, answers)
    low, high = stats.binomtest(150, 200).proportion_ci(method="wilson")
    assert found["accuracy"] == pytest.approx((low, high), abs=0.07 * (high - low))


def test_the_interval_of_a_correlation_is_fishers():
    truth, noise = np.random.default_rng(0).normal(size=(2, 300))
    examples, values = [Example(f"text {y}", label=str(y)) for y in truth], truth + noise
    found = intervals(Regress(), examples, [*map(Regression, values)])
    wanted = stats.pearsonr(truth, values).confidence_interval()
    assert found["pearson"] == pytest.approx(wanted, abs=0.012)


def test_a_rerankers_interval_draws_whole_queries():
    grades, first = np.tile([1, 0, 0, 0], (60, 1)), np.arange(60) % 2 == 0
    values = np.where(first[:, None], [4, 3, 2, 1], [1, 2, 3, 4]).T.ravel()
    low, high = intervals(Regress(), candidates(grades), [*map(Regression, values)])["mrr"]
    assert high - low == pytest.approx(2 * 1.96 * stats.sem(np.where(first, 1, 0.25)), rel=0.12)
