"""Which engine runs, and what is said when the native one cannot."""

import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from native.models import STORED, in_float, in_int8, items

import alberti
from alberti.engine import choice
from alberti.engine.native import _core
from alberti.engine.network import Network
from alberti.errors import UsageError


@pytest.fixture(scope="module")
def model():
    return in_int8()


@pytest.fixture(autouse=True)
def no_named_kernel(monkeypatch):
    monkeypatch.delenv(choice.KERNEL_VARIABLE, raising=False)


def assert_left_to_onnx(start, message):
    assert start("auto").engine.name == "onnx"
    with pytest.raises(UsageError, match=message):
        start("native")


def test_int8_runs_on_the_fastest_kernel_by_default(model):
    engine = Network(model.config, model.head, model.weights, threads=1).engine
    assert (engine.name, engine.kernel) == ("native", _core.kernels()[0])
    assert choice.why_not_default() is None
    assert model.network("onnx").engine.name == "onnx"


def test_bench_names_the_engine_and_the_kernel_and_says_what_is_missed(monkeypatch):
    found = alberti.bench(STORED, ["a good film"])
    assert (found.engine, found.kernel, found.warnings) == ("native", _core.kernels()[0], [])
    monkeypatch.setitem(sys.modules, _core.__name__, None)
    found = alberti.bench(STORED, ["a good film"])
    assert (found.engine, found.kernel) == ("onnx", None)
    assert "was not built" in found.warnings[0]


def test_fp32_is_left_to_onnx():
    assert_left_to_onnx(in_float().network, "cannot run an fp32 model")


@pytest.mark.parametrize("pattern", ["block", "sparse"])
def test_attention_patterns_are_left_to_onnx(model, pattern):
    assert_left_to_onnx(
        lambda engine: model.network(engine, pattern=pattern), f"cannot run {pattern} attention"
    )


def test_an_observer_is_left_to_onnx(model):
    parts = model.config, model.head, model.weights
    assert_left_to_onnx(
        lambda engine: Network(*parts, threads=1, engine=engine, observer=print), "calibration"
    )


def test_cuda_is_refused(model):
    with pytest.raises(UsageError, match="cannot run on cuda"):
        Network(model.config, model.head, model.weights, threads=1, engine="native", device="cuda")


def test_int8_stays_off_cuda_unless_it_is_asked_for_and_then_warns(monkeypatch, caplog):
    providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: providers)
    assert alberti.load(STORED, device="auto").engine == alberti.load(STORED).engine
    assert choice.choose_device("auto", int8=False) == "cuda"
    assert not caplog.messages
    assert choice.choose_device("cuda", int8=True) == "cuda"
    assert "copied to the CPU" in caplog.text


@pytest.mark.skipif("avx2" not in _core.kernels(), reason="Only x86 adds products in 16 bits.")
def test_weights_that_would_saturate_are_left_to_onnx(model, monkeypatch):
    monkeypatch.setenv(choice.KERNEL_VARIABLE, "avx2")
    loud = np.full_like(model.weights["ffn.0.up.weight"], 65)
    foreign = replace(model, weights=model.weights | {"ffn.0.up.weight": loud})
    assert_left_to_onnx(foreign.network, r"ffn\.0\.up, whose sums could overflow")


def test_an_installation_without_the_extension_says_what_it_misses(model, monkeypatch):
    monkeypatch.setitem(sys.modules, _core.__name__, None)
    assert "was not built" in choice.why_not_default()
    assert_left_to_onnx(model.network, "was not built")


def test_the_plain_kernel_runs_only_when_asked_for(model, monkeypatch):
    monkeypatch.setattr(_core, "kernels", lambda: ["plain"])
    assert "no fast kernel" in choice.why_not_default()
    assert model.network("auto").engine.name == "onnx"
    assert model.network("native").engine.kernel == "plain"


def test_unknown_names_are_refused(model, monkeypatch):
    with pytest.raises(UsageError, match="auto, native or onnx, not 'fast'"):
        model.network("fast")
    monkeypatch.setenv(choice.KERNEL_VARIABLE, "mmx")
    with pytest.raises(UsageError, match=r"'mmx', but this processor runs only .*plain"):
        model.network("auto")


def test_a_native_run_imports_neither_onnx_nor_its_runtime(model):
    code = """
import pickle, sys
sys.modules["onnx"] = sys.modules["onnxruntime"] = None
from alberti.engine.network import Network
*parts, items = pickle.load(sys.stdin.buffer)
print(Network(*parts, threads=1).outputs(items)[0].shape)
"""
    given = pickle.dumps((model.config, model.head, model.weights, items([5])))
    assert subprocess.check_output([sys.executable, "-c", code], input=given) == b"(1, 3)\n"
