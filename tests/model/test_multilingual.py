"""Choosing a multilingual base, and dropping the words of scripts that the data does not use."""

from dataclasses import replace

import numpy as np
import pytest
import tiny
from families import saved, their_outputs, unigram, wordpiece

import alberti
from alberti import checkpoint
from alberti.checkpoint.scripts import with_used_scripts
from alberti.config import Head
from alberti.data import Example
from alberti.publishing import save_model
from alberti.tasks.classify import Classify
from alberti.tasks.coverage import MULTILINGUAL
from alberti.training import bases
from alberti.training.settings import ALBERT
from alberti.training.words import with_coarse_words

CHINESE = [*"房间很好差干净服务"]
RUSSIAN = [a + b for a in "абвгдежзик" for b in "лмнопрстуф"]
TEXTS = ["房间很好"] * 20 + ["服务很差, dull"]


@pytest.mark.parametrize(
    ("text", "base"),
    [
        ("Saya sangat suka makanan di restoran ini, tetapi pelayanannya lambat.", MULTILINGUAL),
        ("Ik heb mijn bestelling nog niet ontvangen en wil mijn geld terug.", MULTILINGUAL),
        ("The café by the station was closed again, so we walked home in the rain.", ALBERT),
        ("房间很好, wifi 很差", MULTILINGUAL),
        ("Отличный фильм", MULTILINGUAL),
        ("Le film était très décevant", MULTILINGUAL),
    ],
)
def test_the_base_suits_the_text(text, base):
    assert bases.candidate_bases("auto", [Example(text)], Classify(texts=1))[0] == base


def test_fit_takes_the_chosen_base_and_only_rounds_its_words(tmp_path, monkeypatch):
    saved(tmp_path / "many", "Bert", words=unigram(CHINESE))
    monkeypatch.setattr(bases, "MULTILINGUAL_ENCODERS", {str(tmp_path / "many"): "MIT"})
    rows = [(f"房间很{word}{n}", word) for word in "好差" for n in range(20)]
    alberti.fit(rows, tmp_path / "m", base="auto", **tiny.QUICK | {"max_steps": 3})
    before, after = (checkpoint.read(tmp_path / name) for name in ("many", "m"))
    assert after.history["settings"]["base"] == "many"
    before = with_coarse_words(before, 5)
    for name, is_same in (("embeddings.word.weight", True), ("ffn.0.up.weight", False)):
        assert np.array_equal(before.weights[name], after.weights[name]) == is_same


@pytest.mark.slow
def test_inspect_reads_with_the_chosen_base(tmp_path, monkeypatch):
    saved(tmp_path, "Bert", words=unigram(CHINESE))
    monkeypatch.setattr(bases, "MULTILINGUAL", str(tmp_path))
    rows = [(f"房间很{word}{n}", word) for word in "好差" for n in range(20)]
    assert alberti.inspect(rows, base="auto")["unknown_character_share"] == 0
    with pytest.raises(alberti.UsageError, match="Name that with --base"):
        alberti.inspect(rows, base="auto", recipe="sst2")


@pytest.mark.parametrize("family", ["Bert", "XLMRoberta"])
def test_unused_scripts_go_and_the_answers_stay(tmp_path, family):
    more = [*RUSSIAN, *CHINESE]
    words = wordpiece([*tiny.VOCABULARY, *more]) if family == "Bert" else unigram(more)
    saved(tmp_path / "whole", family, "ForSequenceClassification", words)
    save_model(with_used_scripts(checkpoint.read(tmp_path / "whole"), TEXTS), tmp_path / "m")
    whole, small = (alberti.load(tmp_path / name) for name in ("whole", "m"))
    assert small.config.vocab_size == small.tokenizer.size < whole.tokenizer.size - len(RUSSIAN)
    texts = [*TEXTS[-2:], "干净"]  # the last has words of the main script that the data lacks
    np.testing.assert_allclose(small.logits(texts), whole.logits(texts), atol=1e-6)
    theirs = their_outputs(tmp_path / "m", texts[1])
    np.testing.assert_allclose(theirs, whole.logits(texts[1:2]), atol=1e-4)
    latin, russian = small.tokenizer.encode(["lovely", RUSSIAN[0]])
    assert small.tokenizer.unknown in set(russian) - set(latin)


def test_the_words_of_a_prompt_stay(tmp_path):
    saved(tmp_path / "bare", "XLMRoberta", words=unigram([*RUSSIAN, *CHINESE]))
    task = {"name": "embed", "prompt": "where "}
    model = replace(checkpoint.read(tmp_path / "bare"), head=Head("pool", 32), task=task)
    save_model(model, tmp_path / "whole")
    save_model(with_used_scripts(model, TEXTS[:1]), tmp_path / "m")
    whole, small = (alberti.load(tmp_path / name) for name in ("whole", "m"))
    assert small.config.vocab_size < whole.config.vocab_size
    np.testing.assert_allclose(small.logits(TEXTS[:1]), whole.logits(TEXTS[:1]), atol=1e-6)


@pytest.mark.parametrize("text", ["a fine film", "12 + 34"])
def test_a_vocabulary_for_one_language_stays_whole(base, text):
    model = checkpoint.read(base)
    assert with_used_scripts(model, [text]) is model
