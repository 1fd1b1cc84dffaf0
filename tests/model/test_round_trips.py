"""Folders that go through transformers or sentence-transformers, and come back."""

import json
import shutil

import numpy as np
import pytest
import support
import tiny
import toy
import transformers
from families import edit_json, saved, their_outputs, wordpiece

import alberti
from alberti import checkpoint
from alberti.publishing import save_model

TEXTS = ["a Fine film", "the plot is dull " * 8]
PAIRS = [("who lives in paris", "john"), ("where", TEXTS[1])]


@pytest.fixture(scope="module")
def library():
    try:
        import sentence_transformers
    except ImportError:
        support.unavailable("sentence-transformers is not installed")
    return sentence_transformers


def saved_again(source, folder, **changes):
    kind = transformers.AutoModelForSequenceClassification
    kind.from_pretrained(source, ignore_mismatched_sizes=True, **changes).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(source).save_pretrained(folder)
    return folder


def test_a_model_that_is_saved_again_unchanged_keeps_its_settings(classifier, tmp_path):
    before, after = map(checkpoint.read, (classifier, saved_again(classifier, tmp_path)))
    assert (after.task, after.history) == (before.task, before.history)


@pytest.mark.parametrize("step", [0, 0.01])
def test_calibration_is_dropped_if_the_model_trains_further_there(classifier, tmp_path, step):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(classifier)
    model.classifier.weight.data += step
    model.bfloat16().save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(classifier).save_pretrained(tmp_path)
    before, after = map(checkpoint.read, (classifier, tmp_path))
    assert after.task["text_columns"] == before.task["text_columns"]
    assert ("temperature" in after.task, bool(after.history)) == (not step, not step)


def test_labels_that_are_changed_there_win(classifier, tmp_path):
    saved_again(classifier, tmp_path, id2label={0: "ham", 1: "spam"})
    assert alberti.load(tmp_path).labels == ("ham", "spam")
    assert not checkpoint.read(tmp_path).history


@pytest.mark.parametrize("labels", [1, 3])
@pytest.mark.parametrize("source", ["base", "classifier"])
def test_a_head_that_is_made_there_answers(request, tmp_path, source, labels):
    saved_again(request.getfixturevalue(source), tmp_path, num_labels=labels, problem_type=None)
    found = alberti.load(tmp_path).logits(TEXTS[:1])
    np.testing.assert_allclose(found, their_outputs(tmp_path, TEXTS[0]), atol=1e-4)


def test_exits_that_transformers_dropped_are_not_looked_for(tmp_path):
    folder = saved_again(tiny.save(tmp_path / "m", ["a", "b"], exits=True), tmp_path / "again")
    found = alberti.load(folder).logits(TEXTS[:1])
    np.testing.assert_allclose(found, their_outputs(folder, TEXTS[0]), atol=1e-4)


def wrapped(library, source, folder, mode="cls", **options):
    modules = library.sentence_transformer.modules
    encoder = modules.Transformer(str(source), max_seq_length=16)
    steps = [encoder, modules.Pooling(32, mode), modules.Normalize()]
    library.SentenceTransformer(modules=steps, **options).save(str(folder), create_model_card=False)
    return folder


def assert_same_vectors(library, folder, texts=TEXTS):
    wanted = library.SentenceTransformer(str(folder)).encode(texts)
    np.testing.assert_allclose(alberti.load(folder).logits(texts), wanted, atol=1e-4)
    return wanted


@pytest.mark.parametrize("task", ["embed", "regress"])
def test_our_model_wrapped_there_takes_its_pooling_and_length(library, tuned, tmp_path, task):
    assert_same_vectors(library, wrapped(library, tuned(task).output, tmp_path))


def test_a_prompt_and_lowercasing_hold_there_and_back(library, tmp_path):
    saved(tmp_path / "base", "Bert", words=wordpiece(do_lower_case=False))
    prompts = {"prompts": {"query": "where: "}, "default_prompt_name": "query"}
    folder = wrapped(library, tmp_path / "base", tmp_path / "theirs", "mean", **prompts)
    edit_json(folder / "sentence_bert_config.json", do_lower_case=True)
    wanted = assert_same_vectors(library, folder)
    save_model(checkpoint.read(folder), tmp_path / "ours")
    np.testing.assert_allclose(assert_same_vectors(library, tmp_path / "ours"), wanted, atol=1e-5)
    assert json.loads((tmp_path / "ours/config.json").read_text())["alberti"]["format"] == 3


def test_our_embedder_opens_there_and_its_files_go_with_it(library, base, reviews, tmp_path):
    rows = [("a fine film", "the plot", 0.2), ("good", "great", 0.9), ("dull", "fine", 0.1)]
    rows = [
        {"sentence1": f"{a} {n}", "sentence2": b, "score": score}
        for a, b, score in rows
        for n in range(9)
    ]
    brief = tiny.QUICK | {"max_steps": 2, "base": base, "overwrite": True}
    for _ in ("new", "replaced"):
        alberti.fit(rows, tmp_path, task="embed", pooling="first", **brief)
        assert_same_vectors(library, tmp_path)
    ours = json.loads((tmp_path / "config.json").read_text())["alberti"]
    assert not ours["task"]["prompt"]
    alberti.fit(reviews, tmp_path, **brief)
    assert not {"modules.json", "1_Pooling"} & {path.name for path in tmp_path.iterdir()}


def test_a_way_of_embedding_that_we_lack_is_named(library, base, tmp_path):
    wrapped(library, base, tmp_path, truncate_dim=8)
    with pytest.raises(alberti.UsageError, match="truncate_dim"):
        alberti.load(tmp_path)
    assert alberti.load(tmp_path, pooling="mean").logits(TEXTS).shape == (2, 32)


def test_a_cross_encoder_ranks_as_it_does_there(library, tmp_path):
    saved(tmp_path / "base", "Electra", "ForSequenceClassification", num_labels=1)
    theirs = library.CrossEncoder(str(tmp_path / "base"), max_length=16)
    theirs.save(str(folder := tmp_path / "ranker"), create_model_card=False)
    found = [answer.score for answer in alberti.load(folder).predict(PAIRS)]
    np.testing.assert_allclose(found, theirs.predict(PAIRS), atol=1e-5)
    other = shutil.copytree(folder, tmp_path / "other")
    edit_json(other / "config_sentence_transformers.json", activation_fn="torch.nn.Tanh")
    with pytest.raises(alberti.ModelError, match="activation_fn Tanh"):
        alberti.load(other)


@pytest.mark.parametrize(
    "setting",
    [
        {"sentence_transformers": {"activation_fn": "torch.nn.modules.activation.Sigmoid"}},
        {"sbert_ce_default_activation_function": "torch.nn.modules.activation.Sigmoid"},
    ],
)
def test_an_older_cross_encoder_ranks_as_it_does_there(library, tmp_path, setting):
    saved(tmp_path, "Bert", "ForSequenceClassification", num_labels=1)
    edit_json(tmp_path / "config.json", **setting)
    edit_json(tmp_path / "tokenizer_config.json", model_max_length=16)
    found = [answer.score for answer in alberti.load(tmp_path).predict(PAIRS)]
    np.testing.assert_allclose(found, library.CrossEncoder(str(tmp_path)).predict(PAIRS), atol=1e-5)


@pytest.mark.parametrize("default", [None, "query"])
def test_named_prompts_outlive_tuning(library, base, tmp_path, caplog, default):
    prompts = {"query": "who: ", "passage": "where: "}
    theirs = wrapped(library, base, tmp_path / "a", prompts=prompts, default_prompt_name=default)
    quick = tiny.QUICK | {"max_steps": 2}
    ours = alberti.fit(toy.rows("embed", 40), tmp_path / "b", base=theirs, task="embed", **quick)
    assert caplog.text.count(f"{theirs} has the prompts") == (default is None)
    again = library.SentenceTransformer(str(ours.output))
    assert (prompts.items() <= again.prompts.items(), again.default_prompt_name) == (True, default)
    assert_same_vectors(library, ours.output)


@pytest.mark.parametrize("name", ["processor_kwargs", "config_kwargs", "model_kwargs", "novel"])
def test_an_encoders_option_that_we_cannot_follow_is_named(library, base, tmp_path, name):
    wrapped(library, base, tmp_path)
    edit_json(tmp_path / "sentence_bert_config.json", **{name: {"trust_remote_code": True}})
    assert alberti.load(tmp_path).logits(TEXTS).shape == (2, 32)
    edit_json(tmp_path / "sentence_bert_config.json", **{name: {"num_hidden_layers": 1}})
    with pytest.raises(alberti.AlbertiError, match=name):
        alberti.load(tmp_path)


def test_the_encoders_settings_are_found_under_an_older_name(library, tmp_path):
    saved(tmp_path / "base", "Bert", words=wordpiece(do_lower_case=False))
    folder = wrapped(library, tmp_path / "base", tmp_path / "theirs", "mean")
    (folder / "sentence_bert_config.json").unlink()
    settings = {"max_seq_length": 10, "do_lower_case": True}
    (folder / "sentence_albert_config.json").write_text(json.dumps(settings))
    assert_same_vectors(library, folder)
