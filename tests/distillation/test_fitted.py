"""What is fitted to a teacher by regression: its exits, and a score for its tokens."""

from dataclasses import replace

import numpy as np
import pytest
import tiny
from sklearn.linear_model import Ridge

import alberti
from alberti.analysis.ridge import Regression
from alberti.checkpoint.speed_settings import first_passes
from alberti.compression import exits
from alberti.data import ReadOptions
from alberti.publishing import save_model
from alberti.training.settings import TuningSettings
from alberti.training.teacher.outputs import TeacherCache, transfer_texts
from alberti.training.teacher.reading import TeacherSources, load_teacher_data
from alberti.training.teacher.token_scores import fit_token_scores, with_token_scores


def test_ridge_equals_scikit_learns():
    chance = np.random.default_rng(0)
    x, y = chance.normal(3, 2, (60, 8)), chance.normal(size=(60, 3))
    matrix, bias = Regression(x, y).ridge(np.array([0.1]))
    wanted = Ridge(0.1 * len(x) * x.var(0).mean()).fit(x, y)
    np.testing.assert_allclose(matrix, wanted.coef_, atol=1e-6)
    np.testing.assert_allclose(bias, wanted.intercept_, atol=1e-6)


@pytest.mark.parametrize(("noise", "most_error"), [(0, 0.01), (4, 3)])
def test_the_penalty_follows_the_noise(noise, most_error):
    chance = np.random.default_rng(0)
    x, truth = chance.normal(size=(70, 60)), chance.normal(0, 0.3, (60, 20))
    matrix, _ = Regression(x, x @ truth + noise * chance.normal(size=(70, 20))).ridge()
    assert np.linalg.norm(matrix.T - truth, axis=0).mean() < most_error


def test_refining_an_exit_finds_the_teachers_answers_where_least_squares_is_distracted():
    chance = np.random.default_rng(0)
    x = chance.normal(3, 1, size=(2000, 12)).astype(np.float32)
    lead = (x - 3) @ chance.normal(size=(12, 8)).astype(np.float32)
    # How far the losing classes lie behind has nothing to do with the features.
    logits = lead - (lead < -1) * chance.exponential(30, lead.shape).astype(np.float32)
    fit = Regression(x[:1000], logits[:1000])
    before, after = (
        np.mean((x[1000:] @ matrix.T + bias).argmax(1) != logits[1000:].argmax(1))
        for matrix, bias in (fit.ridge(), fit.refined(*fit.ridge()))
    )
    assert after < before / 2


def test_fitted_exits_come_nearer_the_teacher_than_its_own_head(classifier, reviews, tmp_path):
    data = load_teacher_data(
        TeacherSources(str(classifier), reviews), TuningSettings(), ReadOptions(), 0
    )
    cache = TeacherCache(data, data.teacher, tmp_path)
    teacher, texts = data.teacher, [text for text, _ in tiny.reviews(100, seed=7)]
    fitted = exits.fit_exits(data, cache, transfer_texts(data, 2, 0), None)
    copied = {name: teacher.weights[f"head.output.{name.split('.')[-1]}"] for name in fitted}
    wanted, errors = alberti.load(classifier).logits(texts), {}
    for name, own in {"fitted": fitted, "copied": copied}.items():
        save_model(exits.with_exits(replace(teacher, history={}), own), tmp_path / name)
        np.testing.assert_allclose(alberti.load(tmp_path / name).logits(texts), wanted, atol=1e-5)
        errors[name] = np.abs(alberti.load(tmp_path / name, depth=1).logits(texts) - wanted).mean()
    assert errors["fitted"] < errors["copied"] / 2


def test_the_learned_score_keeps_the_word_that_tells(classifier, reviews, tmp_path):
    data = load_teacher_data(
        TeacherSources(str(classifier), reviews), TuningSettings(), ReadOptions(), 0
    )
    teacher, unseen = data.teacher, tiny.reviews(200, seed=7)
    items = data.task.encode(data.train, teacher.tokenizer)
    model = with_token_scores(teacher, fit_token_scores(teacher, items, None))
    save_model(replace(model, history={}), tmp_path / "m")
    assert alberti.info(tmp_path / "m")["opens_in_transformers"]
    assert alberti.evaluate(tmp_path / "m", unseen, keep_tokens=0.1)["accuracy"] > 0.95
    assert not fit_token_scores(teacher, items[:2], None)
    assert [first_passes(model, n).config.ranked for n in (1, 2)] == [False, True]
    assert first_passes(model, 2).weights["ranking.weight"].shape == (1, 32)
