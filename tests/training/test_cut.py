"""Choosing how much to cut."""

import contextlib
import random

import pytest
import tiny

import alberti
from alberti.presets import PRESETS
from alberti.training import cut


def test_the_work_that_a_cut_leaves_is_counted_by_width():
    wide = PRESETS["base"]
    # Attention has 4 square matrices, and the FFN as much as 8, of which a wide one keeps 6.
    assert cut.most_work_left(wide, 1) == pytest.approx(10 / 12, abs=0.01)


@pytest.mark.slow
def test_a_cut_is_judged_by_answers_before_any_rare_label_is_likely(tmp_path, monkeypatch):
    chance, estimators, make = random.Random(0), [], cut.drop_estimator
    rows = [
        {"text": text, "labels": [name for name in "abcd" if chance.random() < 0.15]}
        for text in dict(tiny.reviews(200))
    ]

    def noted(*arguments):
        estimators.append(make(*arguments))
        return estimators[-1]

    monkeypatch.setattr(cut, "drop_estimator", noted)
    base = tiny.with_telling_words(tmp_path / "base", 5)
    with contextlib.suppress(alberti.CheckFailed):  # The labels are noise.
        alberti.build(rows, tmp_path / "m", base=base, max_steps=1, folds=0, threads=1)
    [estimator] = estimators
    assert estimator.probabilities.max() < 0.5 and estimator.given.any()
