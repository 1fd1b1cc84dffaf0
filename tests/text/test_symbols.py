import unicodedata

import numpy as np
import pytest
import tiny
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from support import hub

import alberti
from alberti import checkpoint
from alberti.checkpoint.symbols import with_symbols
from alberti.text import Tokenizer
from alberti.text.symbols import missing_symbols, with_tokens

BERT, ALBERT = "google-bert/bert-base-uncased", "albert/albert-base-v2"


def words(folder, *more, cased=False):
    (folder / "vocab.txt").write_text("\n".join([*tiny.VOCABULARY, *more]), "utf-8")
    if cased:
        (folder / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    return Tokenizer.from_folder(folder)


def spelt(tokenizer, text):
    return [tokenizer.token(index) for index in tokenizer.encode([text])[0]]


@pytest.mark.parametrize("symbol", ["😍", "❤️", "👍🏽", "👩‍👧", "🇫🇷", "⭐", "⏰", "₿", "\U0001fae8"])
@pytest.mark.parametrize("cased", [False, True])
def test_a_word_that_touches_a_symbol_is_read(tmp_path, symbol, cased):
    tokens = spelt(words(tmp_path, cased=cased), f"good{symbol}film")
    assert [token for token in tokens if token != "[UNK]"] == ["good", "film"]


def test_a_symbol_that_the_vocabulary_goes_on_with_stays_in_its_word(tmp_path):
    assert spelt(words(tmp_path, "##€"), "5€") == ["5", "##€"]


def test_parting_is_saved_once_and_runs_in_c(tmp_path):
    first = words(tmp_path, "##€")
    first.save(tmp_path, max_length=64)
    assert Tokenizer.from_folder(tmp_path) == first
    assert first.sections()


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["é", "ệ", "한", "が", "a", " ", "😍"]), max_size=8).map("".join))
def test_decomposed_text_has_the_same_tokens_from_the_same_letters(tmp_path_factory, text):
    letters = [mark + letter for letter in "éệ한が" for mark in ("", "##")]
    tokenizer = words(tmp_path_factory.mktemp("cased"), *letters, cased=True)
    apart = unicodedata.normalize("NFD", text)
    whole, found = tokenizer.pieces([text, apart])
    assert found.ids == whole.ids == tokenizer.encode([apart])[0]
    cut = [unicodedata.normalize("NFC", apart[start:end]) for start, end in found.offsets]
    assert cut == [text[start:end] for start, end in whole.offsets]


@pytest.mark.parametrize("name", [BERT, ALBERT])
def test_symbols_that_several_texts_use_become_tokens_in_transformers_too(name, tmp_path):
    before = Tokenizer.from_folder(checkpoint.locate(hub(name)))
    texts = ["so good😍, yes", "😍😡 no 🦈🦈", "😡❤️ €", "❤ € ჯ", "ჯ"]
    assert missing_symbols(before, texts) == ["❤", "😍", "😡"]
    after = with_tokens(before, ["❤", "😍", "😡"])
    assert after.size == before.size + 3
    assert [token for token in spelt(after, "good😍😡") if token != "▁"][1:] == ["😍", "😡"]
    assert after.encode(["A plain [MASK], café."]) == before.encode(["A plain [MASK], café."])
    after.save(tmp_path, max_length=64)
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert theirs(texts, add_special_tokens=False).input_ids == after.encode(texts)


def test_added_tokens_keep_their_ids(tmp_path):
    (tmp_path / "added_tokens.json").write_text(f'{{"<url>": {len(tiny.VOCABULARY)}}}')
    with_tokens(words(tmp_path), ["😍"]).save(tmp_path, max_length=64)
    first = len(tiny.VOCABULARY)
    assert Tokenizer.from_folder(tmp_path).encode(["<url>😍"]) == [[first, first + 1]]


def test_a_new_vector_lies_near_the_words_of_its_name():
    model = with_symbols(
        checkpoint.read(hub("sentence-transformers/all-MiniLM-L6-v2")), ["🍕🔥"] * 2
    )
    vectors = model.weights["embeddings.word.weight"]
    vectors = vectors - vectors.mean(0)
    [ids] = model.tokenizer.encode(["🍕 🔥 pizza fire"])
    assert (vectors[ids[:2]] @ vectors[ids[2:]].T).argmax(1).tolist() == [0, 1]
    assert np.linalg.norm(vectors[ids[0]]) == pytest.approx(np.linalg.norm(vectors[ids[2]]), 0.5)


def test_fit_learns_emoji_and_so_does_the_export(base, tmp_path):
    faces = {"pos": "😍", "neg": "😡"}
    rows = [
        (" ".join(word for word in text.split() if word in tiny.FILLER) + faces[label], label)
        for text, label in tiny.reviews(200)
    ]
    data = tiny.write_csv(tmp_path / "faces.csv", rows)
    folder = alberti.fit(data, tmp_path / "model", base=base, **tiny.QUICK).output
    texts = ["the film😍", "the film 😡"]
    assert [answer.label for answer in alberti.load(folder).predict(texts)] == ["pos", "neg"]
    exported = alberti.export(folder, tmp_path / "onnx").output
    assert Tokenizer.from_folder(exported) == Tokenizer.from_folder(folder)
    theirs = transformers.pipeline("text-classification", str(folder))
    assert [answer["label"] for answer in theirs(texts)] == ["pos", "neg"]
