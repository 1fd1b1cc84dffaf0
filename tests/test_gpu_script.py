"""benchmarks/gpu.py, on the CPU and a tiny teacher, so that it is ready when a GPU is."""

import importlib
import json

import pytest
import support
import tiny

pytestmark = pytest.mark.slow


def test_every_part_runs_and_every_check_passes(classifier, tmp_path, monkeypatch):
    for name in ("models", "data/sst2", "data/corpus"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "models/sst2").symlink_to(classifier)
    for seed, name in enumerate(("train", "dev"), 1):
        rows = [("sentence", "label"), *tiny.reviews(100, seed)]
        (tmp_path / f"data/sst2/{name}.tsv").write_text("\n".join(map("\t".join, rows)))
    documents = ("\n".join(f"{text} ." for text, _ in tiny.reviews(12, seed)) for seed in range(80))
    (tmp_path / "data/corpus/text.txt").write_text("\n\n".join(documents))

    monkeypatch.syspath_prepend(support.ROOT / "benchmarks")
    output = tmp_path / "gpu.json"
    arguments = [str(tmp_path), "--tiny", "--device", "cpu", "--output", str(output)]
    assert importlib.import_module("gpu").main(arguments) == 0
    found = json.loads(output.read_text())
    assert all(found[part]["passed"] for part in ("gradients", "precisions", "build", "prediction"))
    assert found["build"]["cut"]
    assert found["gradients"]["fp32"]["gradient_error"] == 0
    assert found["gradients"]["bf16"]["gradient_error"] > 0
    assert found["resuming"] == {"steps_after_resuming": 2, "drift": 0, "passed": True}
    assert all(found[part]["ratio"] > 0 for part in ("fit", "pretrain", "distill", "xxlarge"))
