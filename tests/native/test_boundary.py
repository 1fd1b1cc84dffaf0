"""Damaged models and wrong arguments are refused before the C code trusts them."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import tiny
from native.models import STORED, in_int8, items
from safetensors.numpy import load_file, save_file

import alberti
from alberti.engine.exits import ExitRule
from alberti.engine.native import _core
from alberti.engine.native.model_sections import model_sections
from alberti.engine.native.sections import numbers, write_sections
from alberti.errors import ModelError, UsageError
from alberti.text import Tokens, pack

BATCH = pack([item.sequences[0] for item in items([3, 5])])
H = tiny.CONFIG.hidden_size


@pytest.fixture(scope="module")
def model():
    return in_int8()


@pytest.mark.parametrize("axis", [0, -1])
def test_a_tensor_that_is_too_small_is_refused_as_the_model_loads(tmp_path, axis):
    path = shutil.copytree(STORED, tmp_path / "model") / "model.safetensors"
    weights = load_file(path)
    for name, array in weights.items():
        save_file(weights | {name: np.delete(array, 0, axis)}, path)
        with pytest.raises(ModelError, match=name.rpartition(".exact_")[0] or name):
            alberti.load(path.parent, engine="native")


@pytest.mark.parametrize("axis", [0, -1])
def test_the_c_code_refuses_a_block_with_a_tensor_that_is_too_small(model, axis):
    for name, array in model.weights.items():
        if name.startswith(("attention.", "ffn.")):
            damaged = replace(model, weights=model.weights | {name: np.delete(array, 0, axis)})
            with pytest.raises((ValueError, UsageError)):
                damaged.network("native")(BATCH)


def test_values_that_are_not_finite_spoil_only_the_answer(model):
    for name, array in model.weights.items():
        if array.dtype == np.float32 and not name.endswith(".step"):
            for value in (np.nan, np.inf, -1e38):
                weights = model.weights | {name: np.full_like(array, value)}
                with np.errstate(all="ignore"):
                    assert replace(model, weights=weights).network("native")(BATCH).shape == (2, 3)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("embeddings.word.weight", np.float32),
        ("attention.0.key.weight", np.float32),
        ("ffn.0.exact_up.bias", lambda array: np.array(array[0])),
        ("ffn.0.up.scale", lambda array: array * np.nan),
        ("ffn.0.up.smooth", lambda array: array + np.inf),
    ],
)
def test_a_folder_with_a_damaged_int8_tensor_is_refused_by_its_name(tmp_path, name, damage):
    path = shutil.copytree(STORED, tmp_path / "model") / "model.safetensors"
    weights = load_file(path)
    save_file(weights | {name: damage(weights[name])}, path)
    with pytest.raises(ModelError, match=name):
        alberti.load(path.parent)


@pytest.mark.parametrize(
    ("tokens", "message"),
    [
        (Tokens([1, -1], 2), "out of range"),
        (Tokens([1, tiny.CONFIG.vocab_size], 2), "out of range"),
        (Tokens([], 0), "length is out of range"),
        (Tokens([1] * (tiny.CONFIG.max_positions + 1), 2), "length is out of range"),
        (Tokens([1, 2], 2, (2,)), "out of range"),
        (Tokens([1, 2], 2, ()), "too few or too many"),
        (Tokens([1, 2], 2, (1, 1)), "do not rise"),
        (Tokens([1, 2], 2, (0, 1)), "only the first token"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_sequence_that_does_not_fit_the_model_is_refused(model, tokens, message):
    with pytest.raises(ValueError, match=message):
        model.network("native", keep=0.5).engine.run([Tokens([1], 1), tokens])


def floats(*shape):
    return np.zeros(shape, np.float32)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("model", None, "PyCapsule"),
        ("depth", 0, "out of range"),
        ("depth", 4, "out of range"),
        ("x", floats(2, H - 1), "wrong shape"),
        ("x", np.zeros((2, H)), "wrong type"),
        ("x", floats(2, 2 * H)[:, ::2], "contiguous"),
        ("out", floats(1, 3), "wrong shape"),
        ("out", np.frombuffer(bytes(24), np.float32).reshape(2, 3), "read-only"),
        ("threads", 0, "under 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_argument_is_refused(model, name, value, message):
    loaded = model.network("native").engine._model
    sound = {"model": loaded, "depth": 1, "x": floats(2, H), "out": floats(2, 3), "threads": 1}
    _core.head(*sound.values())
    with pytest.raises(ValueError, match=message):
        _core.head(*(sound | {name: value}).values())


@pytest.mark.parametrize(
    "wrong",
    [
        numbers(heads=5),
        numbers(heads=0),
        numbers(pools_mean=0.5),
        numbers(activation=4),
        {"blocks": np.array([0, 0, 0, 3, 0, 0], np.uint32)},
        {"passes": np.array([1, 1, 2], np.uint32)},
        {"passes": np.array([1, 1], np.uint32), "shares": np.ones(2), "thresholds": floats(2)},
        {"shares": np.array([1, 2.0, 1])},
        {"ffn.0.up.quantizer": np.array([255, 0, 0, 0], np.float32)},
        {"ffn.0.up.bias": np.zeros(tiny.CONFIG.ffn_size)},
    ],
    ids=lambda wrong: next(iter(wrong)),
)
def test_sections_that_do_not_fit_together_are_refused(model, wrong):
    sections = model_sections(model.config, model.head, model.weights, ExitRule(()))
    _core.load(write_sections(sections), "plain")
    with pytest.raises(ValueError, match=r"The model is damaged \(.+\)"):
        _core.load(write_sections(sections | wrong), "plain")


def test_another_format_is_told_from_damage():
    sound = write_sections({})
    with pytest.raises(NotImplementedError, match="another format"):
        _core.load(sound[:8] + b"\2" + sound[9:], "plain")
    with pytest.raises(ValueError, match=r"not a model\.alberti"):
        _core.load(b"{}", "plain")
