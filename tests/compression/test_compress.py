import shutil
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import tiny
import toy

import alberti
from alberti.compression import search
from alberti.compression.estimates import Comparison, rows_to_confirm
from alberti.data import Example
from alberti.tasks.classify import Classification, Classify

TASK = Classify(labels=("0", "1"), metric="accuracy")


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    """Rounds end by their epochs, so that no test waits for a clock."""
    monkeypatch.setattr(search, "MOST_EPOCHS", 1)
    monkeypatch.setattr(search, "MOST_COPIES", 0)
    monkeypatch.setattr(search, "ROUND_STEPS", (1, 2))
    monkeypatch.setattr(search, "KEEPS", (1.0, 0.9, 0.8, 0.7, 0.6))
    monkeypatch.setattr("alberti.compression.judge.TIMING_SECONDS", 0)


def compare(truth, teacher, student):
    examples = [Example("", label=str(int(label))) for label in truth]
    answers = (
        [Classification(str(int(label)), 1) for label in side] for side in (teacher, student)
    )
    return Comparison(TASK, examples, *answers)


def test_agreement_steadies_the_estimate_and_the_interval_holds():
    generator, found = np.random.default_rng(0), []
    for _ in range(40):  # they differ on 5% of rows, and the teacher is right on 60% of those
        teacher, differ = generator.random(2000) < 0.5, generator.random(2000) < 0.05
        truth = teacher ^ (generator.random(2000) < np.where(differ, 0.4, 0.05))
        both = compare(truth[:300], teacher, teacher ^ differ)
        found.append((both.measured(), both.steadied(), *both.interval()))
    measured, steadied, low, high = np.transpose(found)
    assert np.abs(steadied - 0.01).mean() < 0.6 * np.abs(measured - 0.01).mean()
    assert ((low <= 0.01) & (high >= 0.01)).mean() >= 0.85


def test_few_changed_rows_can_be_much_of_an_f1():
    rows = [1] * 20 + [0] * 380  # the labelled 200 agree; the student misses half of the others' 1s
    by_row = compare(rows[::2], rows[::2] * 2, rows[::2] + [1] * 5 + [0] * 195)
    by_f1 = replace(by_row, task=replace(TASK, metric="f1"))
    assert by_row.steadied() == pytest.approx(0.25 * 5 / 400)
    assert by_f1.steadied() == pytest.approx(0.25 * (1 - 2 * 15 / (20 + 15)))
    assert by_row.is_within(0.01) and not by_f1.is_within(0.01)


def test_a_few_rows_that_agree_confirm_nothing():
    rows = [0, 1] * 50
    interval = compare(rows, rows, rows).interval()
    assert interval == (-0.03, 0.03)
    assert rows_to_confirm(100, interval, 0.01) == 300
    assert rows_to_confirm(400, (-0.015, 0.025), 0.01) in (6400, 6401)
    assert rows_to_confirm(500, (0.001, 0.0389), 0.02) is None
    assert rows_to_confirm(100, (-0.03, 0.03), 0.0) is None


def test_one_tipped_row_among_few_does_not_condemn_int8():
    rows = [0, 1] * 12
    tipped = compare(rows, rows, [1, *rows[1:]])
    assert not tipped.is_within(0.01)
    assert replace(tipped, only_rounded=True).is_within(0.01)
    assert not replace(compare(rows, rows, [0] * 24), only_rounded=True).is_within(0.01)


def test_the_labels_that_lost_recall_are_named():
    [row] = compare([0, 0, 1, 1], [0, 0, 1, 1], [0, 0, 1, 0]).lost_recall()
    assert row == {"label": "1", "teacher": 1, "now": 0.5, "rows": 2}


def test_compress_keeps_its_promise_on_unseen_rows(cli, classifier, reviews, tmp_path):
    outcome = cli("compress", classifier, "--data", reviews, "-o", tmp_path / "m", "--max-drop", 2)
    found = outcome.json
    assert (found["verdict"], found["warnings"]) == ("unconfirmed", [])
    assert found["drop"] <= 2
    assert "rows would tell" in outcome.stderr
    assert "Round 2 of 2" in outcome.stderr
    assert found["frontier"][0]["model"] == "teacher, fp32"
    assert alberti.evaluate(tmp_path / "m", tiny.reviews(300, seed=9))["accuracy"] >= 0.96
    assert alberti.load(tmp_path / "m").int8
    assert "frontier.png" in (tmp_path / "m/README.md").read_text()
    assert (tmp_path / "m/frontier.png").read_bytes().startswith(b"\x89PNG")
    assert not (tmp_path / "m/training/stages").exists()


@pytest.mark.parametrize("task", ["regress", "multilabel", "tag", "qa", "choice", "mask", "embed"])
def test_every_task_is_compressed(tuned, tmp_path, task, monkeypatch):
    monkeypatch.setattr(search, "ROUND_STEPS", (1,))
    teacher, unseen = tuned(task), toy.rows(task, 200, seed=4)
    valid = toy.rows(task, 120, seed=3)
    found = alberti.compress(
        teacher.output, toy.rows(task, 150), tmp_path / "m", valid=valid, max_drop=3
    )
    before, after = (
        alberti.evaluate(m, unseen)[teacher.metric] for m in (teacher.output, found["output"])
    )
    assert after > before - 0.08


def test_strict_writes_nothing_unless_confirmed(cli, classifier, reviews, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "ROUND_STEPS", ())
    command = ["compress", classifier, "--data", reviews, "-o", tmp_path / "m", "--strict"]
    outcome = cli(*command)
    assert outcome.code == 1
    assert "unconfirmed" in outcome.stderr.splitlines()[-1]
    assert not (tmp_path / "m/config.json").exists()
    assert cli(*command[:-1], "--resume").json["verdict"] == "unconfirmed"
    assert cli(*command, "--resume").code == 1
    command.append("--overwrite")
    valid = tiny.write_csv(tmp_path / "valid.csv", tiny.reviews(800, seed=5))
    assert cli(*command, "--valid", valid, "--max-drop", 3).json["verdict"] == "confirmed"


def test_it_exits_1_if_nothing_is_good_enough(cli, classifier, reviews, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "ROUND_STEPS", ())
    monkeypatch.setattr(
        "alberti.quantization.scheme.HEADROOM", 1e4
    )  # rounds every activation to zero
    outcome = cli("compress", classifier, "--data", reviews, "-o", tmp_path / "m")
    assert outcome.code == 1
    assert "No faster model" in outcome.stderr


def test_an_interrupted_search_resumes(cli, classifier, reviews, tmp_path):
    teacher = shutil.copytree(classifier, tmp_path / "foreign")
    (teacher / "split.json").unlink()
    command = ["compress", teacher, "--data", reviews, "-o", tmp_path / "m", "--max-drop", 5]
    with mock.patch.object(search.Planner, "after", side_effect=KeyboardInterrupt):
        stopped = cli(*command)
    assert stopped.code == 130
    assert "may have been trained on" in stopped.stderr
    assert "unfinished run" in cli(*command).stderr
    resumed = cli(*command, "--resume")
    assert resumed.json["drop"] <= 5
    assert resumed.stderr.count("steps (") == 1  # only the second round was left to train


@pytest.mark.parametrize("command", ["compress", "distill"])
def test_bad_input_is_refused_before_any_work(cli, classifier, reviews, tmp_path, command):
    three = tiny.save(tmp_path / "three", ["pos", "neg", "other"])
    for model, options, cause in [
        (classifier, ["--student", "./absent"], "no model folder"),
        (classifier, ["--valid", reviews], "Give others to train on"),
        (three, ["--metric", "f1"], "for two labels"),
    ]:
        outcome = cli(command, model, "--data", reviews, "-o", tmp_path / "m", *options)
        assert (outcome.code, (tmp_path / "m").exists()) == (2, False)
        assert cause in outcome.stderr
