import shutil
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import tiny
import toy

import alberti
from alberti import checkpoint
from alberti.compression import exits, ngrams, report, verdict
from alberti.data import Example
from alberti.data.copies import fingerprint
from alberti.pipeline import compress as search
from alberti.pipeline import student as students
from alberti.publishing import save_model
from alberti.training import bases
from alberti.training.drop import Drop

UNSEEN = tiny.reviews(300, seed=9)
TEXTS = [text for text, _ in UNSEEN]


def work(folder):
    """Operations for each token of unseen texts, from where the saved model lets them leave."""
    model = alberti.load(folder)
    passes = len(model.config.passes)
    depths = [passes if answer.depth is None else answer.depth for answer in model.predict(TEXTS)]
    return np.mean(depths) * model.config.flops_per_token(10) / passes


@pytest.fixture
def command(classifier, reviews, tmp_path):
    return ["compress", classifier, "--data", reviews, "-o", tmp_path / "m"]


@pytest.mark.slow
@pytest.mark.parametrize("student", ["auto", "none"])
def test_an_easy_task_takes_far_less_work_than_plain_int8(
    cli, command, classifier, listed, student
):
    outcome = cli(*command, "--student", student)
    found, folder = outcome.json, command[-1]
    assert work(folder) < work(classifier) / 5
    assert alberti.evaluate(folder, UNSEEN)["accuracy"] >= 0.98
    assert found["drop"] + found["margin"] <= 1
    assert found["exits"][0]["exit"] == "n-grams"
    assert sum(row["share"] for row in found["exits"]) == pytest.approx(1)
    assert ("Choosing a student" in outcome.stderr) == (student == "auto")
    assert "steps" not in outcome.stderr
    assert not (folder / "training/stages").exists()


def test_the_report_tells_one_story(cli, command):
    found, folder = cli(*command, "--max-drop", 2).json, command[-1]
    assert found["verdict"] == "unconfirmed"
    assert f"These {found['examples']} rows cannot confirm a drop of at most 2" in found["summary"]
    assert found["frontier"][0]["model"] == "the teacher in int8, 3 layers"
    [saved] = (point for point in found["frontier"] if point["outcome"] == "saved")
    assert saved == {name: found.get(name, "saved") for name in saved}
    assert bool(found["warnings"]) == (found["speedup"] < 1)
    assert "frontier.png" in (folder / "README.md").read_text()
    assert (folder / "frontier.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_a_named_student_is_credited_and_kept_small(cli, command, encoders, monkeypatch):
    monkeypatch.setattr("alberti.compression.ngrams.MOST_MEGABYTES", 0)  # it would answer all
    found, folder = (
        cli(*command, "--max-drop", 5, "--student", encoders(3), "--max-megabytes", 0.6).json,
        command[-1],
    )
    assert found["student"] == {"name": "small", "revision": "not known", "licence": "not known"}
    assert "## The student" in (folder / "README.md").read_text()
    assert checkpoint.megabytes(folder) <= found["megabytes"] <= 0.6
    config = alberti.load(folder).config
    assert (config.hidden_size, config.pooling, config.word_bits) == (16, "mean", 5)
    assert alberti.evaluate(folder, UNSEEN, exit_threshold=1)["accuracy"] >= 0.95


@pytest.mark.slow
def test_a_hopeless_student_is_not_saved(cli, command, encoders, monkeypatch):
    monkeypatch.setattr("alberti.training.defaults.learning_rate", lambda config: 1e-9)
    monkeypatch.setattr("alberti.pipeline.selection.can_probe", lambda *_: False)
    found = cli(*command, "--student", encoders(1)).json
    assert (found["model"].startswith("the teacher"), found["frontier"][-1]["outcome"]) == (
        True,
        "failed",
    )
    assert alberti.evaluate(command[-1], UNSEEN)["accuracy"] >= 0.98


@pytest.mark.slow
def test_a_student_that_misses_only_by_its_margin_is_shown_and_not_saved(
    cli, command, encoders, monkeypatch
):
    uncertain = Drop(0.0, 0.015, 100, np.zeros(2), np.zeros(2))
    monkeypatch.setattr("alberti.compression.reference.labelled_drop", lambda *_: uncertain)
    monkeypatch.setattr(report, "time_settings", students_run_faster)
    found = cli(*command, "--student", encoders(3)).json
    *_, plain, boldest = found["frontier"]
    assert found["model"].startswith("the teacher")
    assert (plain["outcome"], boldest["outcome"]) == ("failed", "failed")
    assert f"({boldest['model']}) failed only by its margin" in found["summary"]


@pytest.mark.slow
def test_a_student_needs_no_margin_if_the_teacher_cannot_be_saved(
    cli, command, encoders, monkeypatch
):
    uncertain = Drop(0.0, 0.015, 100, np.zeros(2), np.zeros(2))
    monkeypatch.setattr("alberti.compression.reference.labelled_drop", lambda *_: uncertain)
    student = encoders(3)
    width = checkpoint.read(student).config.hidden_size
    monkeypatch.setattr(verdict, "fits", lambda c, _: c.model.config.hidden_size == width)
    found = cli(*command, "--student", student).json
    assert not found["model"].startswith("the teacher") and found["margin"] == 0


def students_run_faster(sweeps, *_):
    verdicts = [each for sweep in sweeps for each in sweep.verdicts]
    return 1, {each: 2**place for place, each in enumerate(verdicts)}


@pytest.mark.slow
def test_a_student_is_not_judged_on_the_texts_that_trained_it(cli, command, encoders, tmp_path):
    texts = tmp_path / "more.txt"
    texts.write_text("\n".join(text for text, _ in tiny.reviews(600, seed=3)))
    with mock.patch.object(search, "fastest", wraps=search.fastest) as fastest:
        assert cli(*command, "--student", encoders(1), "--unlabelled", texts).code == 0
    teachers, students = (sweep.reference for sweep in fastest.call_args.args[1])
    assert teachers.judged is not teachers.labelled and students.judged is students.labelled


def test_without_the_hub_it_says_so_and_goes_on(cli, command, listed, monkeypatch):
    monkeypatch.setattr(bases, "SMALL_ENCODERS", {"nobody/absent": "MIT"})
    monkeypatch.setattr("huggingface_hub.model_info", mock.Mock(side_effect=ConnectionError))
    outcome = cli(*command)
    assert "alberti predict nobody/absent" in outcome.stderr
    assert outcome.json["model"].startswith("the teacher")


def test_a_student_must_know_the_words(cli, command, listed, encoders, monkeypatch):
    illiterate = encoders(1, (*tiny.VOCABULARY[:5], "the"))
    refused = cli(*command, "--student", illiterate)
    assert (refused.code, "vocabulary lacks" in refused.stderr) == (2, True)
    monkeypatch.setattr(bases, "SMALL_ENCODERS", {illiterate: "MIT"})
    outcome = cli(*command)
    assert "vocabulary lacks" in outcome.stderr
    assert "student" not in outcome.json


@pytest.mark.slow
@pytest.mark.parametrize("task", ["regress", "multilabel", "tag", "qa", "choice", "mask", "embed"])
def test_every_task_gets_a_student(tuned, listed, tmp_path, task, monkeypatch):
    monkeypatch.setattr(ngrams, "MOST_MEGABYTES", 0)  # which alone would solve some of them
    teacher, unseen = tuned(task), toy.rows(task, 200, seed=4)
    rows, valid = toy.rows(task, 400), toy.rows(task, 120, seed=3)
    found = alberti.compress(teacher.output, rows, tmp_path / "m", valid=valid, max_drop=12)
    before, after = (alberti.evaluate(m, unseen) for m in (teacher.output, found["output"]))
    assert after[teacher.metric] > before[teacher.metric] - 0.15
    assert "student" in found
    assert alberti.load(found["output"]).width == alberti.load(teacher.output).width


@pytest.mark.slow
@pytest.mark.parametrize("task", ["embed", "regress"])
def test_an_embedder_or_a_scorer_needs_no_labels(tuned, listed, tmp_path, task):
    teacher, key = tuned(task).output, "sentence1" if task == "embed" else "text"
    texts, unseen = ([row[key] for row in toy.rows(task, n, seed=n)] for n in (900, 100))
    found = alberti.compress(teacher, texts, tmp_path / "m", max_drop=40)
    assert (found["teacher_score"], "student" in found) == (pytest.approx(1), True)
    theirs, ours = (alberti.load(folder).logits(unseen) for folder in (teacher, found["output"]))
    assert np.square(ours - theirs).mean() < 0.3 * theirs.var(0).mean()


def test_a_reranker_takes_a_list_of_pairs_with_no_labels(tmp_path):
    teacher = tiny.save(tmp_path / "teacher", ["LABEL_0"])
    model = checkpoint.read(teacher)
    save_model(replace(model, task=model.task | {"name": "regress"}), teacher, overwrite=True)
    pairs = list(zip(TEXTS[:150], TEXTS[150:], strict=True))
    found = alberti.compress(teacher, pairs, tmp_path / "m", student="none", max_drop=5)
    assert (found["examples"], found["teacher_score"]) == (75, pytest.approx(1))


@pytest.mark.slow
def test_a_reranker_is_judged_within_whole_queries(tmp_path):
    teacher = tiny.save(tmp_path / "teacher", ["LABEL_0"])
    model = checkpoint.read(teacher)
    save_model(replace(model, task=model.task | {"name": "regress"}), teacher, overwrite=True)
    pairs = [(f"who is {n // 5}", text) for n, text in enumerate(TEXTS[:150])]
    found = alberti.compress(teacher, pairs, tmp_path / "m", student="none", max_drop=5)
    assert (found["metric"], found["teacher_score"]) == ("ndcg", pytest.approx(1))
    held = checkpoint.read_split(found["output"]).valid
    is_held = np.array([fingerprint(Example(*pair)) in held for pair in pairs]).reshape(-1, 5)
    assert is_held.all(1).sum() == is_held.any(1).sum() == 15
    # The saved metric does not stop the model from being scored on pairs without queries.
    scored = [(a, b, n) for n, (a, b) in enumerate(zip(TEXTS[:9], TEXTS[9:18], strict=True))]
    assert (
        alberti.evaluate(found["output"], scored, against=teacher)["against"]["metric"]
        == "spearman"
    )


def test_the_rows_judged_are_those_whose_outputs_fit_in_memory(cli, command, monkeypatch):
    monkeypatch.setattr("alberti.tasks.parts.answering.MOST_OUTPUTS", 400)
    assert cli(*command).json["examples"] == 50
    assert "| validation rows | 50 |" in (command[-1] / "README.md").read_text()


@pytest.mark.slow
def test_strict_writes_nothing_unless_confirmed(cli, command, tmp_path):
    outcome = cli(*command, "--strict")
    assert outcome.code == 1
    assert "unconfirmed" in outcome.stderr.splitlines()[-1]
    assert not (tmp_path / "m/config.json").exists()
    assert cli(*command, "--resume").json["verdict"] == "unconfirmed"
    assert cli(*command, "--strict", "--resume").code == 1
    valid = tiny.write_csv(tmp_path / "valid.csv", tiny.reviews(800, seed=5))
    confirmed = cli(*command, "--strict", "--overwrite", "--valid", valid, "--max-drop", 3)
    assert confirmed.json["verdict"] == "confirmed"


def test_int8_falls_back_as_it_does_in_quantize(cli, command, monkeypatch):
    monkeypatch.setattr(
        "alberti.compression.quantization.scheme.HEADROOM", 1e4
    )  # fixed scales round all to 0
    assert cli(*command).json["drop"] <= 1
    assert not any(name.endswith(".step") for name in checkpoint.read(command[-1]).weights)


def test_it_exits_1_if_nothing_is_good_enough(cli, command, monkeypatch):
    def ruined(matrix, moments):
        return np.ones(matrix.shape, np.int8), np.full(len(matrix), 1e-9, np.float32)

    monkeypatch.setattr("alberti.compression.quantization.scheme.round_for_inputs", ruined)
    monkeypatch.setattr(
        "alberti.compression.quantization.verify._by_sensitivity", lambda *_: ["up"] * 3
    )
    monkeypatch.setattr("alberti.compression.ngrams.MOST_MEGABYTES", 0)
    outcome = cli(*command)
    assert outcome.code == 1
    assert "No faster model" in outcome.stderr


@pytest.mark.slow
def test_an_interrupted_search_resumes(cli, classifier, reviews, listed, tmp_path):
    teacher = shutil.copytree(classifier, tmp_path / "foreign")
    (teacher / "split.json").unlink()
    command = ["compress", teacher, "--data", reviews, "-o", tmp_path / "m", "--max-drop", 5]
    with mock.patch.object(students, "tune_and_select", side_effect=KeyboardInterrupt):
        stopped = cli(*command)
    assert stopped.code == 130
    assert "may have been trained on" in stopped.stderr
    assert "unfinished run" in cli(*command).stderr
    with (
        mock.patch("alberti.compression.exits.trace", wraps=exits.trace) as traced,
        mock.patch.object(students, "choose_encoder", side_effect=AssertionError),
    ):
        assert cli(*command, "--resume").json["drop"] <= 5
    assert [call.args[0].config.hidden_size for call in traced.call_args_list] in ([], [16])


def test_a_size_that_nothing_can_meet_is_refused_at_once(cli, command, encoders):
    for student in ("auto", encoders(3)):
        outcome = cli(*command, "--max-megabytes", 0.01, "--student", student)
        assert (outcome.code, command[-1].exists()) == (2, False)
        assert "--max-megabytes" in outcome.stderr


@pytest.mark.parametrize("name", ["compress", "distill"])
def test_bad_input_is_refused_before_any_work(cli, classifier, reviews, tmp_path, name):
    three = tiny.save(tmp_path / "three", ["pos", "neg", "other"])
    for model, options, cause in [
        (classifier, ["--student", "./absent"], "no model folder"),
        (classifier, ["--valid", reviews], "Give others to train on"),
        (three, ["--metric", "f1"], "for two labels"),
    ]:
        outcome = cli(name, model, "--data", reviews, "-o", tmp_path / "m", *options)
        assert (outcome.code, (tmp_path / "m").exists()) == (2, False)
        assert cause in outcome.stderr
