"""ALBERT base, tuned on SST-2, in int8 and as an export. It is quantized only once.

The fp32 model takes most of a minute over the dev set, so its logits are stored. For another
teacher, save `alberti.load(teacher).logits(sentences("dev.tsv"))` in their place.
"""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import support

import alberti
from alberti import checkpoint

pytestmark = pytest.mark.slow

FP32_LOGITS = Path(__file__).with_name("sst2_dev_logits.npy")


def sentences(name):
    lines = support.shared(f"data/sst2/{name}").read_text().splitlines()
    return [line.split("\t")[0] for line in lines[1:]]


@pytest.fixture(scope="module")
def teacher():
    return support.shared("models/sst2")


@pytest.fixture(scope="module")
def int8(teacher, tmp_path_factory):
    texts = sentences("train.tsv")[:240]
    return alberti.quantize(teacher, texts, tmp_path_factory.mktemp("int8"), threads=1)


@pytest.fixture(scope="module")
def exported(int8, tmp_path_factory):
    return alberti.export(int8.output, tmp_path_factory.mktemp("exported"), threads=1).output


def test_the_stored_logits_are_the_teachers(teacher):
    logits = alberti.load(teacher, threads=1).logits(sentences("dev.tsv")[::40])
    np.testing.assert_allclose(logits, np.load(FP32_LOGITS)[::40], atol=1e-3, rtol=0)


def test_it_keeps_its_answers_whatever_the_batch(int8):
    assert int8.int8_megabytes <= 14
    assert checkpoint.read(int8.output).weights["embeddings.word.weight"].dtype == np.int8
    # All of dev: which near ties flip differs by processor, and that sways a smaller sample.
    dev, exact = sentences("dev.tsv"), np.load(FP32_LOGITS)
    small = alberti.load(int8.output, threads=1)
    logits = small.logits(dev)
    assert np.abs(logits - exact).mean() < 0.1
    assert (logits.argmax(1) == exact.argmax(1)).mean() >= 0.98
    alone = np.concatenate([small.logits([text]) for text in dev[:30]])
    np.testing.assert_allclose(alone, logits[:30], atol=1e-5, rtol=0)


def test_an_export_stores_each_weight_once(teacher, exported, tmp_path):
    assert sum(path.stat().st_size for path in exported.iterdir()) < 14e6
    assert alberti.export(teacher, tmp_path / "out").megabytes < 50


def test_the_example_runs_it_in_onnxruntime_web(int8, exported):
    example = support.ROOT / "examples/onnx"
    if not (shutil.which("node") and (example / "node_modules").is_dir()):
        support.unavailable(
            "Node.js and the example's packages are absent; `make test` installs the packages"
        )
    texts = ["A fine film.", "Dull, and far too long", "Café scenes, 1999, lovely"]
    lines = subprocess.check_output(["node", example / "classify.mjs", exported, *texts])
    answers = alberti.load(int8.output).predict(texts)
    for line, wanted in zip(lines.splitlines(), answers, strict=True):
        assert json.loads(line) == {
            "label": wanted.label,
            "score": pytest.approx(wanted.score, abs=0.02),
        }
