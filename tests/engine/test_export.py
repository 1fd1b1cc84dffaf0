import json

import numpy as np
import onnx
import onnxruntime
import pytest
import tiny
import transformers
from native import tasks

import alberti
from alberti.config import plan_passes
from alberti.exporting.onnx import graph as portable

TEXTS = [text for text, _ in tiny.reviews(40)]


def run(folder, texts):
    """As a user would: with the folder's tokenizer and a stock session."""
    batch = transformers.AutoTokenizer.from_pretrained(folder)(
        texts, padding=True, return_tensors="np"
    )
    return onnxruntime.InferenceSession(folder / "model.onnx").run(None, dict(batch))


@pytest.mark.slow
@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"passes": plan_passes(2, inner=2)},
        {"keep": 0.6},
        {"keep": 0.6, "ranked": True},
        {"exits": True, "exit_threshold": 0.36, "keep": 0.8},
        {"exits": True, "exit_threshold": 0.4, "passes": plan_passes(4)},
    ],
)
def test_the_file_answers_as_the_engine_does_in_any_batch(tmp_path, shape, int8):
    folder = tiny.save(tmp_path / "m", ["a", "b", "c"], **shape)
    if int8:
        folder = alberti.quantize(folder, TEXTS, tmp_path / "int8", min_agreement=0).output
    result = alberti.export(folder, tmp_path / "out")
    assert ("token dropping" in result.kept, "int8" in result.kept) == ("keep" in shape, int8)
    wanted = alberti.load(folder).logits(TEXTS)
    np.testing.assert_allclose(run(result.output, TEXTS)[0], wanted, atol=5e-3 if int8 else 1e-5)
    np.testing.assert_allclose(
        run(result.output, TEXTS[:1])[0], wanted[:1], atol=5e-3 if int8 else 1e-5
    )
    graph = onnx.load(result.output / "model.onnx")
    assert {node.domain for node in graph.graph.node} == {""}
    assert json.loads((result.output / "labels.json").read_text()) == ["a", "b", "c"]


def test_a_batch_may_leave_whole_or_in_part(tmp_path):
    folder = tiny.save(tmp_path / "m", ["a", "b"], exits=True, keep=0.8, passes=plan_passes(4))
    scores = [answer.score for answer in alberti.load(folder, depth=1).predict(TEXTS)]
    for threshold in (0.01, float(np.median(scores))):
        result = alberti.export(folder, tmp_path / "out", exit_threshold=threshold, overwrite=True)
        assert "early exits" in result.kept
        wanted = alberti.load(folder, exit_threshold=threshold).logits(TEXTS)
        np.testing.assert_allclose(run(result.output, TEXTS)[0], wanted, atol=1e-5)


@pytest.mark.parametrize("task", ["regress", "tag", "qa", "choice", "mask", "embed"])
def test_every_head_is_exported(cli, tuned, tmp_path, task):
    found = cli("export", tuned(task).output, "-o", tmp_path / "out").json
    assert found["max_difference"] < 1e-3
    names = {"qa": ["start_logits", "end_logits"], "embed": ["embedding"]}
    assert found["outputs"] == names.get(task, ["logits"])


def test_a_reader_that_needs_short_passages_is_not_exported_unawares(tuned, tmp_path):
    reader = tuned("qa").output
    with pytest.raises(alberti.UsageError, match="--focus 0"):
        alberti.export(reader, tmp_path / "novice", focus=0.7)
    assert not (tmp_path / "novice").exists()
    found = alberti.export(reader, tmp_path / "skimming", focus=0.2)
    assert any("sentences" in name for name in found.not_kept)


def test_a_tagger_with_exits_is_exported_at_full_depth(tmp_path):
    folder = tasks.saved("early tags", tmp_path)
    assert min(answer.depth for answer in alberti.load(folder).predict(TEXTS)) < 3
    result = alberti.export(folder, tmp_path / "out")
    assert "early exits" in result.not_kept and "early exits" not in result.kept
    whole = alberti.export(folder, tmp_path / "whole", exit_threshold=1)
    assert "early exits" not in whole.not_kept
    for name in ("model.onnx", "config.json"):
        assert (result.output / name).read_bytes() == (whole.output / name).read_bytes()


def test_the_config_names_the_family_and_the_labels(classifier, reviews, tmp_path):
    alberti.quantize(classifier, reviews, tmp_path / "int8")  # which transformers cannot compute
    folder = alberti.export(tmp_path / "int8", tmp_path / "out").output
    config = transformers.AutoConfig.from_pretrained(folder)
    assert (config.model_type, config.id2label) == ("albert", {0: "neg", 1: "pos"})
    assert config.architectures == ["AlbertForSequenceClassification"]
    alberti.export(classifier, folder, overwrite=True)
    with pytest.raises(alberti.ModelError, match="no weights"):
        alberti.load(folder)


@pytest.mark.parametrize("int8", [False, True])
def test_a_file_that_differs_is_not_written(cli, classifier, tmp_path, monkeypatch, int8):
    if int8:  # A random model's logits are small, and so is the effect of the fault.
        random = tiny.save(tmp_path / "random", ["neg", "pos"])
        texts = [text for text, _ in tiny.reviews(40)]
        classifier = alberti.quantize(random, texts, tmp_path / "int8", min_agreement=0).output
    monkeypatch.setattr(portable, "MASKED", 1e3)
    outcome = cli("export", classifier, "-o", tmp_path / "out")
    assert outcome.code == 1
    assert not (tmp_path / "out").exists()
