from dataclasses import replace

import numpy as np
import pytest
import tiny

import alberti
from alberti import checkpoint
from alberti.checkpoint.int8 import round_nearest
from alberti.compression.quantization import scheme as int8
from alberti.compression.quantization.calibrate import calibrate
from alberti.compression.quantization.rounding import PAIR_LIMIT, round_for_inputs
from alberti.compression.quantization.samples import draw_samples
from alberti.compression.quantization.verify import Verifier
from alberti.config import plan_passes
from alberti.data import Example
from alberti.publishing import save_model
from alberti.tasks import task_of

TEXTS = [text for text, _ in tiny.reviews(300, seed=3)]


def prepared(model):
    task = task_of(model, "model")
    calibration, check, _ = draw_samples(map(Example, TEXTS), "texts", model, task)
    statistics = calibrate(model, calibration.items, threads=1)
    return Verifier.of(model, task, check, 1), int8.quantize_weights(model, statistics)


def test_rounding_for_the_inputs_beats_nearest_and_cannot_saturate():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(2000, 24)) @ generator.normal(size=(24, 130))
    matrix = generator.normal(size=(40, 130)).astype(np.float32)

    def error(levels, scales):
        return np.abs(x @ (levels * scales[:, None] - matrix).T).mean()

    levels, scales = round_for_inputs(matrix, x.T @ x)
    assert error(levels, scales) < 0.8 * error(*round_nearest(matrix))
    assert np.abs(levels[:, ::2].astype(int) + levels[:, 1::2]).max() <= PAIR_LIMIT


def test_calibration_finds_an_outlier_neuron_wherever_it_is(tmp_path):
    model = checkpoint.read(tiny.save(tmp_path / "m", ["a", "b"], activation="relu"))
    weights = {name: array.copy() for name, array in model.weights.items()}
    # With relu this is the same function, with one activation 500 times the rest.
    for name in ("ffn.0.up.weight", "ffn.0.up.bias"):
        weights[name][37] *= 500
    weights["ffn.0.down.weight"][:, 37] /= 500
    errors = []
    for candidate in (model, replace(model, weights=weights)):
        verifier, quantized = prepared(candidate)
        errors.append(verifier.trial(quantized, int8.Scheme()).logit_error)
    assert weights["ffn.0.up.bias"][37] in quantized["ffn.0.exact_up.bias"]
    assert errors[1] < 1.5 * errors[0]


@pytest.mark.parametrize("share", ["all", "attention", "none"])
def test_every_scheme_is_close_and_float_products_are_closer(tmp_path, share):
    folder = tiny.save(tmp_path / "m", ["a", "b"], passes=plan_passes(3, share=share))
    verifier, quantized = prepared(checkpoint.read(folder))
    kept = [(), *((name,) for name in int8.PRODUCTS), int8.PRODUCTS]
    errors = [verifier.trial(quantized, int8.Scheme(True, names)).logit_error for names in kept]
    assert max(errors) < 0.005
    assert errors[-1] < errors[0]


def test_the_check_never_uses_a_calibration_row(classifier):
    model = checkpoint.read(classifier)
    samples = draw_samples(map(Example, TEXTS * 3), "texts", model, task_of(model, "model"))
    calibration, check = ({example.text for example in sample.examples} for sample in samples[:2])
    assert calibration
    assert check
    assert not calibration & check


def test_disagreement_exits_1_and_writes_nothing(cli, classifier, tmp_path):
    # Two labels that differ by far less than int8 can resolve.
    model = checkpoint.read(tiny.save(tmp_path / "random", ["a", "b"]))
    weights = dict(model.weights)
    weights["embeddings.position.weight"] = weights["embeddings.position.weight"] * 3000
    save_model(replace(model, weights=weights), tmp_path / "blurred")
    texts = [" ".join(text.split()[:3]) for text in TEXTS]
    margin = np.median(np.diff(alberti.load(tmp_path / "blurred").logits(texts)))
    weights["head.output.bias"] = weights["head.output.bias"] + np.float32([margin, 0])
    save_model(replace(model, weights=weights), tmp_path / "ties")
    data = tiny.write_csv(tmp_path / "texts.csv", zip(texts), ["text"])
    outcome = cli("quantize", tmp_path / "ties", "--data", data, "-o", tmp_path / "int8")
    assert outcome.code == 1
    assert "in float" in outcome.stderr
    assert "Nothing was written" in outcome.stderr
    assert not (tmp_path / "int8").exists()
