"""What is fitted to a teacher by regression: its exits, and a score for its tokens."""

import math
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from sklearn.linear_model import Ridge

import alberti
from alberti.analysis.ridge import fit_ridge
from alberti.checkpoint.speed_settings import first_passes
from alberti.compression import exits
from alberti.data import ReadOptions
from alberti.publishing import save_model
from alberti.training.linear import LinearTargets, fit_whitened
from alberti.training.reading import Sources
from alberti.training.settings import TuningSettings
from alberti.training.teacher.reading import read_teacher
from alberti.training.teacher.token_scores import fit_token_scores, with_token_scores


@pytest.fixture
def taught(classifier, reviews):
    sources = Sources(reviews, None, None, ReadOptions())
    teacher, split = read_teacher(str(classifier), sources, TuningSettings(), 0)
    return teacher.model, split


def test_ridge_equals_scikit_learns():
    chance = np.random.default_rng(0)
    x, y = chance.normal(3, 2, (60, 8)), chance.normal(size=(60, 3))
    matrix, bias, *_ = fit_ridge(x, y, [0.1])
    wanted = Ridge(0.1 * len(x) * x.var(0).mean()).fit(x, y)
    np.testing.assert_allclose(matrix, wanted.coef_, atol=1e-6)
    np.testing.assert_allclose(bias, wanted.intercept_, atol=1e-6)


@pytest.mark.parametrize(("noise", "most_error"), [(0, 0.01), (4, 3)])
def test_the_penalty_follows_the_noise(noise, most_error):
    chance = np.random.default_rng(0)
    x, truth = chance.normal(size=(70, 60)), chance.normal(0, 0.3, (60, 20))
    matrix = fit_ridge(x, x @ truth + noise * chance.normal(size=(70, 20))).weight
    assert np.linalg.norm(matrix.T - truth, axis=0).mean() < most_error


def test_soft_targets_find_the_teachers_answers_where_least_squares_is_distracted():
    chance = np.random.default_rng(0)
    x = chance.normal(3, 1, size=(2000, 12)).astype(np.float32)
    lead = (x - 3) @ chance.normal(size=(12, 8)).astype(np.float32)
    # How far the losing classes lie behind has nothing to do with the features.
    logits = lead - (lead < -1) * chance.exponential(30, lead.shape).astype(np.float32)
    soft = fit_whitened(x[:1000], LinearTargets.from_logits("softmax", logits[:1000]), 1.0, 3.0)
    before, after = (
        np.mean((x[1000:] @ fit.weight.T + fit.bias).argmax(1) != logits[1000:].argmax(1))
        for fit in (fit_ridge(x[:1000], logits[:1000]), soft)
    )
    assert after < before / 2


def test_fitted_exits_come_nearer_the_teacher_than_its_own_head(classifier, taught, tmp_path):
    (teacher, split), texts = taught, [text for text, _ in tiny.reviews(100, seed=7)]
    found = exits.trace(teacher, split.task, split.train, [], torch.device("cpu"), math.inf)
    fitted = exits.fit_exits(teacher, split.task, found)
    copied = {name: teacher.weights[f"head.output.{name.split('.')[-1]}"] for name in fitted}
    wanted, errors = alberti.load(classifier).logits(texts), {}
    for name, own in {"fitted": fitted, "copied": copied}.items():
        save_model(exits.with_exits(replace(teacher, history={}), own), tmp_path / name)
        np.testing.assert_allclose(alberti.load(tmp_path / name).logits(texts), wanted, atol=1e-5)
        errors[name] = np.abs(alberti.load(tmp_path / name, depth=1).logits(texts) - wanted).mean()
    assert errors["fitted"] < errors["copied"] / 2


def test_the_learned_score_keeps_the_word_that_tells(taught, tmp_path):
    (teacher, split), unseen = taught, tiny.reviews(200, seed=7)
    items = split.task.encode(split.train, teacher.tokenizer)
    model = with_token_scores(teacher, fit_token_scores(teacher, items, math.inf))
    save_model(replace(model, history={}), tmp_path / "m")
    assert alberti.info(tmp_path / "m")["opens_in_transformers"]
    assert alberti.evaluate(tmp_path / "m", unseen, keep_tokens=0.1)["accuracy"] > 0.95
    assert not fit_token_scores(teacher, items[:2], math.inf)
    assert [first_passes(model, n).config.ranked for n in (1, 2)] == [False, True]
    assert first_passes(model, 2).weights["ranking.weight"].shape == (1, 32)
