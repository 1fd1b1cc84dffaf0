"""`compress` on Chinese text, with a teacher or a student that also knows Russian."""

import random

import pytest
import tiny

import alberti
from alberti.compression import ngrams
from alberti.text import Tokenizer
from alberti.training import bases

RUSSIAN = [a + b for a in "абвгдежзик" for b in "лмнопрстуф"]
WORDS = (*tiny.VOCABULARY, *RUSSIAN, *"好差房间服务很也的是")


def chinese_reviews(count, seed):
    chance = random.Random(seed)
    labels = chance.choices("好差", k=count)
    return [("".join(chance.choices("房间服务很也的是", k=6)) + label, label) for label in labels]


ROWS, UNSEEN = chinese_reviews(400, seed=0), chinese_reviews(100, seed=1)


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    folder = tmp_path_factory.mktemp("multilingual")
    (folder / "vocab.txt").write_text("\n".join(WORDS), encoding="utf-8")
    base = tiny.save(folder / "base", words=Tokenizer.from_folder(folder))
    return alberti.fit(ROWS, folder / "tuned", base=base, **tiny.QUICK).output


def assert_reads_only_chinese(found, caplog):
    folder = found["output"]
    model = alberti.load(folder)
    assert model.config.vocab_size == model.tokenizer.size < len(WORDS) - len(RUSSIAN)
    assert model.tokenizer.unknown not in model.tokenizer.encode(["wifi"])[0]
    card = (folder / "README.md").read_text(encoding="utf-8")
    assert f"keeps {model.config.vocab_size} of {len(WORDS)} word vectors" in card
    assert alberti.evaluate(folder, UNSEEN)["accuracy"] >= 0.95
    assert alberti.export(folder, folder.with_name("exported")).max_difference < 0.1
    caplog.clear()
    [answer] = model.predict([" ".join(RUSSIAN[:8])])
    assert answer.depth != 0
    assert "unknown to the model's vocabulary" in caplog.text


def test_a_teacher_loses_the_scripts_that_the_data_does_not_use(teacher, tmp_path, caplog):
    found = alberti.compress(teacher, ROWS, tmp_path / "m", student="none")
    assert_reads_only_chinese(found, caplog)


@pytest.mark.slow
def test_auto_takes_the_multilingual_student(teacher, encoders, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(bases, "MULTILINGUAL_ENCODERS", {encoders(1, WORDS): "MIT"})
    monkeypatch.setattr(bases, "SMALL_ENCODERS", {})
    monkeypatch.setattr(bases, "SMALL_WIDTH", 16)
    monkeypatch.setattr(ngrams, "MOST_MEGABYTES", 0)  # it would answer every text
    found = alberti.compress(teacher, ROWS, tmp_path / "m", max_drop=5)
    assert (found["teacher"], found["student"]["name"]) == ("tuned", "small")
    assert_reads_only_chinese(found, caplog)


def test_unlabelled_text_keeps_its_script(teacher, tmp_path):
    russian = [" ".join(RUSSIAN[start : start + 4]) for start in range(60)]
    found = alberti.compress(teacher, ROWS, tmp_path / "m", unlabelled=russian, student="none")
    tokenizer = alberti.load(found["output"]).tokenizer
    assert tokenizer.unknown not in tokenizer.encode([" ".join(RUSSIAN)])[0]


def test_the_verdict_counts_what_the_dropped_words_cost(teacher, tmp_path, monkeypatch):
    monkeypatch.setattr(ngrams, "MOST_MEGABYTES", 0)
    monkeypatch.setattr("alberti.checkpoint.scripts.tokens_for_scripts", lambda *_: [*range(5)])
    with pytest.raises(alberti.CheckFailed, match="No faster model"):
        alberti.compress(teacher, ROWS, tmp_path / "m", student="none")
