"""What plain `fit` does by default: on text that ALBERT cannot read, and for a later `compress`."""

import pytest
import tiny

import alberti
from alberti.compression import exits
from alberti.text import Tokenizer
from alberti.training import bases, selection
from alberti.training.settings import ALBERT

CHINESE = [(f"房间{'很' * (n // 2)}{'好差'[n % 2]}", "好差"[n % 2]) for n in range(40)]
BRIEF = tiny.QUICK | {"max_steps": 2}


@pytest.fixture
def hub(base, tmp_path, monkeypatch):
    """`base` stands for ALBERT, and `auto` finds an encoder that reads Chinese."""
    (tmp_path / "vocab.txt").write_text("\n".join([*tiny.VOCABULARY, *"房间很好差"]), "utf-8")
    chinese = tiny.save(tmp_path / "chinese", words=Tokenizer.from_folder(tmp_path))
    monkeypatch.setattr(bases, "MULTILINGUAL_ENCODERS", [str(chinese)])
    (albert := tmp_path / ALBERT).parent.mkdir()
    albert.symlink_to(base)
    monkeypatch.chdir(tmp_path)


def test_by_default_fit_chooses_a_base_for_text_that_albert_cannot_read(hub, tmp_path):
    result = alberti.fit(CHINESE, tmp_path / "m", **BRIEF)
    assert alberti.load(result.output).tokenizer.size == len(tiny.VOCABULARY) + 5
    assert 'base = "auto"' in (result.output / "training/settings.toml").read_text("utf-8")
    with pytest.raises(alberti.DataError, match="--base auto"):
        alberti.fit(CHINESE, tmp_path / "named", base=ALBERT, **BRIEF)


@pytest.mark.slow
@pytest.mark.parametrize("reason_for_frozen", [None, "It won."], ids=["tuned", "frozen"])
def test_a_model_that_trained_on_every_row_still_gets_exits(
    tmp_path, monkeypatch, reason_for_frozen
):
    monkeypatch.setattr(selection, "reason_from_scores", lambda *_: reason_for_frozen)
    monkeypatch.setattr(exits, "NEW_TEXTS", 200)
    base, rows = tiny.with_telling_words(tmp_path / "base", 5), [*dict(tiny.reviews(320)).items()]
    options = {"folds": 2, "keep_shape": True} | tiny.QUICK | {"max_steps": 40}
    tuned = alberti.fit(rows, tmp_path / "tuned", base=base, **options).output
    assert not alberti.load(tuned).config.exits
    alberti.compress(tuned, rows, tmp_path / "fast", threads=1)
    found = alberti.evaluate(tmp_path / "fast", tiny.reviews(200, seed=9))
    assert found["mean_depth"] < 1.5 and found["accuracy"] > 0.95
