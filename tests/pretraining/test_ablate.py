import csv
import shutil
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
import tiny

import alberti
from alberti.data import Example
from alberti.pretraining.settings import Pretraining
from alberti.pretraining.start import from_nothing
from alberti.studies import grids, report
from alberti.studies.notes import rows_digest


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "text.txt"
    path.write_text(
        "\n\n".join(f"{text} .\nthe cast is {label} ." for text, label in tiny.reviews(80))
    )
    return path


@pytest.mark.parametrize("preset", ["tiny", "base"])
@pytest.mark.parametrize("name", sorted(set(grids.STUDIES) - {"sizes", "sentence-loss"}))
def test_every_variant_is_a_model_of_its_own(base, tmp_path, name, preset):
    variants = [
        Pretraining(preset=preset, tokenizer=str(base), **v.settings)
        for v in grids.study(name, preset).variants
    ]
    assert (
        len({from_nothing(own, tmp_path, "", list).config for own in variants}) == len(variants) > 1
    )


@pytest.mark.slow
def test_a_study_runs_resumes_and_reports(cli, base, corpus, reviews, tmp_path, monkeypatch):
    two = grids.study("depth", "tiny")._replace(variants=grids.study("depth", "tiny").variants[:2])
    monkeypatch.setattr(grids, "study", lambda *_: two)
    command = ["ablate", "depth", "--corpus", corpus, "--data", reviews, "-o", tmp_path / "out"]
    command += ["--tokenizer", base, "--batch-size", 4, "--tuning-steps", 2, "--label-column", 2]
    assert "no recipe" in cli(*command, "--recipe", "nonsense").stderr
    command += ["--init", "plain", "--max-steps", 2]  # a run that never began binds nothing
    first, second = cli(*command).json["results"]
    assert (first["variant"], first["paper"], second["paper"]) == ("1", 52.9, 71.2)
    assert first["parameters"] == second["parameters"]
    assert first["mlm_loss_range"] > 0
    assert alberti.info(tmp_path / "out/1-seed-1/tuned")["passes"] == 3
    assert len(list(csv.DictReader((tmp_path / "out/results.csv").open()))) == 2
    assert (tmp_path / "out/plot.png").stat().st_size > 1000
    with mock.patch("alberti.studies.runs.pretrain", side_effect=AssertionError):
        assert cli(*command).json["results"] == [first, second]
        moved = shutil.copy(corpus, tmp_path)
        command[3] = moved
        assert cli(*command, "--resume", "--device", "cpu").json["results"] == [first, second]
    assert "another max_steps" in cli(*command[:-1], 3).stderr
    Path(moved).write_text(corpus.read_text() + " and more")
    assert "another corpus" in cli(*command).stderr


def test_the_digest_of_rows_is_the_one_that_stored_studies_hold():
    rows = [Example("good", label="pos", row=2), Example("bad", label="neg", row=3)]
    assert rows_digest(rows) == "7b8d7357d30b5863e60b0c6953add8d1dca6a5d89429a6dece7839ea8ce6c7c9"
    assert rows_digest([rows[0], replace(rows[1], shares=(("neg", 0.7),))]) != rows_digest(rows)


def test_a_failed_tuning_is_counted():
    study = grids.study("sentence-loss", "tiny")
    runs = [
        [{"tuned_score": 0.8, "sop_accuracy": 0.5}, {"tuned_score": None, "sop_accuracy": 0.75}]
    ]
    row = report.summarise(study, runs * 3)[1]
    assert (row["tuned_score"], row["failed_tunings"], row["sop_accuracy_range"]) == (0.8, 1, 0.25)
    assert (row["paper"], row["paper_nsp"]) == (52.0, 90.5)


def test_bad_studies_are_refused(cli, tmp_path):
    assert "sharing" in cli("ablate", "colour").stderr
    assert "the presets" in cli("ablate", "groups", "--preset", "bert-base").stderr
    assert "--corpus" in cli("ablate", "sharing", "-o", tmp_path / "out").stderr


@pytest.mark.slow
def test_sizes_needs_no_corpus(tmp_path, monkeypatch, caplog):
    whole = grids.study("sizes", "tiny")
    monkeypatch.setattr(grids, "study", lambda *_: whole._replace(variants=whole.variants[:1]))
    [row] = alberti.ablate("sizes", tmp_path / "out", max_steps=5)["results"]
    assert "--max-steps does not apply to the study sizes" in caplog.text
    assert (row["variant"], row["parameters"]) == ("tiny", 1_417_216)
    assert row["training_tokens_per_second"] > 0
