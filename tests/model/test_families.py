"""Each family against transformers, from text to logits, and then through every command."""

import json

import numpy as np
import pytest
import tiny
import toy
import transformers
from families import NEW_FAMILIES, POSITIONS, edit_json, saved, their_outputs, unigram
from oracle import through_engine, through_torch

import alberti
from alberti import ModelError, checkpoint
from alberti.engine.exits import ExitRule
from alberti.engine.native.engine import NativeEngine
from alberti.publishing import save_model

HEADS = [
    "ForSequenceClassification",
    "ForMultipleChoice",
    "ForTokenClassification",
    "ForQuestionAnswering",
    "ForMaskedLM",
]
PAIR = ("who lives in paris?", "John, in 1999.")
BRIEF = tiny.QUICK | {"max_steps": 3, "progress": False}


def through_native_layers(folder, sequences):
    """Users get this engine only for int8, but in float its heads can be checked exactly."""
    model = checkpoint.read(folder)
    parts = model.config, model.head, model.weights, ExitRule(())
    found = NativeEngine(*parts, threads=1, kernel="plain").run(sequences)
    return np.concatenate([rows for rows, _ in found])


def assert_agrees(folder, wanted, texts=PAIR):
    model = checkpoint.read(folder)
    tokens = model.tokenizer.join(*model.tokenizer.encode(texts))
    tokens = tokens if model.head.pooled else tokens._replace(reads=range(len(tokens.ids)))
    for run in (through_torch, through_engine, through_native_layers):
        found = run(folder, [tokens])
        np.testing.assert_allclose(found, wanted, atol=1e-4, rtol=0)


def assert_round_trip(folder):
    wanted = their_outputs(folder / "theirs", *PAIR)
    assert_agrees(folder / "theirs", wanted)
    save_model(checkpoint.read(folder / "theirs"), folder / "ours")
    assert_agrees(folder / "ours", wanted)
    np.testing.assert_allclose(their_outputs(folder / "ours", *PAIR), wanted, atol=1e-5, rtol=0)
    assert json.loads((folder / "ours/config.json").read_text())["alberti"]["format"] == 3


@pytest.mark.slow
@pytest.mark.parametrize("family", NEW_FAMILIES)
@pytest.mark.parametrize("head", HEADS)
def test_each_head_comes_from_transformers_and_goes_back(tmp_path, family, head):
    saved(tmp_path / "theirs", family, head)
    assert_round_trip(tmp_path)


@pytest.mark.parametrize("family", ["Albert", "Bert", *NEW_FAMILIES])
def test_a_mask_head_with_its_own_matrix(tmp_path, family):
    saved(tmp_path / "theirs", family, "ForMaskedLM", tie_word_embeddings=False)
    assert_round_trip(tmp_path)


def test_an_electra_without_a_projection(tmp_path):
    saved(tmp_path / "theirs", "Electra", "ForSequenceClassification", embedding_size=32)
    assert_round_trip(tmp_path)


def test_a_bert_with_the_tokenizer_of_xlm_r(tmp_path):
    saved(tmp_path / "theirs", "Bert", "ForSequenceClassification", unigram())
    assert_round_trip(tmp_path)


def test_a_tokenizer_that_withholds_the_segments(tmp_path):
    saved(tmp_path / "theirs", "Bert", "ForSequenceClassification")
    inputs = ["input_ids", "attention_mask"]
    edit_json(tmp_path / "theirs/tokenizer_config.json", model_input_names=inputs)
    assert_round_trip(tmp_path)


@pytest.mark.parametrize("family", NEW_FAMILIES)
def test_a_bare_encoder_embeds(tmp_path, family):
    saved(tmp_path, family)
    [found] = alberti.load(tmp_path, task="embed").logits(PAIR[:1])
    np.testing.assert_allclose(found, their_outputs(tmp_path, PAIR[0]).mean(0), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("family", NEW_FAMILIES)
def test_a_family_tunes_quantizes_and_exports(tmp_path, family, reviews, monkeypatch):
    # A head fitted to a random encoder would magnify the rounding that this test bounds.
    monkeypatch.setattr("alberti.pipeline.selection.can_probe", lambda *_: False)
    saved(tmp_path / "base", family, "ForPreTraining" if family == "Electra" else "ForMaskedLM")
    tuned = alberti.fit(reviews, tmp_path / "tuned", base=tmp_path / "base", **BRIEF).output
    [found] = alberti.load(tuned).logits(["a fine film"])
    np.testing.assert_allclose(found, their_outputs(tuned, "a fine film")[0], atol=1e-4)
    int8 = alberti.quantize(tuned, reviews, tmp_path / "int8", min_agreement=0.9).output
    for engine in ("native", "onnx"):
        rounded = alberti.load(int8, engine=engine).logits(["a fine film"])
        np.testing.assert_allclose(rounded[0], found, atol=0.1)
    assert "| made from | base, by way of tuned |" in (int8 / "README.md").read_text()
    assert alberti.export(tuned, tmp_path / "onnx").max_difference < 1e-4
    with pytest.raises((ValueError, KeyError), match="alberti"):
        getattr(transformers, f"{family}ForSequenceClassification").from_pretrained(int8)


@pytest.mark.parametrize("task", ["qa", "choice", "tag", "mask", "embed"])
def test_long_texts_fit_the_positions_of_roberta(tmp_path, task):
    saved(tmp_path / "base", "Roberta", "ForMaskedLM")
    rows = toy.rows(task, 40)
    model = alberti.load(
        alberti.fit(rows, tmp_path / "m", base=tmp_path / "base", task=task, **BRIEF).output
    )
    long = "the plot is dull " * 40
    given = {
        "qa": {"question": "who?", "context": long},
        "choice": {"context": long, "question": "a _ film", "options": ["good", "bad"]},
        "mask": f"[MASK] {long} <mask>",
    }.get(task, long)
    [item] = model.encode([model.task.example(given, 1)])
    assert POSITIONS - 4 <= max(len(tokens.ids) for tokens in item.sequences) <= POSITIONS - 2
    assert len(model.predict([given])) == 1


def test_answers_are_read_after_the_two_separators_of_roberta(tmp_path):
    saved(tmp_path, "Roberta", "ForQuestionAnswering")
    model, wanted = alberti.load(tmp_path), their_outputs(tmp_path, *PAIR)
    [found] = model.logits([dict(zip(("question", "context"), PAIR, strict=True))])
    passage = len(model.tokenizer.encode(PAIR)[1])
    np.testing.assert_allclose(found.reshape(-1, 2)[1:], wanted[-1 - passage : -1], atol=1e-4)


@pytest.mark.parametrize("family", ["DistilBert", "Roberta", "XLMRoberta"])
def test_masks_are_filled_as_in_transformers(tmp_path, family):
    saved(tmp_path, family, "ForMaskedLM")
    words = transformers.AutoTokenizer.from_pretrained(tmp_path)
    text = "the [MASK] is [MASK]."
    theirs = text.replace("[MASK]", words.mask_token)
    wanted = their_outputs(tmp_path, theirs)[np.equal(words(theirs).input_ids, words.mask_token_id)]
    for found in alberti.load(tmp_path).logits([text, theirs]):
        np.testing.assert_allclose(found, wanted, atol=1e-4)


@pytest.mark.parametrize("mask", ["[MASK]", "<mask>"])
def test_a_byte_level_label_is_the_word_with_its_space(tmp_path, mask):
    saved(tmp_path, "Roberta", "ForMaskedLM")
    rows = [{"text": f"john lives in {mask}.", "label": "paris"}]
    assert alberti.evaluate(tmp_path, rows, task="mask")["masks"] == 1


def test_roberta_goes_on_pretraining(tmp_path):
    saved(tmp_path / "base", "Roberta", "ForMaskedLM")
    corpus = tmp_path / "corpus.txt"
    corpus.write_text("\n\n".join(f"{text} .\n" * 12 for text, _ in tiny.reviews(40)))
    alberti.pretrain(corpus, tmp_path / "m", base=tmp_path / "base", **BRIEF)
    assert_agrees(tmp_path / "m", their_outputs(tmp_path / "m", *PAIR))


def test_the_discriminator_of_electra_is_no_mask_head(tmp_path):
    saved(tmp_path, "Electra", "ForPreTraining")
    assert alberti.info(tmp_path)["task"] is None
    assert checkpoint.read(tmp_path).head is None


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model_type": "mpnet"}, "'mpnet'.*ALBERT, BERT, DistilBERT, ELECTRA, RoBERTa and XLM-R"),
        ({"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ({"is_decoder": True}, "is_decoder"),
        ({"summary_activation": "tanh"}, "summary_activation"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"hidden_act": "relu"}, "mask head uses gelu"),
    ],
)
def test_another_network_is_refused_by_name(tmp_path, change, named):
    saved(tmp_path, "Electra", "ForMaskedLM")
    edit_json(tmp_path / "config.json", **change)
    with pytest.raises(ModelError, match=named):
        alberti.info(tmp_path)


def test_sparse_attention_needs_a_segment_to_find_the_question(tmp_path):
    saved(tmp_path / "base", "Roberta")
    with pytest.raises(alberti.UsageError, match="--attention full"):
        alberti.fit(toy.rows("qa", 40), tmp_path / "m", base=tmp_path / "base", attention="sparse")
