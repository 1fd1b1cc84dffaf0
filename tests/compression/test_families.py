"""A teacher and a student of different families, with different kinds of token."""

import pytest
import tiny
from families import saved

import alberti
from alberti.compression import ngrams


@pytest.mark.slow
def test_one_family_teaches_another(reviews, tmp_path, monkeypatch):
    monkeypatch.setattr(ngrams, "MOST_MEGABYTES", 0)  # it would answer every text
    monkeypatch.setattr("alberti.training.defaults.MAX_EPOCHS", 6)  # The student is random.
    saved(tmp_path / "base", "DistilBert")
    narrow = {"hidden_size": 16, "num_hidden_layers": 1}
    saved(tmp_path / "small", "XLMRoberta", "ForMaskedLM", **narrow)
    brief = tiny.QUICK | {"max_steps": 60}
    tuned = alberti.fit(reviews, tmp_path / "tuned", base=tmp_path / "base", **brief).output
    small = str(tmp_path / "small")
    found = alberti.compress(tuned, reviews, tmp_path / "m", student=small, max_drop=20)
    assert found["student"]["name"] == "small"
    assert alberti.evaluate(found["output"], tiny.reviews(100, seed=9))["accuracy"] >= 0.8
    assert alberti.export(found["output"], tmp_path / "exported").mean_difference < 0.1
