"""A tagger's score on names that it was not trained on, from `fit` to `evaluate`."""

import json

import pytest
import tiny
import toy

import alberti

NEW = {"text": "the zq film", "entities": [{"start": 4, "end": 6, "label": "person"}]}


def test_fit_says_when_every_scored_name_trained_the_model(tuned):
    result = tuned("tag")
    assert result.scores["unseen_share"] == 0
    assert any("say little of new names" in warning for warning in result.warnings)
    assert "unseen_share" in (result.output / "README.md").read_text()
    assert "paris" not in (result.output / "split.json").read_text().lower()


@pytest.mark.parametrize("int8", [False, True])
def test_evaluate_scores_new_names_apart(tuned, tmp_path, int8):
    folder, rows = tuned("tag").output, toy.rows("tag", 10)
    if int8:
        folder = alberti.quantize(folder, rows, tmp_path / "int8", min_agreement=0).output
    found = alberti.evaluate(folder, [*rows, *[NEW] * 5])
    assert found["unseen_share"] == pytest.approx(5 / 25)
    assert found["unseen_f1"] < found["f1"]


def test_a_run_from_before_symbols_were_learned_keeps_its_vocabulary(base, tmp_path):
    rows = [(f"{text} 😍", label) for text, label in tiny.reviews(40)]
    options = tiny.QUICK | {"base": base, "max_steps": 2}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("alberti.training.job.symbol_texts", lambda split: [])
        path = alberti.fit(rows, tmp_path / "model", **options).output / "config.json"
    config = json.loads(path.read_text())
    del config["alberti"]["history"]["identity"]["symbols"]
    path.write_text(json.dumps(config))
    assert alberti.fit(rows, path.parent, resume=True, **options).training["steps"] == 2
