"""The estimator, probabilities, and data frames."""

import subprocess
import sys

import joblib
import numpy as np
import pandas
import polars
import pyarrow
import pytest
import tiny
import toy
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import alberti
from alberti.sklearn import AlbertiClassifier

TEXTS, LABELS = map(list, zip(*tiny.reviews(60, seed=4), strict=True))


@pytest.fixture
def estimator(classifier):
    """It starts from a model that knows these labels, so that two steps are enough."""
    return AlbertiClassifier(base=classifier, max_steps=2, threads=1, precision="fp32")


@pytest.mark.slow
def test_it_works_in_searches_and_pipelines(estimator, base):
    assert is_classifier(estimator) and clone(estimator).get_params() == estimator.get_params()
    with pytest.raises(NotFittedError):
        estimator.predict(TEXTS)
    assert cross_val_score(estimator, TEXTS, LABELS, cv=2, scoring="roc_auc").min() > 0.9
    frame = pandas.DataFrame({"review": TEXTS, "id": range(60)})
    pipeline = make_pipeline(FunctionTransformer(lambda rows: rows[["review"]]), estimator)
    grid = {"alberticlassifier__base": [base, estimator.base]}
    search = GridSearchCV(pipeline, grid, cv=[(np.arange(40), np.arange(40, 60))])
    assert search.fit(frame, LABELS).best_index_ == 1
    assert search.score(frame, LABELS) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("classes", [(10, 2), (True, False), ("None", "nan"), ("-", "a,b")])
def test_labels_come_back_as_they_were_given(estimator, classes):
    y = np.array([classes[label == "pos"] for label in LABELS])
    fitted = estimator.set_params(max_steps=30, lr=3e-3).fit(TEXTS, y)
    assert fitted.classes_.tolist() == sorted(classes)
    assert fitted.predict(TEXTS).dtype == y.dtype and fitted.score(TEXTS, y) > 0.9


def test_a_pickle_holds_the_weights_and_needs_no_torch(estimator, tmp_path):
    fitted = estimator.set_params(int8=True).fit(TEXTS, LABELS)
    saved = alberti.load(fitted.save(tmp_path / "model"))
    assert saved.int8 and saved.labels == ("neg", "pos")
    np.testing.assert_allclose(fitted.predict_proba(TEXTS), saved.predict_proba(TEXTS))
    joblib.dump(fitted, tmp_path / "model.joblib")
    data = tiny.write_csv(tmp_path / "rows.csv", zip(TEXTS, LABELS, strict=True))
    program = """
import sys
sys.modules.update(torch=None, sklearn=None, scipy=None, matplotlib=None)
import alberti, joblib
print(*joblib.load("model.joblib").predict(["good", "bad"]))
alberti.evaluate("model", sys.argv[1], target_precision=0.5, against="model")
alberti.inspect(sys.argv[1], audit=True, base="model")
alberti.load("model").predict(["good"], explain=True)
"""
    printed = subprocess.check_output([sys.executable, "-c", program, data], cwd=tmp_path)
    assert printed.split() == [b"pos", b"neg"]


@pytest.mark.parametrize(
    ("X", "y", "advice"),
    [
        (["good", None], ["a", "b"], "Row 2 of X is not text"),
        (["good", "bad"], pandas.Series(["a", None], dtype="string"), "Row 2 has no label"),
        (["good", "bad"], ["a"], "one label for each of the 2"),
        ([["a", "b", "c"]], ["a"], "two columns for pairs"),
        (["good", "bad"], [1.0, 0.25], "y is continuous: it holds 0.25"),
        (["good", "bad"], [1.0, np.inf], "y is continuous"),
        (["good", "bad"], ["a", "a"], "only one label"),  # from deep inside `fit`
    ],
)
def test_bad_input_is_refused(estimator, X, y, advice):
    with pytest.raises(alberti.DataError, match=advice) as caught:
        estimator.fit(X, y)
    assert isinstance(caught.value, ValueError)


def test_columns_must_come_as_they_did_in_fit(estimator, base):
    columns = {"premise": TEXTS, "claim": TEXTS[::-1]}
    frame, y = pandas.DataFrame(columns), [float(label == "pos") for label in LABELS]
    fitted = estimator.set_params(base=base).fit(frame, y)
    assert fitted.feature_names_in_.tolist() == [*columns]
    np.testing.assert_array_equal(fitted.predict_proba(frame), fitted.predict_proba(frame.values))
    swapped = dict(reversed(columns.items()))
    for make in (pandas.DataFrame, polars.DataFrame):
        with pytest.raises(ValueError, match=r"in fit it had \['premise', 'claim'\]"):
            fitted.predict(make(swapped))
    with pytest.raises(ValueError, match="a pair of texts"):
        fitted.predict(TEXTS)
    assert not hasattr(fitted.fit(TEXTS, y), "feature_names_in_")


def test_probabilities_are_the_scores_of_the_answers(classifier, tuned):
    for folder in (classifier, tuned("multilabel").output):
        model = alberti.load(folder)
        answers = model.predict(TEXTS[:5], top_k=9)
        for row, answer in zip(model.predict_proba(TEXTS[:5]), answers, strict=True):
            assert dict(zip(model.labels, row, strict=True)) == {
                e.label: e.score for e in answer.top
            }
    assert alberti.load(classifier).predict_proba([]).shape == (0, 2)
    rows = toy.rows("choice", 3)
    found = alberti.load(tuned("choice").output).predict_proba(rows)
    assert [*map(len, found)] == [len(row["options"]) for row in rows]
    with pytest.raises(alberti.UsageError, match="no probability"):
        alberti.load(tuned("regress").output).predict_proba(["good"])


def test_a_frame_comes_back_with_its_index(classifier):
    model, texts = alberti.load(classifier), ["good", None, "bad"]
    wanted = [answer.to_dict() for answer in model.predict(["good", "", "bad"])]
    frame = pandas.DataFrame({"id": [1, 2, 3], "text": texts}, index=["z", "a", "z"])
    for given in (frame, frame["text"]):
        found = alberti.predict_frame(model, given)
        assert found.index.equals(frame.index) and found.to_dict("records") == wanted
    assert alberti.predict_frame(model, frame[:0]).dtypes.equals(found.dtypes)
    assert alberti.predict_frame(model, polars.DataFrame({"text": texts})).to_dicts() == wanted
    assert alberti.predict_frame(model, pyarrow.table({"text": texts})).to_pylist() == wanted
    with pytest.raises(alberti.DataError, match=r"use alberti\.predict"):
        alberti.predict_frame(model, ["good"])
