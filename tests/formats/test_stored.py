"""What earlier versions stored still opens whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny
from safetensors.numpy import load_file

import alberti
from alberti.checkpoint import description
from alberti.corpus import store
from alberti.training import run

HERE = Path(__file__).parent


def leaves(value):
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]


@pytest.mark.parametrize("version", range(1, description.FORMAT + 1))
def test_model_folders_give_their_recorded_answers(version):
    folder = HERE / f"model-{version}"
    for name, (given, wanted) in json.loads((folder / "answers.json").read_text()).items():
        [answer] = alberti.load(folder / name).predict([given])
        close = [pytest.approx(v, 1e-4, 1e-4) if type(v) is float else v for v in leaves(wanted)]
        assert leaves(answer.to_dict()) == close, name


@pytest.mark.parametrize("version", range(1, run.FORMAT + 1))
def test_training_checkpoints_resume(cli, tmp_path, monkeypatch, version):
    monkeypatch.chdir(shutil.copytree(HERE / f"checkpoint-{version}", tmp_path / "copy"))
    settings = "run/training/settings.toml"
    outcome = cli("fit", "reviews.csv", "-o", "run", "--resume", "--settings", settings)
    assert outcome.json["training"]["steps"] == 8
    assert "Resuming at step 4" in outcome.stderr
    found, wanted = load_file("run/model.safetensors"), load_file("finished.safetensors")
    for name in wanted:
        np.testing.assert_allclose(found[name], wanted[name], atol=1e-4)


@pytest.mark.parametrize("version", range(1, store.FORMAT + 1))
def test_prepared_corpora_open(version):
    found = store.Store(HERE / f"corpus-{version}")
    words = [tiny.tokenizer().token(token) for token in found.train.tokens.tolist()]
    assert " ".join(words) == "a fine film . the plot is dull ."
    assert (found.train.sentences.tolist(), found.train.documents.tolist()) == ([0, 4, 9], [0, 2])
    assert (len(found.valid.tokens), found.counts.sum()) == (5, 9)
