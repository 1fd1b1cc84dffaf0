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
from alberti.pipeline import run as stages
from alberti.training.loop import saved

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


@pytest.mark.parametrize("version", range(1, description.FORMAT + 1))
def test_models_that_skip_work_give_their_recorded_logits_and_depths(version):
    folder = HERE / f"shortcuts-{version}"
    recorded = json.loads((folder / "answers.json").read_text())
    for name, wanted in recorded["models"].items():
        model = alberti.load(folder / name)
        limit = 0.05 if model.int8 else 1e-4  # in int8, a last bit can tip a rounding
        np.testing.assert_allclose(model.logits(recorded["texts"]), wanted["logits"], atol=limit)
        answers = model.predict(recorded["texts"])
        assert [getattr(answer, "depth", None) for answer in answers] == wanted["depths"]


def test_every_model_is_written_in_the_newest_format(classifier):
    assert json.loads((classifier / "config.json").read_text())["alberti"]["format"] == 3


def assert_resumes_at_step_4(cli, folder, *command, finished="finished.safetensors"):
    settings = f"{folder}/training/settings.toml"
    outcome = cli(*command, "-o", folder, "--resume", "--settings", settings)
    assert outcome.json["training"]["steps"] == 8
    assert "Resuming at step 4" in outcome.stderr
    found, wanted = load_file(f"{folder}/model.safetensors"), load_file(finished)
    for name in wanted:
        np.testing.assert_allclose(found[name], wanted[name], atol=1e-4)


@pytest.mark.parametrize("version", range(1, saved.FORMAT + 1))
def test_training_checkpoints_resume(cli, tmp_path, monkeypatch, version):
    monkeypatch.chdir(shutil.copytree(HERE / f"checkpoint-{version}", tmp_path / "copy"))
    assert_resumes_at_step_4(cli, "run", "fit", "reviews.csv")


@pytest.mark.parametrize("version", range(1, stages.FORMAT + 1))
def test_an_unfinished_distillation_resumes(cli, tmp_path, monkeypatch, version):
    monkeypatch.chdir(shutil.copytree(HERE / f"stages-{version}", tmp_path / "copy"))
    assert_resumes_at_step_4(cli, "distill", "distill", "tuned", "--data", "reviews.csv")


@pytest.mark.parametrize("version", range(1, stages.FORMAT + 1))
def test_an_unfinished_search_resumes(cli, tmp_path, monkeypatch, version):
    monkeypatch.chdir(shutil.copytree(HERE / f"stages-{version}", tmp_path / "copy"))
    command = ["compress", "tuned", "--data", "reviews.csv", "-o", "compress", "--max-drop", 60]
    outcome = cli(*command, "--resume")
    assert (outcome.code, "starts again" in outcome.stderr) == (0, version < stages.FORMAT)
    assert alberti.load("compress").int8


@pytest.mark.parametrize("version", range(2, stages.FORMAT + 1))
@pytest.mark.parametrize("name", ["in-a-fold", "after-the-folds", "chosen", "pruning"])
def test_a_run_of_several_stages_resumes(cli, tmp_path, monkeypatch, version, name):
    monkeypatch.chdir(shutil.copytree(HERE / f"runs-{version}", tmp_path / "copy"))
    command = ["distill", "in-a-fold-finished", "--data"] if name == "pruning" else ["fit"]
    finished = f"{name}-finished/model.safetensors"
    assert_resumes_at_step_4(cli, name, *command, "more.csv", finished=finished)


@pytest.mark.parametrize("version", range(2, stages.FORMAT + 1))
def test_a_split_with_the_folds_outputs_still_serves_the_verdict(tmp_path, version):
    folder = HERE / f"runs-{version}"
    model, rows = folder / "in-a-fold-finished", folder / "more.csv"
    found = alberti.compress(model, rows, tmp_path / "m", student="none", max_drop=60)
    assert "may have been trained on" not in " ".join(found["warnings"])
    assert alberti.load(found["output"]).int8


@pytest.mark.parametrize("version", range(1, store.FORMAT + 1))
def test_prepared_corpora_open(version):
    found = store.Store(HERE / f"corpus-{version}")
    words = [tiny.tokenizer().token(token) for token in found.train.tokens.tolist()]
    assert " ".join(words) == "a fine film . the plot is dull ."
    assert (found.train.sentences.tolist(), found.train.documents.tolist()) == ([0, 4, 9], [0, 2])
    assert (len(found.valid.tokens), found.counts.sum()) == (5, 9)
