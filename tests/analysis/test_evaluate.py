"""Abstaining and comparing."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import tiny
import toy
from sklearn import metrics as oracle

import alberti
from alberti import checkpoint
from alberti.analysis.abstaining import Curve
from alberti.cli.render.analysis import print_evaluation
from alberti.publishing import save_model

pytestmark = pytest.mark.usefixtures("all_resamples")

ROWS = tiny.reviews(200, seed=7)
OFF_TOPIC = [(f"{name} lives in {place}", "oos") for name in tiny.NAMES for place in tiny.NAMES[:3]]


def relabelled(source, folder, labels):
    model = checkpoint.read(source)
    save_model(replace(model, task=model.task | {"labels": labels}), folder)
    return folder


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    """Reviews among texts that are out of scope."""
    return tiny.write_csv(tmp_path_factory.mktemp("data") / "test.csv", ROWS + OFF_TOPIC)


def test_a_threshold_holds_on_new_rows():
    """Scores are uniform from 0.5 to 1 and calibrated, so a threshold t has precision (1+t)/2."""
    generator, precisions = np.random.default_rng(0), []
    for scores in generator.uniform(0.5, 1, (200, 600)):
        curve = Curve.of(scores, generator.random(600) < scores, 600)
        precisions.append((1 + curve.threshold(0.85)) / 2)
    assert np.mean(np.array(precisions) >= 0.85) >= 0.95
    # Refusing nearly everything would hold too. On the 250 rows answered, the margin is 0.044.
    assert np.median(precisions) == pytest.approx(0.894, abs=0.01)


def test_a_threshold_keeps_tied_rows_together_and_is_short():
    scores = np.repeat([0.99991, 0.99984, 0.7], 100)
    curve = Curve.of(scores, np.arange(300) < 150, 300)
    assert curve.threshold(0.9) == 0.9999
    assert curve.at(0.9999)["answered"] == 100


@pytest.mark.slow
def test_coverage_and_precision_are_those_of_predict(cli, classifier, noisy, tmp_path):
    refused = cli("evaluate", classifier, noisy)
    assert refused.code == 2 and "--target-precision" in refused.stderr
    more = ("--plot", tmp_path / "curve.svg", "--errors", tmp_path / "wrong.jsonl")
    outcome = cli("evaluate", classifier, noisy, "--target-precision", 0.9, *more)
    found, (texts, truth) = outcome.json, map(np.array, zip(*ROWS, *OFF_TOPIC, strict=True))
    answers = alberti.load(classifier).predict(texts, min_score=found["min_score"])
    given = np.array([answer.label or "" for answer in answers])
    assert found["coverage"] == np.mean(given != "") < 1
    assert found["precision"] == np.mean((given == truth)[given != ""])
    assert found["precision_interval"][0] >= 0.9
    assert found["out_of_scope"]["rejected"] == np.mean(given[truth == "oos"] == "")
    assert found["accuracy"] == alberti.evaluate(classifier, ROWS)["accuracy"]
    assert "'oos'" in outcome.stderr
    assert (tmp_path / "wrong.jsonl").read_text().count('"oos"') == len(OFF_TOPIC)
    assert "<svg" in (tmp_path / "curve.svg").read_text()

    again = alberti.evaluate(classifier, noisy, min_score=found["min_score"])
    assert (again["coverage"], again["precision"]) == (found["coverage"], found["precision"])
    assert alberti.evaluate(classifier, noisy, min_score=1)["precision"] is None


def test_a_target_out_of_reach_fails_and_still_shows_the_curve(cli, classifier, noisy):
    outcome = cli("evaluate", classifier, noisy, "--target-precision", 0.999)
    assert outcome.code == 1 and "3,838 answers" in outcome.stderr
    found = json.loads(outcome.stdout)
    assert found["min_score"] is None and found["curve"][-1]["coverage"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("task", ["qa", "choice"])
def test_questions_abstain_too(tuned, task):
    model, rows = alberti.load(tuned(task).output), toy.rows(task, 40, seed=3)
    middle = float(np.median([answer.score for answer in model.predict(rows)]))
    decisions = map(model.task.decision, model.predict(rows, min_score=middle))
    answered = sum(decision is not None for decision in decisions)
    assert alberti.evaluate(model, rows, min_score=middle)["answered"] == answered > 0


def test_a_comparison_is_paired(classifier, tmp_path):
    old = tiny.save(tmp_path / "old", ["pos", "neg"])
    texts, truth = map(np.array, zip(*ROWS, strict=True))
    after, before = (
        np.array([a.label for a in alberti.load(m).predict(texts)]) for m in (classifier, old)
    )
    found = alberti.evaluate(classifier, ROWS, against=old, metric="accuracy")["against"]
    gains = (after == truth).astype(int) - (before == truth)
    spread = 1.96 * gains.std() / len(gains) ** 0.5
    assert found["difference"] == pytest.approx(gains.mean())
    assert found["interval"] == pytest.approx(gains.mean() + spread * np.array([-1, 1]), abs=0.01)
    assert (found["changed"], found["fixed"]) == ((after != before).sum(), (gains > 0).sum())
    assert sorted(row["row"] - 1 for row in found["flipped"]) == np.flatnonzero(gains).tolist()
    assert found["metrics"]["f1"]["old"] == pytest.approx(
        oracle.f1_score(truth == "pos", before == "pos")
    )
    wanted = oracle.f1_score(truth, after, average=None) - oracle.f1_score(
        truth, before, average=None
    )
    assert [row["difference"] for row in found["labels"]] == pytest.approx(sorted(wanted)[::-1])
    assert found["verdict"] == "better" and min(found["texts_per_second"].values()) > 0


@pytest.mark.slow
def test_max_drop_is_in_points_and_fails_a_regression(cli, classifier, tmp_path):
    data = tiny.write_csv(tmp_path / "test.csv", ROWS)
    worse = tiny.save(tmp_path / "worse", ["neg", "pos"])
    outcome = cli("evaluate", worse, data, "--against", classifier, "--max-drop", 1)
    against = json.loads(outcome.stdout)["against"]
    assert (outcome.code, against["passed"], against["verdict"]) == (1, False, "worse")
    assert "macro_f1 fell by" in outcome.stderr
    limit = -100 * against["difference"] + 0.1
    close = alberti.evaluate(worse, data, against=classifier, max_drop=limit)["against"]
    assert close["passed"] and not close["confirmed"]
    same = cli("evaluate", classifier, data, "--against", classifier, "--max-drop", 0).json
    assert (same["against"]["changed"], same["against"]["verdict"]) == (0, "no clear difference")


@pytest.mark.slow
def test_the_two_may_have_different_labels(classifier, noisy, tmp_path):
    wider = tiny.save(tmp_path / "wider", ["oos", "neg", "pos"])
    texts, truth = zip(*ROWS, *OFF_TOPIC, strict=True)
    narrow_f1, wide_f1 = (
        oracle.f1_score(truth, [a.label for a in alberti.load(m).predict(texts)], average="macro")
        for m in (classifier, wider)
    )
    for new, old, sign in ((classifier, wider, 1), (wider, classifier, -1)):
        found = alberti.evaluate(new, noisy, against=old)
        assert found["against"]["difference"] == pytest.approx(sign * (narrow_f1 - wide_f1))
        assert found["macro_f1"] == found["against"]["new"]
    # A label that only the old model has changes nothing in the new one's own scores.
    alone, beside = (alberti.evaluate(classifier, ROWS, against=old) for old in (None, wider))
    assert alone.items() <= beside.items()

    shouting = relabelled(classifier, tmp_path / "shouting", ["NEG", "POS"])
    assert alberti.evaluate(classifier, ROWS, against=shouting)["against"]["changed"] == 0
    with pytest.raises(alberti.ModelError, match="none of the labels"):
        alberti.evaluate(
            classifier, ROWS, against=relabelled(classifier, tmp_path / "x", ["a", "b"])
        )


@pytest.mark.slow
@pytest.mark.parametrize("task", ["regress", "multilabel", "tag", "qa", "choice", "mask", "embed"])
def test_every_task_has_intervals_and_can_be_compared(tuned, task, tmp_path, capsys):
    new, old = tuned(task).output, tmp_path / "old"
    model = checkpoint.read(new)
    noise = tiny.random_weights({name: array.shape for name, array in model.weights.items()})
    save_model(replace(model, weights=noise), old)
    rows = toy.rows(task, 30, seed=3)
    found = alberti.evaluate(new, rows, against=old, task=task)
    for name, (low, high) in found["intervals"].items():
        assert low - 1e-9 <= found[name] <= high + 1e-9 and low < high
    against = json.loads(json.dumps(found["against"]))
    wanted = alberti.evaluate(old, rows, task=task)[against["metric"]]
    assert against["old"] == pytest.approx(wanted) and against["flipped"]
    print_evaluation(found)
    assert f"{against['metric']} changed by" in " ".join(capsys.readouterr().out.split())


def test_the_terminal_shows_the_exact_threshold(classifier, noisy, capsys):
    found = alberti.evaluate(classifier, noisy, target_precision=0.9)
    print_evaluation(found)
    lines = capsys.readouterr().out.splitlines()
    assert any(f"--min-score {found['min_score']}," in line for line in lines)
    assert sum("|" in line and "X" in line for line in lines) == 1
    assert max(map(len, lines)) <= 80


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["--min-score", 0.5, "--target-precision", 0.9], "not both"),
        (["--target-precision", 95], "such as 0.95"),
        (["--max-drop", 1], "Add --against"),
        (["--plot", "a.png"], "Add --target-precision"),
        (["--plot", "a.txt", "--min-score", 0.5], ".png"),
        (["--min-score", 0.5, "--task", "embed"], "do not apply to the task embed"),
        (["--against", "old", "--metric", "r2"], "has no metric 'r2'"),
        (["--against", "old", "--metric", "ndcg"], "accuracy, macro_f1"),
        (["--against", "old", "--errors", "old/config.json"], "would destroy the model"),
    ],
)
def test_what_cannot_work_is_refused(
    cli, classifier, reviews, options, advice, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(classifier, "old")
    outcome = cli("evaluate", classifier, reviews, *options)
    assert outcome.code == 2 and advice in outcome.stderr
