"""Damaged models and wrong arguments are refused before the C code trusts them."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import tiny
from native.models import STORED, in_int8, items
from safetensors.numpy import load_file, save_file

import alberti
from alberti.engine.native import _core
from alberti.engine.native.layers import Packer
from alberti.errors import ModelError, UsageError
from alberti.text import pack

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


@pytest.mark.parametrize("field", ["ids", "positions", "segments"])
@pytest.mark.parametrize("side", ["under", "over"])
def test_an_index_outside_its_table_is_refused(model, field, side):
    config = model.config
    sizes = {"ids": config.vocab_size, "positions": config.max_positions, "segments": 2}
    indices = np.append(getattr(BATCH, field)[:-1], -1 if side == "under" else sizes[field])
    with pytest.raises(ValueError, match=f"{field} holds a number that is out of range"):
        model.network("native").engine.embed(BATCH._replace(**{field: indices}))


def floats(*shape):
    return np.zeros(shape, np.float32)


@pytest.fixture
def arguments(model):
    """Sound ones for `_core.block`, in order."""
    packer = Packer(model.config, model.weights, _core.kernels()[0])
    sound = {
        "attention": packer.attention("attention.0"),
        "ffn": packer.ffn("ffn.0"),
        "x": floats(8, H),
        "lengths": np.array([3, 5]),
        "rows": np.array([0, 3]),
        "context": floats(2, H),
        "received": floats(8),
        "out": floats(2, H),
        "threads": 1,
    }
    _core.block(*sound.values())
    return sound


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("x", floats(8, H - 1), "x has the wrong shape"),
        ("x", floats(8 * H), "x has the wrong shape"),
        ("x", np.zeros((8, H)), "x has the wrong type"),
        ("x", floats(8, 2 * H)[:, ::2], "contiguous"),
        ("lengths", np.array([3, 4]), "do not fit"),
        ("lengths", np.array([3, 6]), "do not fit"),
        ("lengths", np.array([0, 8]), "do not fit"),
        ("lengths", np.array([-1, 9]), "out of range"),
        ("lengths", np.array([3, 5], np.int32), "wrong type"),
        ("rows", np.array([0, 8]), "out of range"),
        ("rows", np.array([3, 3]), "do not rise"),
        ("context", floats(1, H), "context has the wrong shape"),
        ("received", floats(7), "received has the wrong shape"),
        ("out", floats(1, H), "out has the wrong shape"),
        ("out", np.frombuffer(bytes(8 * H), np.float32).reshape(2, H), "read-only"),
        ("threads", 0, "under 1"),
        ("attention", None, "not a tuple"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_argument_is_refused(arguments, name, value, message):
    with pytest.raises(ValueError, match=message):
        _core.block(*(arguments | {name: value}).values())


def test_layers_that_do_not_fit_together_are_refused(arguments):
    attention, ffn = arguments["attention"], arguments["ffn"]
    for wrong in (
        {"attention": attention._replace(qkv=attention.output)},
        {"attention": attention._replace(output=None)},
        {"attention": attention._replace(heads=5)},
        {"attention": attention._replace(heads=0)},
        {"ffn": ffn._replace(down=ffn.up)},
        {"ffn": ffn._replace(exact_down=None)},
        {"ffn": ffn._replace(exact_down=ffn.down)},
        {"ffn": ffn._replace(activation=4)},
    ):
        with pytest.raises(ValueError, match=r"layer|heads|activation"):
            _core.block(*(arguments | wrong).values())
