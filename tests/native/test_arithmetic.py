"""Each kernel's products and activations, against exact ones."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
import tiny

from alberti.compression.quantization.rounding import PAIR_LIMIT
from alberti.config import Head, plan_passes
from alberti.engine.exits import ExitRule
from alberti.engine.native import _core
from alberti.engine.native.model_sections import ACTIVATIONS, model_sections
from alberti.engine.native.sections import floats, numbers, write_sections

pytestmark = pytest.mark.parametrize("kernel", _core.kernels())


class Quantizer(NamedTuple):
    zero: int
    step: float  # 0 gives each token its own
    least_peak: float
    one_sided: bool


def through_layer(kernel, x, layer, activation=0, threads=1):
    """The layer is the pooler of a model that has nothing else in its head."""
    outputs, width = layer["weight"].shape
    shape = {"hidden_size": width, "heads": 1, "attention_size": 1, "passes": plan_passes(1)}
    config = replace(tiny.CONFIG, vocab_size=1, max_positions=1, ffn_size=1, **shape)
    weights = {name: np.zeros(size, np.float32) for name, size in config.shapes().items()}
    sections = model_sections(config, Head("pool", width), weights, ExitRule(()))
    sections |= {f"head.pooler.{leaf}": array for leaf, array in layer.items()}
    sections |= {"head.pooler.bias": np.zeros(outputs, np.float32)}
    model = _core.load(write_sections(sections | numbers("head.", activation=activation)), kernel)
    found = np.empty((len(x), outputs), np.float32)
    _core.head(model, 1, floats(x), found, threads)
    return found


def assert_exact(kernel, x, weight, quantizer, threads=1):
    """For inputs that are whole levels, less the zero level."""
    outputs, inputs = weight.shape
    layer = {"weight": weight.astype(np.int8), "quantizer": floats(quantizer)}
    layer |= {"scale": np.ones(outputs, np.float32), "smooth": np.ones(inputs, np.float32)}
    found = through_layer(kernel, x, layer, threads=threads)
    levels = x.clip(-quantizer.zero, 255 - quantizer.zero)
    np.testing.assert_array_equal(found, levels @ weight.T)


@pytest.mark.parametrize("zero", [12, 128])
def test_int8_products_are_exact_at_any_size_and_loudness(kernel, zero):
    generator = np.random.default_rng(zero)
    for rows in range(1, 20):
        inputs, outputs = generator.integers(1, 200, 2)
        x = generator.normal(0, generator.choice([5, 40, 300]), (rows, inputs)).round()
        weight = generator.integers(-PAIR_LIMIT // 2, PAIR_LIMIT // 2 + 1, (outputs, inputs))
        assert_exact(kernel, x, weight, Quantizer(zero, 1.0, 0.0, False))


def test_int8_products_are_exact_wherever_a_tile_or_a_share_of_the_rows_ends(kernel):
    """AMX sums tiles of 16 rows in pairs. Of 273 rows, each of two shares has an odd tile."""
    generator = np.random.default_rng(0)
    for rows in (31, 32, 33, 48, 49, 273):
        x = generator.integers(-128, 128, (rows, 130))
        weight = generator.integers(-PAIR_LIMIT // 2, PAIR_LIMIT // 2 + 1, (33, 130))
        assert_exact(kernel, x, weight, Quantizer(128, 1.0, 0.0, False), threads=2)


@pytest.mark.parametrize("step", [1.0, 0.0], ids=["fixed step", "a step for each token"])
def test_sums_are_exact_on_both_sides_of_16_bits(kernel, step):
    """Inputs that are in line with their weights come nearest to overflowing a short sum."""
    for pattern in ([64, 64, 64, 64], [127, -127, 0, 0], [0, 0, -1, -127]):
        weight = np.tile(pattern, (3, 24)) * [[1], [-1], [0]]
        for level in range(-127, 128):
            x = np.sign(weight[:1]) * level
            x[0, -1] = 127  # so that the token's own step is 1
            assert_exact(kernel, x, weight, Quantizer(128, step, 0.0, False))


@pytest.mark.parametrize(
    ("name", "exact", "tolerance"),
    [
        ("gelu", lambda x: x * (1 + math.erf(x / 2**0.5)) / 2, 2e-6),
        (
            "gelu_tanh",
            lambda x: x * (1 + math.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
            2e-6,
        ),
        ("relu", lambda x: max(x, 0), 0),
    ],
)
def test_activations(kernel, name, exact, tolerance):
    x = np.array([*np.linspace(-8, 8, 4001), -1e6, 1e6], np.float32)[:, None]
    found = through_layer(kernel, x, {"weight": np.ones((1, 1), np.float32)}, ACTIVATIONS[name])
    assert np.abs(found[:, 0] - [*map(exact, x[:, 0].tolist())]).max() <= tolerance


@pytest.mark.parametrize("widened", [False, True])
def test_the_peak_loop_counts_its_products(kernel, widened):
    assert _core.run_at_peak(kernel, 5, widened) == 5 * _core.run_at_peak(kernel, 1, True) > 0
