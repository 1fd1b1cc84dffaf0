"""Exit 0 and exits on the mean state: the engine against scikit-learn, PyTorch and the export."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import oracle
import pytest
import tiny
import toy
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import alberti
from alberti import checkpoint
from alberti.compression.ngrams import with_exit_zero
from alberti.data import Example
from alberti.publishing import save_model
from alberti.tasks import task_of
from alberti.training.bag_of_words import fit_bag_of_words
from alberti.training.data import EncodedRows
from alberti.training.linear import LinearTargets
from alberti.training.words import with_coarse_words

ROWS = {
    "classify": [
        Example(text, label=label) for text, label in [*tiny.reviews(200), ("☺ ☺", "pos")]
    ],
    "multilabel": [
        Example(row["text"], label=",".join(row["labels"])) for row in toy.rows("multilabel", 200)
    ],
}
STRANGE = ["", "好", "这家酒店很好", "这家 酒店 很好 good", "good zq xj 77 qq kv"]
TEXTS = [text for text, _ in tiny.reviews(60, seed=5)] + STRANGE


def labelled(model):
    task = task_of(model, "m")
    rows = EncodedRows.of(ROWS[task.name], task, model.tokenizer)
    return rows.items, LinearTargets.of(task.loss_kind, rows.targets(task), len(task.labels))


@pytest.fixture(scope="module", params=ROWS)
def fast(request, tmp_path_factory):
    """A random int8 model with mean exits, 5-bit words, and thresholds that spread the texts."""
    name, folder = request.param, tmp_path_factory.mktemp("fast")
    labels = ["neg", "pos"] if name == "classify" else ["both", "good", "paris"]
    model = checkpoint.read(tiny.save(folder / "random", labels, exits=True, pooling="mean"))
    model = replace(with_coarse_words(model, 5), task=model.task | {"name": name})
    save_model(model, folder / "fp32")
    model = checkpoint.read(
        alberti.quantize(folder / "fp32", TEXTS, folder / "int8", min_agreement=0).output
    )
    model = with_exit_zero(model, *labelled(model), 1)
    weights = {k: v * 9 if k.startswith("head.exit") else v for k, v in model.weights.items()}
    config = replace(model.config, exit_thresholds=(0.85, 0.8, 0.8))
    save_model(replace(model, config=config, weights=weights), folder / "fast")
    return folder / "fast"


def depths(model, texts=TEXTS):
    return np.array([answer.depth for answer in model.predict(texts)])


@pytest.mark.parametrize("shape", [{}, {"keep": 0.6}, {"keep": 0.6, "ranked": True}])
def test_the_engine_takes_the_means_that_training_does(tmp_path, shape):
    folder = tiny.save(tmp_path / "m", ["a", "b"], pooling="mean", **shape)
    sequences = oracle.ragged(len(tiny.VOCABULARY), (30, 3, 17, 1, 60))
    found = oracle.through_engine(folder, sequences)
    np.testing.assert_allclose(found, oracle.through_torch(folder, sequences), atol=1e-5)
    assert alberti.export(folder, tmp_path / "onnx").max_difference < 1e-4
    assert not alberti.info(folder)["opens_in_transformers"]


def test_exit_zero_gives_the_fitted_models_logits(fast):
    model = alberti.load(fast)
    stored, words = checkpoint.read(fast), model.tokenizer
    vectors = (
        stored.weights["embeddings.word.weight"] * stored.weights["embeddings.word.scale"][:, None]
    )
    fitted = fit_bag_of_words(*labelled(stored), words, vocab_size=words.size, word_vectors=vectors)
    wanted, left = fitted.logits(model.encode([*map(Example, TEXTS)])), depths(model) == 0
    assert 5 < left.sum() < len(TEXTS) - 5
    np.testing.assert_allclose(model.logits(TEXTS)[left], wanted[left], atol=0.05)


def test_the_exit_temperature_lowers_early_scores_and_nothing_else(fast, tmp_path):
    stored, plain = checkpoint.read(fast), alberti.load(fast)
    folder = tmp_path / "cautious"
    save_model(replace(stored, config=replace(stored.config, exit_temperature=2.0)), folder)
    cautious, taken = alberti.load(folder), depths(plain)
    assert (depths(cautious) == taken).all() and len({*taken}) > 1
    wanted = plain.logits(TEXTS) / np.where(taken < 3, 2, 1)[:, None]
    np.testing.assert_allclose(cautious.logits(TEXTS), wanted, atol=1e-5)
    assert alberti.load(folder, exit_threshold=0.8).config.exit_temperature == 1
    assert alberti.export(folder, tmp_path / "onnx", data=TEXTS).mean_difference < 0.02


def test_a_labels_floor_keeps_only_that_label_from_leaving_early(fast, tmp_path):
    stored, plain = checkpoint.read(fast), alberti.load(fast)
    best, early = plain.logits(TEXTS).argmax(1), depths(plain) == 0
    held_back = best[early][0]
    floors = tuple(float(label == held_back) for label in range(len(plain.labels)))
    for name, own in {"fitting": floors, "damaged": floors[1:]}.items():
        save_model(replace(stored, config=replace(stored.config, exit_floors=own)), tmp_path / name)
    for engine in ("native", "onnx"):
        model = alberti.load(tmp_path / "fitting", engine=engine)
        assert ((depths(model) == 0) == (early & (best != held_back))).all()
    assert alberti.export(model, tmp_path / "onnx", data=TEXTS).mean_difference < 0.02
    with pytest.raises(alberti.ModelError, match="exit_floors"):
        alberti.load(tmp_path / "damaged")


def test_a_text_with_few_known_ngrams_always_goes_on(fast):
    found = depths(alberti.load(fast, exit_threshold=0.001))
    assert found[-len(STRANGE) :].tolist() == [1] * len(STRANGE)
    assert not found[: -len(STRANGE)].any()


def test_a_threshold_of_1_turns_every_exit_off(fast):
    whole = alberti.load(fast, exit_threshold=1)
    assert set(depths(whole)) == {None}
    np.testing.assert_array_equal(whole.logits(TEXTS), alberti.load(fast, depth=3).logits(TEXTS))


@pytest.mark.parametrize("engine", ["onnx", "native"])
def test_a_text_is_answered_alike_alone_and_in_a_batch(fast, engine):
    model = alberti.load(fast, engine=engine)
    assert model.engine == engine
    assert depths(model).tolist() == [depths(model, [text])[0] for text in TEXTS]
    alone = np.concatenate([model.logits([text]) for text in TEXTS])
    np.testing.assert_allclose(alone, model.logits(TEXTS), atol=1e-4)


def test_the_export_takes_the_same_exits_from_the_usual_inputs(fast, tmp_path):
    assert "n-gram exit" in alberti.export(fast, tmp_path / "onnx").kept
    words = Tokenizer.from_file(str(tmp_path / "onnx/tokenizer.json"))
    words.enable_padding()
    session, model = onnxruntime.InferenceSession(tmp_path / "onnx/model.onnx"), alberti.load(fast)
    for texts in (TEXTS, STRANGE, np.array(TEXTS)[depths(model) == 0].tolist()):
        encoded = words.encode_batch(texts)
        names = {
            "input_ids": "ids",
            "attention_mask": "attention_mask",
            "token_type_ids": "type_ids",
        }
        inputs = {k: np.array([getattr(e, v) for e in encoded]) for k, v in names.items()}
        np.testing.assert_allclose(session.run(None, inputs)[0], model.logits(texts), atol=0.1)


def test_five_bit_words_are_stored_in_five_bits(fast):
    stored, read = load_file(fast / "model.safetensors"), checkpoint.read(fast).weights
    levels = read["embeddings.word.weight"]
    assert stored["embeddings.word.planes"].nbytes == levels.size * 5 // 8
    exact = checkpoint.read(fast.parent / "fp32").weights["embeddings.word.weight"]
    np.testing.assert_allclose(levels * read["embeddings.word.scale"][:, None], exact, atol=1e-6)


def test_evaluate_counts_exit_zero_as_no_pass(fast):
    model = alberti.load(fast, exit_threshold=0.001)
    rows = [(row.text, row.label) for row in ROWS[model.task.name][:200] if row.label]
    assert alberti.evaluate(model, rows)["mean_depth"] == 0


def test_predicting_imports_no_heavy_library(fast):
    code = (
        "import sys, alberti; alberti.load(sys.argv[1]).predict(['a fine film', 'zq'])\n"
        "print(*{'torch', 'sklearn', 'scipy', 'onnx', 'onnxruntime'} & set(sys.modules))"
    )
    assert not subprocess.check_output([sys.executable, "-c", code, fast]).strip()
